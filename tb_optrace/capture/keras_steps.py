"""Stands in for one of a Keras model's step functions, and counts its batches."""

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tb_optrace.capture.cluster import worker_name
from tb_optrace.capture.outbox import Outbox
from tb_optrace.capture.recorder import Recorder
from tb_optrace.capture.remote import checked_addresses
from tb_optrace.capture.schedule import Schedule
from tb_optrace.capture.sinks import file_sink
from tb_optrace.capture.values.keras_functions import watched_copy
from tb_optrace.capture.values.watch import OpFilter
from tb_optrace.format import tags


class HookMaker:
    def __init__(
        self,
        logdir: str,
        worker: str | None,
        values: bool | Mapping[str, Any],
        remote_workers: Mapping[str, str] | None,
    ) -> None:
        self._logdir, self._worker = logdir, worker
        self._remote_workers = checked_addresses(remote_workers)
        self._wants = OpFilter() if values else None
        if isinstance(values, Mapping):
            self._wants = OpFilter.of(**values)

    def make(self, tag: str, schedule: Schedule, strategy: Any) -> "StepHook":
        worker = worker_name(strategy) if self._worker is None else self._worker
        sink = file_sink(os.path.join(self._logdir, tags.own_directory(worker)))
        recorder = Recorder(Outbox(tag, worker, sink), schedule, in_background=True)
        recorder.remote_workers = self._remote_workers
        return StepHook(recorder, self._wants)


class StepHook:
    def __init__(self, recorder: Recorder, wants: OpFilter | None) -> None:
        self.recorder = recorder
        self._wants = wants
        self.first_step = self.next_step = 0
        # The batch that Keras is about to run. Calls without one are someone else's.
        self.batch: int | None = None
        self._model: Any = None
        self._attribute = ""
        self._length, self._batches = 1, 0

    def restart(self, step: int = 0) -> None:
        self.first_step = self.next_step = step

    def install(self, model: Any, attribute: str, length: int, batches: int) -> None:
        """Each call runs `length` batches, of an epoch that has `batches`, or 0 if not known."""
        self._model, self._attribute, self._length, self._batches = (
            model,
            attribute,
            length,
            batches,
        )
        current = getattr(model, attribute)
        if not (isinstance(current, _StandIn) and current.hook is self):
            setattr(model, attribute, _StandIn(self, current, self._watched(current)))

    def uninstall(self) -> None:
        current = getattr(self._model, self._attribute, None)
        if isinstance(current, _StandIn) and current.hook is self:
            setattr(self._model, self._attribute, current.function)
        self.batch = None

    def _watched(self, function: Any) -> Any:
        watched = self._wants and watched_copy(function, self._wants)
        if self._wants and not watched:
            text = (
                "Tensor values are not checked: the model runs eagerly, "
                "so it has no graph to watch."
            )
            self.recorder.outbox.warn_once("values", text)
        return watched or function

    def call(self, stand_in: "_StandIn", *args: Any, **kwargs: Any) -> Any:
        batch, self.batch = self.batch, None
        if batch is None:
            return stand_in.function(*args, **kwargs)
        length = self._length
        if length > 1 and batch < self._batches:
            length = min(length, self._batches - batch)
        recorder = self.recorder
        recorder.begin(self.next_step, length)
        try:
            outputs = stand_in.recorded(*args, **kwargs)
        except (StopIteration, tf.errors.OutOfRangeError):
            recorder.abandon()  # This is how Keras finds the end of an epoch.
            if length < self._length:  # Early Keras 3 ends a short last call this way too.
                self.next_step += length
            raise
        except BaseException:
            recorder.end(failed=True)
            self.uninstall()
            recorder.finish()
            raise
        recorder.end()
        self.next_step += length
        return outputs


class _StandIn:
    def __init__(self, hook: StepHook, function: Any, recorded: Any) -> None:
        self.hook, self.function, self.recorded = hook, function, recorded

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook.call(self, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # Keras's TensorBoard callback reads the function's graph from its attributes.
        if name == "function":
            raise AttributeError(name)
        return getattr(self.function, name)
