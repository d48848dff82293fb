"""Steps and op tables to and from their records."""

from collections.abc import Callable, Sequence

import numpy as np

from tb_optrace.errors import RecordError
from tb_optrace.format import columns, envelope
from tb_optrace.format import optrace_pb2 as pb
from tb_optrace.model.step import (
    MAX_EVENTS,
    Call,
    Events,
    Ints,
    Op,
    OpTable,
    Role,
    Span,
    Step,
    StepInfo,
)

_TABLE_COLUMNS = (
    "functions",
    "names",
    "types",
    "devices",
    "roles",
    "kernels",
    "shapes",
    "copy_bytes",
)
_ROLES = tuple(Role)
# Fewer new rows than this travel with their step instead of getting a tag.
_MIN_SHARED_ROWS = 48
# Models whose shapes keep changing would otherwise grow the trainer's memory.
_MAX_REMEMBERED_ROWS = 200_000


class StepEncoder:
    """Encodes steps so that each op's text is stored once, in a shared table."""

    def __init__(self, tick_ns: int = 1) -> None:
        self._tick_ns = tick_ns
        self._tables: list[tuple[str, bytes, int]] = []
        self._places: dict[Op, tuple[int, int]] = {}

    def encode(self, step: Step) -> tuple[bytes, dict[str, bytes]]:
        """The step's record, and the shared tables that it needs, by key."""
        events = step.events.take(np.lexsort((step.events.start_ns, step.events.thread)))
        record = _info_to_proto(step.info)
        rows, tables = self._place(step.ops, events.op, record)
        start, duration, nested = (
            (column + self._tick_ns // 2) // self._tick_ns
            for column in (events.start_ns, events.duration_ns, events.nested_ns)
        )
        record.threads.extend(step.threads)
        record.event_count = len(events)
        record.tick_ns = self._tick_ns
        record.op_deltas = columns.pack(np.diff(rows[events.op], prepend=0))
        record.thread_deltas = columns.pack(np.diff(events.thread, prepend=0))
        record.gaps = columns.pack(np.diff(start + duration, prepend=0) - duration)
        record.durations = columns.pack(duration)
        record.nested = columns.pack(nested)
        return envelope.seal(record), tables

    def _place(self, ops: list[Op], order: Ints, record: pb.Step) -> tuple[Ints, dict[str, bytes]]:
        """Finds each op's row in the tables that `record` will name."""
        if len(self._places) > _MAX_REMEMBERED_ROWS:
            self._tables, self._places = [], {}
        # Rows in order of execution make most deltas 1.
        used = list(dict.fromkeys(order.tolist()))
        new = list(dict.fromkeys(ops[i] for i in used if ops[i] not in self._places))
        if len(new) >= _MIN_SHARED_ROWS:
            payload = envelope.seal(_table_to_proto(new))
            self._places.update((op, (len(self._tables), row)) for row, op in enumerate(new))
            self._tables.append((envelope.content_key(payload), payload, len(new)))
            new = []
        own = {op: (len(self._tables), row) for row, op in enumerate(new)}
        places = np.array([self._places.get(ops[i]) or own[ops[i]] for i in used], np.int64)
        table, row = places.reshape(-1, 2).T

        offsets, tables, offset = np.zeros(len(self._tables) + 1, np.int64), {}, 0
        for index in np.unique(table[table < len(self._tables)]).tolist():
            key, payload, size = self._tables[index]
            tables[key], offsets[index] = payload, offset
            offset += size
        offsets[-1] = offset
        record.table_keys.extend(tables)
        record.own_table.CopyFrom(_table_to_proto(new))
        rows = np.zeros(len(ops), np.int64)
        rows[used] = offsets[table] + row
        return rows, tables


def decode_step(payload: bytes, shared_table: Callable[[str], OpTable]) -> Step:
    record = envelope.unseal(payload, pb.Step)
    count = record.event_count
    if count > MAX_EVENTS:
        raise RecordError(f"it has {count:,} events, past the limit of {MAX_EVENTS:,}")
    tables = (*map(shared_table, record.table_keys), _table_from_proto(record.own_table))
    duration = columns.unpack(record.durations, count) * record.tick_ns
    end = np.cumsum(columns.unpack(record.gaps, count) * record.tick_ns + duration)
    events = Events(
        op=np.cumsum(columns.unpack(record.op_deltas, count)),
        thread=np.cumsum(columns.unpack(record.thread_deltas, count)),
        start_ns=end - duration,
        duration_ns=duration,
        nested_ns=columns.unpack(record.nested, count) * record.tick_ns,
    )
    _check_range(events.op, sum(len(table.ops) for table in tables))
    _check_range(events.thread, len(record.threads))
    if record.wall_ns < 0 or (count and min(events.nested_ns.min(), events.self_ns.min()) < 0):
        raise RecordError("it has a negative duration")
    return Step(_info_from_proto(record), tables, list(record.threads), events)


def decode_table(payload: bytes) -> OpTable:
    return OpTable(_table_from_proto(envelope.unseal(payload, pb.OpTable)).ops, is_shared=True)


def _check_range(column: Ints, size: int) -> None:
    if len(column) and not 0 <= column.min() <= column.max() < size:
        raise RecordError("an event names a row that is not there")


def _table_to_proto(ops: Sequence[Op]) -> pb.OpTable:
    return pb.OpTable(**dict(zip(_TABLE_COLUMNS, zip(*ops, strict=True), strict=False)))


def _table_from_proto(table: pb.OpTable) -> OpTable:
    try:
        fields = [getattr(table, name)[:] for name in _TABLE_COLUMNS]
        fields[_TABLE_COLUMNS.index("roles")] = [_ROLES[role] for role in table.roles]
        return OpTable(list(map(Op._make, zip(*fields, strict=True))))
    except (IndexError, ValueError) as error:
        raise RecordError("its op table is malformed") from error


def _info_to_proto(info: StepInfo) -> pb.Step:
    return pb.Step(
        step=info.step,
        sequence=info.sequence,
        start_unix_ns=info.start_unix_ns,
        wall_ns=info.wall_ns,
        untraced_ns=info.untraced_ns,
        flags=info.flags,
        spans=[pb.Span(**span._asdict()) for span in info.spans],
        calls=[pb.Call(**call._asdict()) for call in info.calls],
    )


def _info_from_proto(record: pb.Step) -> StepInfo:
    return StepInfo(
        step=record.step,
        sequence=record.sequence,
        start_unix_ns=record.start_unix_ns,
        wall_ns=record.wall_ns,
        untraced_ns=record.untraced_ns,
        flags=list(record.flags),
        spans=[Span(s.kind, s.function, s.start_ns, s.end_ns) for s in record.spans],
        calls=[Call(call.function, call.graph_key) for call in record.calls],
    )
