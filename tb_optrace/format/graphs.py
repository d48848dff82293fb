"""Graphs and log entries to and from their records."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from functools import cached_property

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tb_optrace.errors import RecordError
from tb_optrace.format import envelope
from tb_optrace.format import optrace_pb2 as pb
from tb_optrace.model.graph import Entry, Frame, GraphEntry, Graphs, Notice, Stack


def encode_graphs(graphs: Graphs) -> bytes:
    record = pb.Graphs(
        before=graphs.before.SerializeToString(deterministic=True),
        after=graphs.after.SerializeToString(deterministic=True),
        partitions=[part.SerializeToString(deterministic=True) for part in graphs.partitions],
        roots=graphs.roots,
        environment=json.dumps(graphs.environment, sort_keys=True),
    )
    numbers: dict[Stack, int] = {}
    for function, stacks in graphs.stacks.items():
        record.node_stacks.add(
            function=function,
            nodes=stacks,
            stacks=[numbers.setdefault(stack, len(numbers)) for stack in stacks.values()],
        )
    for stack in numbers:
        record.stacks.add(
            files=[frame.file for frame in stack],
            lines=[frame.line for frame in stack],
            functions=[frame.function for frame in stack],
        )
    return envelope.seal(record)


def decode_graphs(payload: bytes) -> "StoredGraphs":
    return StoredGraphs(envelope.unseal(payload, pb.Graphs))


class StoredGraphs(Graphs):
    """Most questions are about what ran, so the written graph is parsed when first needed."""

    def __init__(self, record: pb.Graphs) -> None:
        self._record, after_bytes = record, record.after
        parts = list(record.partitions)
        self.serialized_size = len(record.before) + len(after_bytes) + sum(map(len, parts))
        with _malformed_graph():
            self.after = GraphDef.FromString(after_bytes)
            # On one device, the only partition is the optimized graph.
            self.partitions = [
                self.after if part == after_bytes else GraphDef.FromString(part) for part in parts
            ]
            self.environment = dict(json.loads(record.environment or "{}"))
        self.roots = list(record.roots)

    @cached_property
    def before(self) -> GraphDef:
        with _malformed_graph():
            return GraphDef.FromString(self._record.before)

    @cached_property
    def stacks(self) -> dict[str, dict[str, Stack]]:  # type: ignore[override]
        stacks = [tuple(map(Frame, s.files, s.lines, s.functions)) for s in self._record.stacks]
        with _malformed_graph():
            return {
                group.function: {
                    node: stacks[index]
                    for node, index in zip(group.nodes, group.stacks, strict=True)
                }
                for group in self._record.node_stacks
            }


@contextlib.contextmanager
def _malformed_graph() -> Iterator[None]:
    try:
        yield
    except (DecodeError, IndexError, TypeError, ValueError) as error:
        raise RecordError("its graph is malformed") from error


def encode_entry(entry: Entry) -> bytes:
    fields = dataclasses.asdict(entry)
    if isinstance(entry, Notice):
        return envelope.seal(pb.Entry(notice=pb.Notice(**fields)))
    return envelope.seal(pb.Entry(graph=pb.GraphEntry(**fields)))


def decode_entry(payload: bytes) -> Entry:
    record = envelope.unseal(payload, pb.Entry)
    if record.HasField("notice"):
        return Notice(record.notice.level, record.notice.text, record.notice.topic)
    if not record.HasField("graph"):
        raise RecordError("it is an entry of an unknown kind")
    fields = {f.name: getattr(record.graph, f.name) for f in dataclasses.fields(GraphEntry)}
    fields["arguments"] = tuple(fields["arguments"])
    fields["module_keys"] = tuple(fields["module_keys"])
    return GraphEntry(**fields)
