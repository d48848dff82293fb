"""TensorFlow's profiler, for the length of one step."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from tb_optrace.ingest.host import STEP_MARKER

_profiler = tf.profiler.experimental


class ProfilerBusyError(Exception):
    pass


class _EveryOp:
    """Trace level 3, the only one that keeps cheap ops.

    From TensorFlow 2.20 on, a plain 3 is read as a flag and level 2 is used.
    """

    def __index__(self) -> int:
        return 3

    __int__ = __index__


OPTIONS = _profiler.ProfilerOptions(host_tracer_level=_EveryOp(), python_tracer_level=0)


def has_accelerators() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.list_logical_devices())


class Profile:
    """Running from its creation until `stop` or `discard`."""

    def __init__(self) -> None:
        self._waits = has_accelerators()
        self._wait_for_devices()
        self._directory = tempfile.mkdtemp(prefix="optrace-")
        try:
            _profiler.start(self._directory, OPTIONS)
        except BaseException as error:
            shutil.rmtree(self._directory, ignore_errors=True)
            if isinstance(error, tf.errors.AlreadyExistsError):
                raise ProfilerBusyError from error
            raise
        self._marker: Any = _profiler.Trace(STEP_MARKER)
        self._marker.__enter__()

    def end_step(self) -> None:
        """Kernels that the step launched are part of it, so this waits for them."""
        try:
            self._wait_for_devices()
        finally:
            self._marker.__exit__(None, None, None)

    def stop(self) -> bytes:
        """The serialized XSpace."""
        try:
            _profiler.stop()
            found = next(Path(self._directory).rglob("*.xplane.pb"), None)
            if found is None:
                raise OSError("the profiler wrote no trace")
            return found.read_bytes()
        finally:
            shutil.rmtree(self._directory, ignore_errors=True)

    def discard(self) -> None:
        try:
            _profiler.stop(save=False)
        finally:
            shutil.rmtree(self._directory, ignore_errors=True)

    def _wait_for_devices(self) -> None:
        if self._waits:
            tf.test.experimental.sync_devices()
