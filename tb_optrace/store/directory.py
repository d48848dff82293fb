"""Points straight from the event files of a local folder, without TensorFlow."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from tb_optrace.errors import OpTraceError, RecordError
from tb_optrace.store.source import PLUGINS, SESSION_GRAPH, SESSION_STEP, Point

# A record is its length, that length's checksum, its data, and the data's checksum.
_HEADER = struct.Struct("<QI")
_FOOTER_BYTES = 4


class _Place(NamedTuple):
    path: Path
    offset: int
    length: int
    payload_number: int


class DirectorySource:
    def __init__(self, logdir: str | os.PathLike[str]) -> None:
        if "://" in os.fspath(logdir):
            raise OpTraceError(f"{logdir} is remote: open it in TensorBoard, or copy it here")
        self._root = Path(logdir).expanduser()
        if not self._root.is_dir():
            problem = "is not a directory" if self._root.exists() else "does not exist"
            raise OpTraceError(f"the log directory {logdir} {problem}")
        self._scans: dict[Path, tuple[int, list[Point], list[str]]] = {}

    def directories(self) -> list[str]:
        found, visited = [], set()
        for folder, subfolders, files in os.walk(self._root, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()  # A link leads back to where we have been.
                continue
            visited.add(real)
            subfolders.sort()
            if any("tfevents" in name for name in files):
                found.append(Path(folder).relative_to(self._root).as_posix())
        return found

    def points(self, directories: Iterable[str]) -> list[Point]:
        return [p for name in directories for points, _ in self._scan(name) for p in points]

    def damage(self, directory: str) -> list[str]:
        return [text for _, damage in self._scan(directory) for text in damage]

    def prefetch(self, points: Iterable[Point]) -> None:
        """A local file is read faster than a thread is woken."""

    def read(self, point: Point) -> bytes:
        place = point.handle
        assert isinstance(place, _Place)
        try:
            with place.path.open("rb") as file:
                file.seek(place.offset)
                return _payloads(Event.FromString(file.read(place.length)))[place.payload_number][2]
        except (OSError, DecodeError, IndexError) as error:
            raise RecordError(f"{place.path.name} changed while it was read") from error

    def _scan(self, directory: str) -> Iterator[tuple[list[Point], list[str]]]:
        for path in sorted((self._root / directory).glob("*tfevents*")):
            try:
                if not path.is_file():
                    continue
                size = path.stat().st_size
                if path not in self._scans or self._scans[path][0] != size:
                    self._scans[path] = (size, *_scan_file(path, size, directory))
                yield self._scans[path][1:]
            except OSError as error:
                yield [], [f"{path.name} could not be read: {error.strerror}."]


def _scan_file(path: Path, size: int, directory: str) -> tuple[list[Point], list[str]]:
    points, damage = [], defaultdict[str, int](int)
    with path.open("rb") as file:
        while (offset := file.tell() + _HEADER.size) < size + _HEADER.size:
            length = _HEADER.unpack(file.read(_HEADER.size))[0] if offset <= size else size
            if offset + length + _FOOTER_BYTES > size:
                damage[f"{path.name} ends in a cut or corrupt record, which was skipped."] += 1
                break
            try:
                event = Event.FromString(file.read(length))
            except DecodeError:
                damage[f"{path.name} has a corrupt record, which was skipped."] += 1
                event = Event()
            file.seek(offset + length + _FOOTER_BYTES)
            for number, (plugin, tag, _) in enumerate(_payloads(event)):
                place = _Place(path, offset, length, number)
                points.append(Point(directory, plugin, tag, event.step, event.wall_time, place))
    return points, list(damage)


def _payloads(event: Event) -> list[tuple[str, str, bytes]]:
    """The plugin, tag and bytes of all that we can use in an event."""
    if event.graph_def:
        return [(SESSION_GRAPH, "", event.graph_def)]
    if event.HasField("tagged_run_metadata"):
        tagged = event.tagged_run_metadata
        return [(SESSION_STEP, tagged.tag, tagged.run_metadata)]
    return [
        (value.metadata.plugin_data.plugin_name, value.tag, value.tensor.string_val[0])
        for value in event.summary.value
        if value.metadata.plugin_data.plugin_name in PLUGINS and value.tensor.string_val
    ]
