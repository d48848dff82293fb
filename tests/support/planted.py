"""Seeded graphs with a known opportunity for each Grappler pass planted among plain ops."""

import random

import numpy as np
import tensorflow as tf
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tb_optrace.model.graph import Graphs

SIZE = 8


def _weights(chance, *shape):
    return tf.constant(np.random.default_rng(chance.randrange(10**6)).random(shape, "float32") + 2)


def _fusion(x, chance, name):
    product = tf.matmul(x, _weights(chance, SIZE, SIZE))
    return tf.nn.relu(tf.nn.bias_add(product, _weights(chance, SIZE)), name=name)


def _constant(x, chance, name):
    return tf.maximum(x, tf.sqrt(_weights(chance, SIZE), name=name))


def _duplicate(x, chance, name):
    return tf.atan2(tf.math.erf(x, name=f"{name}_twin"), tf.math.erf(x, name=name))


def _dead(x, chance, name):
    tf.math.lgamma(x, name=name)
    return x


def _transposes(x, chance, name):
    return tf.transpose(tf.transpose(x, [1, 0]), [1, 0], name=name)


def _negation(x, chance, name):
    return tf.add(tf.math.digamma(x), tf.negative(x), name=name)


# Each plant's builder, and the kind that a pass must give its named node. Other passes must
# leave that node alone. "*" is any pass that prunes.
PLANTS = {
    "fusion": (_fusion, {"remap": "fused"}),
    "constant": (_constant, {"constfold": "folded"}),
    "duplicate": (_duplicate, {"common_subgraph_elimination": "deduplicated"}),
    "dead": (_dead, {"*": "pruned"}),
    "copy": (
        lambda x, _, name: tf.identity(x, name=name),
        {"pruning": "forwarded", "dependency": "forwarded"},
    ),
    "times_one": (
        lambda x, _, name: tf.multiply(tf.ensure_shape(x, (SIZE, SIZE)), 1.0, name=name),
        {"constfold": "forwarded"},
    ),
    "division": (
        lambda x, chance, name: tf.realdiv(x, 3.0 + chance.random(), name=name),
        {"constfold": "rewritten"},
    ),
    "square": (lambda x, _, name: tf.multiply(x, x, name=name), {"arithmetic": "rewritten"}),
    "transposes": (_transposes, {"arithmetic": "forwarded"}),
    "negation": (_negation, {"arithmetic": "rewritten"}),
}


def planted_graph(seed, plants=14):
    """The graph, and each planted node's name with what each pass should make of it."""
    chance, expected = random.Random(seed), {}
    with tf.Graph().as_default() as graph:
        tensors = [tf.compat.v1.placeholder(tf.float32, (SIZE, SIZE), f"x{n}") for n in range(2)]
        for number in range(plants):
            kind = chance.choice(sorted(PLANTS))
            build, verdicts = PLANTS[kind]
            # No pass can see through a zeta, so plants do not act on each other.
            fenced = tf.math.zeta(tensors[-1], chance.choice(tensors))
            tensors.append(tf.math.polygamma(build(fenced, chance, f"{kind}{number}"), tensors[-1]))
            expected[f"{kind}{number}"] = verdicts
        tf.math.zeta(tensors[-1], tensors[0], name="result")
    before = GraphDef.FromString(graph.as_graph_def().SerializeToString())
    return Graphs(before, roots=["result"]), expected
