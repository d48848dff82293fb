"""Runs Grappler on a stored graph, with the settings that were recorded beside it."""

import base64
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tb_optrace import tf_internals
from tb_optrace.model.graph import CONTENT_HASH, Graphs, all_nodes

_LOCAL = "/job:localhost/replica:0/task:0"
_CPU = f"{_LOCAL}/device:CPU:0"


def optimize(graphs: Graphs, passes: Sequence[str] = (), graph: GraphDef | None = None) -> GraphDef:
    """`graph`, or else `graphs.before`, after the given passes, or else after the usual ones."""
    config = session_config(graphs)
    if passes:
        rewrites = config.graph_options.rewrite_options
        rewrites.optimizers[:] = passes
        rewrites.meta_optimizer_iterations = rewrites.ONE
    config.graph_options.rewrite_options.min_graph_nodes = -1
    config.graph_options.rewrite_options.fail_on_optimizer_errors = not passes
    meta_graph = tf.compat.v1.MetaGraphDef()
    meta_graph.graph_def.ParseFromString((graph or prepared(graphs)).SerializeToString())
    meta_graph.collection_def["train_op"].node_list.value.extend(graphs.roots)
    placed = {node.device for node in meta_graph.graph_def.node if node.device}
    # Layout and mixed precision act only where a GPU's architecture is stated.
    devices = {name: {"architecture": "8.0"} if "GPU" in name else {} for name in {*placed, _CPU}}
    return GraphDef.FromString(tf_internals.optimize(config, meta_graph, devices))


def session_config(graphs: Graphs) -> Any:
    return tf.compat.v1.ConfigProto.FromString(
        base64.b64decode(graphs.environment.get("config", ""))
    )


def prepared(graphs: Graphs) -> GraphDef:
    """`before` as the runtime hands it to Grappler: placed, and with default attributes."""
    graph = GraphDef()
    graph.CopyFrom(graphs.before)
    ran_on = {node.name: node.device for node in graphs.after.node}
    accelerators = [device for device in ran_on.values() if device and "CPU" not in device]
    usual = max(set(accelerators), key=accelerators.count, default=_CPU)
    for node in graph.node:
        requested = tf.DeviceSpec.from_string(ran_on.get(node.name) or node.device)
        node.device = tf.DeviceSpec.from_string(usual).make_merged_spec(requested).to_string()
    for node in all_nodes(graph):
        # We added these shapes for display. Grappler would trust them more than it did.
        if node.op != "_Arg" and "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
        if CONTENT_HASH in node.attr and "value" in node.attr:
            _stand_in_for_weights(node)
    add_default_attributes(graph)
    return graph


def add_default_attributes(graph: GraphDef) -> None:
    defaults: dict[str, dict[str, bytes]] = {}
    for node in all_nodes(graph):
        if node.op not in defaults:
            declared = getattr(tf_internals.op_definition(node.op), "attr", ())
            defaults[node.op] = {
                attr.name: attr.default_value.SerializeToString()
                for attr in declared
                if attr.HasField("default_value")
            }
        for name, value in defaults[node.op].items():
            if name not in node.attr:
                node.attr[name].ParseFromString(value)


def _stand_in_for_weights(node: Any) -> None:
    """An emptied constant reads as zeros, which Grappler would simplify away or merge."""
    tensor, digest = node.attr["value"].tensor, int(node.attr[CONTENT_HASH].s, 16)
    field = {tf.float32: "float_val", tf.float64: "double_val"}.get(tf.as_dtype(tensor.dtype))
    if field:
        getattr(tensor, field)[:] = [2 + digest % 2**20 / 2**20, 3]
    elif tensor.dtype in (tf.half.as_datatype_enum, tf.bfloat16.as_datatype_enum):
        tensor.half_val[:] = [0x4000 + digest % 2**10, 0x4400 + digest // 2**10 % 2**10]
