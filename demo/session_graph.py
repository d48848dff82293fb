"""A TF1 graph in a Session, split over two logical CPUs, recorded by `summary.run_metadata`."""

import sys

import numpy as np
import tensorflow as tf
from rich.progress import track

import tb_optrace

v1 = tf.compat.v1


def dense(name, inputs, units, activation=tf.identity):
    with v1.variable_scope(name):
        kernel = v1.get_variable("kernel", (inputs.shape[1], units))
        bias = v1.get_variable("bias", (units,), initializer=tf.zeros_initializer())
        return activation(tf.nn.bias_add(inputs @ kernel, bias))


def main(logdir, steps=20):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, (128, 256), "x")
        with tf.device("/CPU:0"):
            hidden = dense("first", x, 512, tf.nn.relu)
        with tf.device("/CPU:1"):
            prediction = dense("last", dense("second", hidden, 512, tf.nn.relu), 1)
            loss = tf.reduce_mean(tf.square(prediction - tf.reduce_mean(x, 1, True)), name="loss")
        train = v1.train.AdamOptimizer().minimize(loss, colocate_gradients_with_ops=True)

        writer, random = v1.summary.FileWriter(logdir), np.random.default_rng(0)
        options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE, output_partition_graphs=True)
        with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(v1.global_variables_initializer())
            for step in track(range(steps), "Training"):
                metadata = v1.RunMetadata()
                session.run(train, {x: random.normal(size=x.shape)}, options, metadata)
                tb_optrace.summary.run_metadata("train", metadata, graph, step, writer)
        writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
