"""Stands in for one of a Keras model's step functions, and counts its batches."""

from typing import Any

import tensorflow as tf

from tb_optrace.capture.recorder import Recorder


class StepHook:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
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
        self._model, self._attribute, self._length, self._batches = model, attribute, length, batches
        current = getattr(model, attribute)
        if not (isinstance(current, _StandIn) and current.hook is self):
            setattr(model, attribute, _StandIn(self, current))

    def uninstall(self) -> None:
        current = getattr(self._model, self._attribute, None)
        if isinstance(current, _StandIn) and current.hook is self:
            setattr(self._model, self._attribute, current.function)
        self.batch = None

    def call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        batch, self.batch = self.batch, None
        if batch is None:
            return function(*args, **kwargs)
        length = self._length
        if length > 1 and batch < self._batches:
            length = min(length, self._batches - batch)
        recorder = self.recorder
        recorder.begin(self.next_step, length)
        try:
            outputs = function(*args, **kwargs)
        except (StopIteration, tf.errors.OutOfRangeError):
            recorder.abandon()  # This is how Keras finds the end of an epoch.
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
    def __init__(self, hook: StepHook, function: Any) -> None:
        self.hook = hook
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook.call(self.function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # Keras's TensorBoard callback reads the function's graph from its attributes.
        if name == "function":
            raise AttributeError(name)
        return getattr(self.function, name)
