"""A small transformer in a custom loop, recorded by `summary.trace`.

Its input pipeline is slow on purpose, so that the Overview has something to find.
"""

import sys
import time

import keras
import tensorflow as tf
from keras import layers

import tb_optrace

VOCABULARY, LENGTH, WIDTH, BATCH = 64, 32, 64, 16


def build(blocks=2):
    tokens = keras.Input((LENGTH,), dtype="int32")
    hidden = layers.Embedding(VOCABULARY, WIDTH, name="embedding")(tokens)
    for block in range(blocks):
        attention = layers.MultiHeadAttention(4, WIDTH // 4, name=f"attention{block}")
        attended = attention(hidden, hidden, use_causal_mask=True)
        hidden = layers.LayerNormalization(name=f"norm{block}a")(hidden + attended)
        expanded = layers.Dense(4 * WIDTH, activation="gelu", name=f"expand{block}")(hidden)
        projected = layers.Dense(WIDTH, name=f"project{block}")(expanded)
        hidden = layers.LayerNormalization(name=f"norm{block}b")(hidden + projected)
    return keras.Model(tokens, layers.Dense(VOCABULARY, name="logits")(hidden), name="transformer")


def counting_batches(delay_seconds=0.0):
    """Sequences that count upwards from a random start."""

    def generate():
        while True:
            time.sleep(delay_seconds)
            start = tf.random.uniform((BATCH, 1), maxval=VOCABULARY, dtype=tf.int32)
            yield (start + tf.range(LENGTH + 1)) % VOCABULARY

    spec = tf.TensorSpec((BATCH, LENGTH + 1), tf.int32)
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    return tf.data.Dataset.from_generator(generate, output_signature=spec).with_options(options)


def make_train_step(model):
    optimizer = keras.optimizers.Adam(3e-3)
    optimizer.build(model.trainable_variables)

    @tf.function
    def train_step(tokens):
        with tf.GradientTape() as tape:
            logits = model(tokens[:, :-1], training=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tokens[:, 1:], logits)
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    return train_step


def main(logdir, steps=60):
    train_step, batches = make_train_step(build()), iter(counting_batches(delay_seconds=0.03))
    bar = keras.utils.Progbar(steps)
    with tf.summary.create_file_writer(logdir).as_default():
        for step in range(steps):
            with tb_optrace.summary.trace("train", step=step, every=4):
                loss = train_step(next(batches))
            tf.summary.scalar("loss", loss, step=step)
            bar.add(1, [("loss", float(loss))])


if __name__ == "__main__":
    main(sys.argv[1])
