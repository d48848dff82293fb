"""Reads the planes, lines and stats of an XSpace."""

import re
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from tb_optrace.errors import OpTraceError
from tb_optrace.ingest import profile_pb2 as pb

Stats = dict[str, Any]

# `scope/name:Type`. tf.data's `Iterator::Map` and C++ method names do not match.
_OP_LABEL = re.compile(r"([^\s:]+):([A-Za-z_][\w<>]*)")


def parse_space(data: bytes) -> pb.Space:
    try:
        return pb.Space.FromString(data)
    except DecodeError as error:
        raise OpTraceError("the profile is cut short or is not an XSpace") from error


def split_op_label(label: str) -> tuple[str, str] | None:
    """The name and type in `name:Type`, which may end in `#key=value#`."""
    match = _OP_LABEL.fullmatch(label.partition("#")[0])
    return (match[1], match[2]) if match else None


class Plane:
    def __init__(self, proto: pb.Plane) -> None:
        self.proto = proto
        self.name = proto.name
        self.event_names = {key: kind.name for key, kind in proto.event_kinds.items()}
        self.stat_names = {key: kind.name for key, kind in proto.stat_kinds.items()}
        self._stat_ids = {name: key for key, name in self.stat_names.items()}

    def has_stat(self, name: str) -> bool:
        return name in self._stat_ids

    def stats(self, stats: Iterable[pb.Stat]) -> Stats:
        return {self.stat_names.get(stat.kind, ""): self._value(stat) for stat in stats}

    def stat(self, event: pb.Event, name: str) -> Any:
        """One stat or None; much cheaper than decoding them all."""
        wanted = self._stat_ids.get(name)
        for stat in event.stats:
            if stat.kind == wanted:
                return self._value(stat)
        return None

    def _value(self, stat: pb.Stat) -> Any:
        field = stat.WhichOneof("value")
        if field == "reference":
            return self.stat_names.get(stat.reference, "")
        return getattr(stat, field) if field else None


def interval_ns(line: pb.Line, event: pb.Event) -> tuple[int, int]:
    start = line.timestamp_ns + event.offset_ps // 1000
    return start, start + max(0, event.duration_ps + 500) // 1000
