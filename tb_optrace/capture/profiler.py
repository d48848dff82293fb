"""TensorFlow's profiler, for the length of one step."""

import functools
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from tb_optrace.ingest.host import STEP_MARKER

# Reading a trace takes several times its size in memory. This is about a million ops.
MAX_PROFILE_BYTES = 256 * 2**20

_profiler = tf.profiler.experimental


class ProfilerBusyError(Exception):
    pass


class _Level:
    """From TensorFlow 2.20 on, the profiler takes a plain integer for a flag and ignores it."""

    def __init__(self, level: int) -> None:
        self._level = level

    def __index__(self) -> int:
        return self._level

    __int__ = __index__


class _Options(NamedTuple):
    """ProfilerOptions without its delay, about which TensorFlow would warn at every start."""

    # Only level 3 keeps cheap ops.
    host_tracer_level: _Level = _Level(3)
    python_tracer_level: _Level = _Level(0)
    device_tracer_level: _Level = _Level(1)


OPTIONS = _Options()


@functools.cache
def has_accelerators() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.list_logical_devices())


class SavedProfile:
    """An XSpace that waits on the disk, so that reading it need not hold up training."""

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self._remove = weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        # At exit the recorder still has to read it.
        self._remove.atexit = False

    @functools.cached_property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self._directory.rglob("*.xplane.pb"))

    @functools.cached_property
    def data(self) -> bytes:
        try:
            found = next(self._directory.rglob("*.xplane.pb"), None)
            if found is None:
                raise OSError("the profiler wrote no trace")
            if self.size > MAX_PROFILE_BYTES:
                raise OSError(
                    f"it has {self.size:,} bytes, past the limit of {MAX_PROFILE_BYTES:,}"
                )
            return found.read_bytes()
        finally:
            self._remove()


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

    def stop(self) -> SavedProfile:
        try:
            _profiler.stop()
        except BaseException:
            shutil.rmtree(self._directory, ignore_errors=True)
            raise
        return SavedProfile(self._directory)

    def discard(self) -> None:
        try:
            _profiler.stop(save=False)
        finally:
            shutil.rmtree(self._directory, ignore_errors=True)

    def _wait_for_devices(self) -> None:
        if self._waits:
            tf.test.experimental.sync_devices()
