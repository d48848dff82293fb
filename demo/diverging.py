"""A classifier that diverges, and `watch` to say why.

The loss takes the logarithm of a softmax. At this learning rate the logits grow until
a probability rounds to zero, and its logarithm is minus infinity.
"""

import sys

import keras
import tensorflow as tf

import tb_optrace


def main(logdir, steps=60):
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(64, activation="relu", name=f"hidden{n}") for n in range(3)]
    model = keras.Sequential(
        [keras.Input((16,)), *hidden, keras.layers.Dense(4, name="logits")], name="mlp"
    )
    optimizer = keras.optimizers.SGD(0.35, momentum=0.95)

    @tb_optrace.watch
    @tf.function
    def train_step(x, labels):
        with tf.GradientTape() as tape:
            logits = tb_optrace.probe("logits", model(x))
            with tf.name_scope("loss"):
                log_probabilities = tf.math.log(tf.nn.softmax(logits))
                loss = -tf.reduce_mean(tf.reduce_sum(tf.one_hot(labels, 4) * log_probabilities, 1))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    with tf.summary.create_file_writer(logdir).as_default():
        for step in range(steps):
            x = tf.random.normal((64, 16))
            with tb_optrace.summary.trace("train", step=step):
                loss = train_step(x, tf.argmax(x[:, :4], 1))
            if not tf.math.is_finite(loss):
                break

    first = tb_optrace.load(logdir).diagnosis()["first_non_finite"]
    print(f"The loss is {float(loss)} in step {step}.")
    if first:
        print(f"{first['name']}, at line {first['source'][0]['line']}: {first['sentence']}")


if __name__ == "__main__":
    main(sys.argv[1])
