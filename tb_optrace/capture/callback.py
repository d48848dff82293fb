"""The Keras callback.

It wraps the model's step function instead of using the batch-end hooks. Those would
turn off Keras's asynchronous dispatch, and are not called when a step raises.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import keras

from tb_optrace.capture.schedule import Budget, Fixed
from tb_optrace.errors import OpTraceError

if TYPE_CHECKING:
    from tb_optrace.capture.keras_steps import StepHook

_TRAIN, _TEST, _PREDICT = "train_function", "test_function", "predict_function"


class OpTraceCallback(keras.callbacks.Callback):
    """Records op timings and graphs during `fit`, `evaluate` and `predict`.

    Args:
        logdir: The run's folder. It may be the one that Keras's TensorBoard callback uses.
        steps: The steps to time, such as `range(10, 20)`. Steps count batches from 0,
            across epochs.
        every: Time each step that is a multiple of this. With neither argument, a few
            early steps are timed, and then as many as 1% of the run's time pays for.
        values: Also measure every op's float outputs, which adds ops to the step. Pass
            filters in place of True to measure fewer: `{"layers": ["dense*"]}`. See `watch`.
        worker: This process's name in a distributed run. By default it comes from the
            strategy, from `TF_CONFIG`, or from the launcher's rank.
        remote_workers: As for `summary.trace`.
    """

    # tf_keras would otherwise wait for the device after every batch, to convert its logs.
    _supports_tf_logs = True

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        steps: Iterable[int] | None = None,
        every: int | None = None,
        *,
        values: bool | Mapping[str, Any] = False,
        worker: str | None = None,
        remote_workers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        if "tf_keras" not in sys.modules:
            _require_tensorflow_backend()
        if not isinstance(logdir, str | os.PathLike):
            raise TypeError(f"logdir must be a path, not {logdir!r}")
        if not os.fspath(logdir):
            raise ValueError("logdir must not be empty")
        if not isinstance(worker, str | None):
            raise TypeError(f"worker must be text, not {worker!r}")
        if not isinstance(values, bool | Mapping):
            raise TypeError(f"values must be True, False or a dict of filters, not {values!r}")
        # Imported late, so that Keras on another backend gets our message and not an ImportError.
        from tb_optrace.capture.keras_steps import HookMaker

        self.logdir = os.fspath(logdir)
        self._fixed = None if steps is None and every is None else Fixed(steps, every)
        self._budget = Budget()
        self._maker = HookMaker(self.logdir, worker, values, remote_workers)
        self._hooks: dict[str, StepHook] = {}
        # By the name of the model's attribute.
        self._active: dict[str, StepHook] = {}
        self._is_fitting = False
        self._is_first_epoch = True

    def set_model(self, model: Any) -> None:
        is_legacy = not isinstance(model, keras.Model)
        if not is_legacy:
            _require_tensorflow_backend()
        # Keras calls this once for each fit, evaluate or predict. The last may have been cut off.
        self._finish()
        if model is not self._model:
            self._hooks, self._budget = {}, Budget()
        super().set_model(model)
        if is_legacy:
            # tf_keras takes hold of this function before it calls `on_test_begin`.
            model.make_test_function()
            self._install("evaluate", _TEST)

    def on_train_begin(self, logs: Any = None) -> None:
        self._is_fitting = self._is_first_epoch = True
        self._install("train", _TRAIN)
        self._hook("validation").restart()
        if _TEST in self._active:
            self._install("validation", _TEST)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._is_first_epoch and _TRAIN in self._active:
            batches = self._param("steps")
            if epoch:
                done = epoch * batches or int(self.model.optimizer.iterations.numpy())
                self._active[_TRAIN].restart(done)
            self._expect_batches(batches * (self._param("epochs") - epoch))
        self._is_first_epoch = False

    def on_test_begin(self, logs: Any = None) -> None:
        if not self._is_fitting:
            self._expect_batches(self._param("steps"))
        self._install("validation" if self._is_fitting else "evaluate", _TEST)

    def on_predict_begin(self, logs: Any = None) -> None:
        self._expect_batches(self._param("steps"))
        self._install("predict", _PREDICT)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._arm(_TRAIN, batch)

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._arm(_TEST, batch)

    def on_predict_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._arm(_PREDICT, batch)

    def on_train_end(self, logs: Any = None) -> None:
        self._finish(_TRAIN)

    def on_test_end(self, logs: Any = None) -> None:
        if not self._is_fitting:
            self._finish(_TEST)

    def on_predict_end(self, logs: Any = None) -> None:
        self._finish(_PREDICT)

    def _implements_train_batch_hooks(self) -> bool:
        """tf_keras asks this of every callback."""
        return True

    _implements_test_batch_hooks = _implements_predict_batch_hooks = _implements_train_batch_hooks

    def _param(self, name: str) -> int:
        return int((self.params or {}).get(name) or 0)

    def _expect_batches(self, batches: int) -> None:
        self._budget.times_first_call = 0 < batches <= self._steps_per_execution()

    def _steps_per_execution(self) -> int:
        count: Any = getattr(self.model, "steps_per_execution", None)
        # tf_keras keeps it in a variable.
        return int(count.numpy() if hasattr(count, "numpy") else count or 1)

    def _arm(self, attribute: str, batch: int) -> None:
        if hook := self._active.get(attribute):
            hook.batch = batch

    def _hook(self, tag: str) -> "StepHook":
        if tag not in self._hooks:
            strategy = self.model.distribute_strategy
            self._hooks[tag] = self._maker.make(tag, self._fixed or self._budget, strategy)
        return self._hooks[tag]

    def _install(self, tag: str, attribute: str) -> None:
        hook = self._hook(tag)
        if self._active.get(attribute, hook) is not hook:
            self._active[attribute].uninstall()
        if tag != "validation":
            hook.restart()
        # Within a fit, `steps` is the length of a training epoch.
        batches = 0 if tag == "validation" else self._param("steps")
        hook.install(self.model, attribute, self._steps_per_execution(), batches)
        self._active[attribute] = hook

    def _finish(self, attribute: str = "") -> None:
        main = self._active.get(attribute)
        has_run = main is not None and main.next_step > main.first_step
        if main and has_run and self._fixed:
            missed = self._fixed.missed(main.first_step, main.next_step - 1)
            if missed:
                main.recorder.outbox.warn_once("window", f"Not recorded: {missed}.")
        active, self._active, self._is_fitting = self._active, {}, False
        for hook in active.values():
            hook.uninstall()
            hook.recorder.finish()


def _require_tensorflow_backend() -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise OpTraceError(
            f"OpTraceCallback records TensorFlow ops, but Keras is running on {backend}. "
            "Set KERAS_BACKEND=tensorflow before importing Keras."
        )
