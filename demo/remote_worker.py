"""A function whose middle runs in another process, as if on another machine."""

import gc
import socket
import subprocess
import sys

import tensorflow as tf
from rich.progress import track

import tb_optrace

TASK = "/job:worker/task:0"


def serve(address):
    tf.distribute.Server({"worker": [address]}, job_name="worker", task_index=0).join()


def main(logdir, steps=6):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with subprocess.Popen([sys.executable, __file__, "--serve", address]) as worker:
        try:
            tf.config.experimental_connect_to_host(address, job_name="worker")
            record(logdir, steps, address)
            gc.collect()  # Frees the function while its worker is still there to be told.
        finally:
            worker.kill()


def record(logdir, steps, address):
    @tf.function
    def step_fn(x):
        with tf.device("/job:localhost/device:CPU:0"), tf.name_scope("prepare"):
            x = tf.nn.l2_normalize(x, 1)
        with tf.device(f"{TASK}/device:CPU:0"), tf.name_scope("offloaded"):
            x = tf.tanh(tf.matmul(x, x, transpose_b=True))
        with tf.device("/job:localhost/device:CPU:0"), tf.name_scope("finish"):
            return tf.reduce_mean(x)

    with tf.summary.create_file_writer(logdir).as_default():
        for step in track(range(steps), "Running"):
            x = tf.random.normal((512, 512))
            with tb_optrace.summary.trace("train", step=step, remote_workers={TASK: address}):
                step_fn(x).numpy()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        main(sys.argv[1])
