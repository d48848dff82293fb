"""The variables that watched functions and probes write their statistics to."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tb_optrace import tf_internals
from tb_optrace.model import values as model
from tb_optrace.model.graph import GraphEntry
from tb_optrace.model.names import OWN_SCOPE
from tb_optrace.model.step import Floats
from tb_optrace.model.values import TensorTable, ValuesPart, WatchedTensor


class Monitor:
    def __init__(self, slots: int) -> None:
        with tf.init_scope():
            self._not_run = tf.constant(model.not_run(slots))
            self.variable = tf_internals.plain_variable(self._not_run, OWN_SCOPE)

    def reset(self) -> None:
        tf.raw_ops.AssignVariableOp(resource=self.variable.handle, value=self._not_run)

    def read(self) -> Floats:
        return np.asarray(self.variable.numpy())


@dataclass(eq=False)
class Watch:
    monitor: Monitor
    table: TensorTable
    # The function's graph before and after we added to it.
    entry: GraphEntry
    payload: bytes


@dataclass(eq=False)
class Probe:
    monitor: Monitor
    name: str
    dtype: str
    replica: int
    # For the last value, by its shape.
    kept: dict[tuple[int, ...], Any] = field(default_factory=dict)
    last_shape: Any = None

    def last_value(self) -> Floats | None:
        if self.last_shape is None:
            return None
        variable = list(self.kept.values())[int(self.last_shape.numpy())]
        return np.asarray(variable.numpy())


@dataclass(eq=False)
class ProbedFunction:
    """Notes each call, which tells a probe that was skipped from one in some other function."""

    was_called: Any
    probes: set[Probe] = field(default_factory=set)


# Each lives as long as a function that writes to it does.
watches: "weakref.WeakValueDictionary[int, Watch]" = weakref.WeakValueDictionary()
probes: "weakref.WeakValueDictionary[tuple[str, int], Probe]" = weakref.WeakValueDictionary()
probed_functions: "weakref.WeakKeyDictionary[Any, ProbedFunction]" = weakref.WeakKeyDictionary()
# Probes that ran eagerly have no such function, and last until the next step begins.
eager_probes: set[Probe] = set()


def any_exist() -> bool:
    return bool(watches or probes)


def reset_all() -> None:
    eager_probes.clear()
    for watch in list(watches.values()):
        watch.monitor.reset()
    reset_probes()


def reset_probes() -> None:
    for probe in list(probes.values()):
        probe.monitor.reset()
    for function in list(probed_functions.values()):
        function.was_called.assign(False, read_value=False)


def read_watches() -> Iterator[tuple[Watch, ValuesPart]]:
    """Those of the functions that ran."""
    for watch in list(watches.values()):
        stats = watch.monitor.read()
        if stats[:, model.RUNS].any():
            yield watch, ValuesPart(watch.table, stats, {})


def read_probes() -> ValuesPart | None:
    """Those that ran, and those that a function which ran passed by."""
    called = [each for each in list(probed_functions.values()) if each.was_called.numpy()]
    reached = eager_probes.union(*(function.probes for function in called))
    listed = [probe for probe in list(probes.values()) if probe in reached]
    if not listed:
        return None
    tensors = [
        WatchedTensor(p.name, 0, model.PROBE, p.dtype, p.replica, i) for i, p in enumerate(listed)
    ]
    stats = np.concatenate([probe.monitor.read() for probe in listed])
    ran = [(slot, probe) for slot, probe in enumerate(listed) if stats[slot, model.RUNS]]
    kept = {slot: value for slot, probe in ran if (value := probe.last_value()) is not None}
    return ValuesPart(TensorTable(tensors), stats, kept)


def current_replica() -> int:
    context = tf.distribute.get_replica_context()
    replica = tf.get_static_value(context.replica_id_in_sync_group) if context else 0
    return int(replica or 0)
