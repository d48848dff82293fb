"""Where records go: an event file of our own, or the user's summary writer."""

import functools
import os
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

import tensorflow as tf

from tb_optrace import tf_internals
from tb_optrace.capture.worker import Worker
from tb_optrace.errors import OpTraceWarning
from tb_optrace.format import records
from tb_optrace.format.records import Record
from tb_optrace.format.tags import Tag

MAX_QUEUED_BYTES = 64 * 2**20
FLUSH_SECONDS = 30.0


def warn(text: str) -> None:
    warnings.warn(f"tb_optrace: {text}", OpTraceWarning, stacklevel=2)


def one_line(error: BaseException) -> str:
    text = " ".join(str(getattr(error, "message", error)).split())
    return f"{type(error).__name__}: {text[:300]}"


class Sink(Protocol):
    # Steps whose records could not be written.
    dropped: int

    def write(self, batch: Sequence[Record]) -> None:
        """Skips the shared records that it has already written."""

    def flush(self) -> None: ...


class FileSink:
    """Writes on its own thread, so that a slow disk costs records and not training time."""

    def __init__(self, directory: str) -> None:
        self.dropped = 0
        self._directory = directory
        self._worker = Worker("optrace-writer")
        self._lock = threading.Lock()
        self._queued_bytes = 0
        self._written: set[Tag] = set()
        self._file: Any = None
        self._path = ""
        self._has_warned = False

    def write(self, batch: Sequence[Record]) -> None:
        size = sum(len(record.payload) for record in batch if record.tag not in self._written)
        with self._lock:
            # Graphs and notices alone are few, and one of them tells of the drops.
            may_drop = bool(self._queued_bytes) and any(not each.is_shared for each in batch)
            is_full = may_drop and self._queued_bytes + size > MAX_QUEUED_BYTES
            self._queued_bytes += 0 if is_full else size
        if is_full:
            self._drop(batch, "it is too slow")
        else:
            self._worker.submit(functools.partial(self._write, batch, size))

    def flush(self) -> None:
        if not self._worker.wait(FLUSH_SECONDS):
            warn(f"{self._directory} is slow; the last records are still being written.")

    def _write(self, batch: Sequence[Record], size: int) -> None:
        try:
            # Notebooks delete their log folder between fits.
            if self._file is None or not tf.io.gfile.exists(self._path):
                self._open()
            new = [record for record in batch if record.tag not in self._written]
            for record in new:
                self._file.write(record.event())
            self._file.flush()
            self._written.update(record.tag for record in new if record.is_shared)
        except Exception as error:
            self._file = None  # Readers stop at a cut record, so the next goes to a new file.
            self._drop(batch, one_line(error))
        finally:
            with self._lock:
                self._queued_bytes -= size

    def _open(self) -> None:
        self._written = set()
        tf.io.gfile.makedirs(self._directory)
        self._path = os.path.join(self._directory, records.file_name())
        self._file = tf.io.TFRecordWriter(self._path)
        self._file.write(records.file_header())

    def _drop(self, batch: Sequence[Record], cause: str) -> None:
        with self._lock:
            self.dropped += any(not record.is_shared for record in batch)
            has_warned, self._has_warned = self._has_warned, True
        if not has_warned:
            warn(f"records were not written to {self._directory} ({cause}). Training goes on.")


_file_sinks: dict[tuple[int, str], FileSink] = {}


def file_sink(directory: str) -> FileSink:
    """One sink for each folder, as TensorBoard's Python loader follows only the newest file."""
    if "://" not in directory:
        directory = os.path.abspath(os.path.expanduser(directory))
    return _file_sinks.setdefault((os.getpid(), directory), FileSink(directory))


class WriterSink:
    """Writes through a `tf.summary` writer, or a TF1 `FileWriter`."""

    def __init__(self, writer: Any) -> None:
        self.dropped = 0
        self._writer = weakref.ref(writer)
        self._written: set[Tag] = set()

    def write(self, batch: Sequence[Record]) -> None:
        writer = self._writer()
        new = [record for record in batch if record.tag not in self._written]
        if writer is None or not new:
            return
        try:
            if hasattr(writer, "add_event"):
                for record in new:
                    writer.add_event(tf.compat.v1.Event.FromString(record.event()))
                writer.flush()
            else:
                with tf_internals.eager_mode(), writer.as_default(), tf.summary.record_if(True):
                    for record in new:
                        summary = record.summary().SerializeToString()
                        tf.summary.experimental.write_raw_pb(summary, step=record.step)
                    writer.flush()
        except Exception:
            self.dropped += any(not record.is_shared for record in batch)
            raise
        self._written.update(record.tag for record in new if record.is_shared)

    def flush(self) -> None:
        """Every write is flushed."""
