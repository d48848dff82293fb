"""Takes weights and data out of graphs before they are stored."""

import hashlib
import math

from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.tensor_pb2 import TensorProto

from tb_optrace.model import constants, remote_fused
from tb_optrace.model.graph import CONTENT_HASH, Graphs, all_nodes

# Shapes, axes and paddings are structure, and the optimizer's work depends on them.
_MAX_INDEX_ELEMENTS = 16
_INDEX_TYPES = frozenset({types_pb2.DT_INT32, types_pb2.DT_INT64, types_pb2.DT_BOOL})
_MAX_TENSOR_BYTES = 256
_MAX_TEXT_BYTES = 1024


def scrub(graphs: Graphs) -> None:
    """Replaces each large value, in place, with its dtype, its shape and a hash."""
    for graph in (graphs.before, graphs.after, *graphs.partitions):
        for node in all_nodes(graph):
            # Most nodes are too small to hide a large value; a Const's few floats are weights.
            if node.op in ("Const", "HostConst") or node.ByteSize() > _MAX_TENSOR_BYTES:
                scrub_node(node)


def scrub_node(node: NodeDef) -> None:
    if CONTENT_HASH in node.attr:
        return
    removed = []
    for name in sorted(node.attr):
        value = node.attr[name]
        kind = value.WhichOneof("value")
        if kind == "tensor":
            removed.append(_take_values(value.tensor))
        elif name == remote_fused.ATTRIBUTE and (info := remote_fused.read(node)):
            scrub(Graphs(info.graph))
            value.s = remote_fused.without_data(value.s, info.graph)
        elif kind == "s" and len(value.s) > _MAX_TEXT_BYTES:
            removed.append(value.s)
            value.s = b"(%d bytes)" % len(value.s)
        elif kind == "list":
            removed.extend(map(_take_values, value.list.tensor))
            is_data = not name.startswith("_") and (value.list.s or value.list.f)
            if is_data and value.ByteSize() > _MAX_TEXT_BYTES:
                removed.append(value.SerializeToString())
                value.s = b"(%d bytes)" % value.ByteSize()
    if any(removed):
        digest = hashlib.blake2b(b"".join(removed), digest_size=8)
        node.attr[CONTENT_HASH].s = digest.hexdigest().encode()


def _take_values(tensor: TensorProto) -> bytes:
    """Empties a tensor that may be weights or data, and returns what it held."""
    elements = math.prod(dim.size for dim in tensor.tensor_shape.dim)
    limit = _MAX_INDEX_ELEMENTS if tensor.dtype in _INDEX_TYPES else 1
    if elements <= limit and tensor.ByteSize() <= _MAX_TENSOR_BYTES:
        return b""
    leading = constants.leading_values(tensor)
    # One number that fills the whole shape, as in zeros and ones, is no secret.
    if leading is not None and len(leading) == 1:
        constants.set_uniform(tensor, leading)
        return b""
    content = constants.value_key(tensor)
    for field, _ in tensor.ListFields():
        if field.name not in ("dtype", "tensor_shape"):
            tensor.ClearField(field.name)
    return content
