"""Points from TensorBoard's data provider, whichever loader is behind it."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import grpc
from tensorboard import errors
from tensorboard.data.provider import RunTagFilter

from tb_optrace.errors import RecordError
from tb_optrace.store.source import PLUGINS, Point

# 0 would mean "no points" here, although it means "all" in --samples_per_plugin.
_ALL_POINTS = 2**31 - 1
# The fast loader's reply to a lone read waits 40 ms for a TCP acknowledgement. Many at once do not.
_readers = ThreadPoolExecutor(32, "optrace-reader")


class ProviderSource:
    def __init__(self, provider: Any, context: Any, experiment: str) -> None:
        self._provider, self._context, self._experiment = provider, context, experiment
        self._fetching: dict[Point, Future[bytes]] = {}

    def directories(self) -> list[str]:
        runs = self._provider.list_runs(self._context, experiment_id=self._experiment)
        return [run.run_name for run in runs]

    def points(self, directories: Iterable[str]) -> list[Point]:
        wanted = RunTagFilter(runs=list(directories))
        return [
            Point(run, plugin, tag, datum.step, datum.wall_time, datum.values[0].blob_key)
            for plugin in PLUGINS
            for run, series in self._provider.read_blob_sequences(
                self._context,
                experiment_id=self._experiment,
                plugin_name=plugin,
                downsample=_ALL_POINTS,
                run_tag_filter=wanted,
            ).items()
            for tag, data in series.items()
            for datum in data
            if datum.values
        ]

    def prefetch(self, points: Iterable[Point]) -> None:
        for point in points:
            if point not in self._fetching:
                self._fetching[point] = _readers.submit(self._fetch, point)

    def read(self, point: Point) -> bytes:
        fetching = self._fetching.pop(point, None)
        return fetching.result() if fetching else self._fetch(point)

    def _fetch(self, point: Point) -> bytes:
        try:
            return bytes(self._provider.read_blob(self._context, blob_key=point.handle))
        except (errors.PublicError, grpc.RpcError, IndexError, KeyError) as error:
            cause = " ".join(str(error).split())[:200]
            raise RecordError(f"TensorBoard could not deliver it ({cause})") from error

    def damage(self, directory: str) -> list[str]:
        return []  # Both loaders stop at a damaged record without telling plugins.
