"""Graphs and log entries to and from their records."""

import dataclasses
import json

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


def decode_graphs(payload: bytes) -> Graphs:
    record = envelope.unseal(payload, pb.Graphs)
    stacks = [tuple(map(Frame, s.files, s.lines, s.functions)) for s in record.stacks]
    try:
        return Graphs(
            before=GraphDef.FromString(record.before),
            after=GraphDef.FromString(record.after),
            partitions=[GraphDef.FromString(part) for part in record.partitions],
            roots=list(record.roots),
            stacks={
                group.function: {
                    node: stacks[index]
                    for node, index in zip(group.nodes, group.stacks, strict=True)
                }
                for group in record.node_stacks
            },
            environment=dict(json.loads(record.environment or "{}")),
        )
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
