"""Catches the functions that a step traces, and the graphs that the runtime builds for them."""

from typing import Any

import tensorflow as tf

from tb_optrace import tf_internals
from tb_optrace.tf_internals import Function

# The collectors that are inside a step. TensorFlow's buffer is global, so the last one closes it.
_open: list["Collector"] = []


def _note_trace(function: Function) -> None:
    # A function traced inside another is part of that one's graph.
    if _open and tf.executing_eagerly():
        _open[-1].traced.append(function)


def note_replacement(original: Function, replacement: Function) -> None:
    """For a function that runs in place of another, which then never runs."""
    if _open and tf.executing_eagerly():
        others = (each for each in _open[-1].traced if each is not original)
        _open[-1].traced = [*others, replacement]


tf_internals.on_trace(_note_trace)


class Collector:
    def __init__(self) -> None:
        self.traced: list[Function] = []
        self._context = tf_internals.eager_context()

    def open(self) -> None:
        self._context.enable_graph_collection()
        _open.append(self)

    def close(self) -> None:
        """Drops whatever `take` did not."""
        if self in _open:
            _open.remove(self)
        if not _open and tf_internals.user_trace() is None:
            self._context.disable_graph_collection()

    def take(self) -> tuple[list[Function], Any]:
        """The functions traced, and a RunMetadata of the graphs built, since the last call."""
        traced, self.traced = self.traced, []
        metadata = type(self._context).export_run_metadata(self._context)
        if metadata.function_graphs and (trace := tf_internals.user_trace()) is not None:
            _give_back(self._context, trace, metadata)
        return traced, metadata


def _give_back(context: Any, trace: Any, taken: Any) -> None:
    """Exporting empties the buffer, so `tf.summary.trace_export` gets from us what we took."""
    earlier_export = context.export_run_metadata

    def export() -> Any:
        vars(context).pop("export_run_metadata", None)
        metadata = earlier_export()
        if tf_internals.user_trace() is trace:
            metadata.function_graphs.extend(taken.function_graphs)
        return metadata

    context.export_run_metadata = export
