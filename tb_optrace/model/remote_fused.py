"""The subgraph that a `RemoteFusedGraphExecute` op hands to another executor."""

from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.tensor_shape_pb2 import TensorShapeProto

from tb_optrace.model import remote_fused_pb2 as pb

ATTRIBUTE = "serialized_remote_fused_graph_execute_info"


class Boundary(NamedTuple):
    name: str
    dtype: int | None
    shape: TensorShapeProto | None


class RemoteFused(NamedTuple):
    executor: str
    graph: GraphDef
    inputs: list[Boundary]
    outputs: list[Boundary]


def read(node: NodeDef) -> RemoteFused | None:
    if ATTRIBUTE not in node.attr:
        return None
    try:
        info = pb.Info.FromString(node.attr[ATTRIBUTE].s)
        return RemoteFused(
            info.executor,
            GraphDef.FromString(info.graph),
            _boundary(info.inputs, info.input_types),
            _boundary(info.outputs, info.output_types),
        )
    except DecodeError:
        return None


def without_data(serialized: bytes, scrubbed: GraphDef) -> bytes:
    """An executor's parameters may hold the weights too."""
    info = pb.Info.FromString(serialized)
    info.graph, info.executor_parameters = scrubbed.SerializeToString(deterministic=True), b""
    return info.SerializeToString(deterministic=True)


def _boundary(names: Sequence[str], types: Sequence[pb.TensorType]) -> list[Boundary]:
    known = [(each.dtype, TensorShapeProto.FromString(each.shape)) for each in types]
    return [
        Boundary(name, *(known[i] if i < len(known) else (None, None)))
        for i, name in enumerate(names)
    ]
