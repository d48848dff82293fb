"""Brackets each step on the training thread, and does as little there as it can."""

import atexit
import contextlib
import statistics
import time
import weakref
from collections import deque
from typing import Any

from tb_optrace.capture import environment, remote
from tb_optrace.capture.catalogue import Sighting
from tb_optrace.capture.collection import Collector
from tb_optrace.capture.outbox import Outbox
from tb_optrace.capture.processor import Capture, Processor
from tb_optrace.capture.profiler import Profile, ProfilerBusyError
from tb_optrace.capture.schedule import Budget, Schedule
from tb_optrace.capture.values import log, monitors
from tb_optrace.capture.values.log import ValuesLog
from tb_optrace.capture.worker import Worker
from tb_optrace.model.step import FAILED

# Reading a trace would disturb the next timed step, so a run of them is read at its end.
_MAX_HELD_BYTES = 64 * 2**20
_MAX_HELD_NS = 20 * 10**9
# A function traced elsewhere has its graphs built in its first call, which is slow.
_SUSPECT_CALLS = 3
_SUSPECT_SLOWDOWN = 4

_unfinished: "weakref.WeakSet[Recorder]" = weakref.WeakSet()


@atexit.register
def _finish_all() -> None:
    for recorder in list(_unfinished):
        recorder.finish()


class Recorder:
    """Records one tag. No method raises: a fault becomes a warning and a notice."""

    def __init__(self, outbox: Outbox, schedule: Schedule, in_background: bool) -> None:
        self.outbox = outbox
        self.schedule = schedule
        self.calls = 0
        # The addresses of profiler services, by task.
        self.remote_workers: dict[str, str] = {}
        self._collector = Collector()
        self._processor = Processor(outbox)
        self._in_background = in_background
        self._worker = Worker("optrace-reader")
        # Whether the worker competes with this step, which is then no measure of a usual one.
        self._is_disturbed = False
        self._held: list[Capture] = []
        self._held_since_ns = 0
        self._settings: dict[str, Any] = {}
        self._untraced_ns: deque[int] = deque(maxlen=15)
        self._profile: Profile | None = None
        self._remotes: dict[str, remote.RemoteProfile] = {}
        self._values = ValuesLog(outbox)
        self._may_record = self._is_wanted = False
        self._step, self._length = 0, 1
        self._started_ns = self._setup_ns = self._previous_ns = 0

    def begin(self, step: int, length: int = 1, may_time: bool = True) -> None:
        self._step, self._length = step, length
        try:
            self._is_disturbed = self._worker.is_busy and not self._settle()
            self._may_record = may_time
            self._is_wanted = may_time and self.schedule.wants(step, length, self.calls)
            if monitors.any_exist():
                monitors.reset_all()
            if self._is_wanted:
                self._start_profiler()
            self._collector.open()
        except Exception as error:
            self.outbox.fault("Starting a capture", error)
        self._started_ns = time.perf_counter_ns()

    def end(self, failed: bool = False) -> None:
        wall_ns = time.perf_counter_ns() - self._started_ns
        self.calls += 1
        previous_ns, self._previous_ns = self._previous_ns, wall_ns
        try:
            if (
                self._profile is None
                and not (self._collector.traced or self._held)
                and self.calls > _SUSPECT_CALLS
                and wall_ns < _SUSPECT_SLOWDOWN * previous_ns
            ):
                if not self._is_disturbed:
                    self._untraced_ns.append(wall_ns)
            else:
                self._hand_over(self._capture(wall_ns, failed))
        except Exception as error:
            self.outbox.fault("Ending a capture", error)
        finally:
            self._release()
        if monitors.any_exist() and self._may_record:
            self._record_values()

    def abandon(self) -> None:
        """Ends a call that turned out to run no step."""
        self._release()

    def finish(self) -> None:
        """Returns when all that was captured is written, or the disk has had its time."""
        _unfinished.discard(self)
        self._process_held()
        self._worker.wait()
        self.outbox.send()
        self.outbox.flush()

    def _settle(self) -> bool:
        """Lets the worker finish before a timed step, and before the step to compare it with."""
        step, length, wants = self._step, self._length, self.schedule.wants
        is_near = wants(step, length, self.calls) or wants(step + length, length, self.calls + 1)
        return is_near and self._worker.wait()

    def _start_profiler(self) -> None:
        started_ns = time.perf_counter_ns()
        for task, address in self.remote_workers.items():
            try:
                self._remotes[task] = remote.RemoteProfile(address)
            except Exception as error:
                self.outbox.fault(f"Profiling {task}", error)
        if self._remotes:
            remote.wait_for_start()
        try:
            self._profile = Profile()
        except ProfilerBusyError:
            self.outbox.warn_once(
                "busy",
                f"Step {self._step} was not timed, because another profiler was running. "
                "Steps are skipped for as long as it runs.",
            )
        self._setup_ns = time.perf_counter_ns() - started_ns

    def _capture(self, wall_ns: int, failed: bool) -> Capture | None:
        ended_ns, space, usual = time.perf_counter_ns(), None, self._untraced_ns
        if self._profile is not None:
            self._profile.end_step()
            profile, self._profile = self._profile, None
            space = profile.stop()
        traced, metadata = self._collector.take()
        has_graphs = bool(traced or metadata.function_graphs)
        usual_ns = int(statistics.median(usual)) if usual else 0
        if self.calls == 1 and isinstance(self.schedule, Budget):
            self.schedule.first_steps_ns += wall_ns
        if space is None and not has_graphs:
            if self.calls > 1 and not self._is_disturbed:
                usual.append(wall_ns)
            return None
        extra_ns = max(0, wall_ns - usual_ns)
        if has_graphs or not self._settings:
            self._settings = environment.settings()
        sighting = Sighting(self._step, self._settings, traced, metadata, extra_ns)
        cost_ns = time.perf_counter_ns() - ended_ns
        if space is not None:
            # With nothing to compare with yet, assume that tracing doubled the step.
            cost_ns += self._setup_ns + (0 if traced else extra_ns if usual else wall_ns // 2)
        flags = [FAILED] if failed else []
        return Capture(sighting, space, wall_ns, usual_ns, flags, self._stop_remotes(), cost_ns)

    def _stop_remotes(self) -> dict[str, bytes]:
        spaces = {}
        while self._remotes:
            task, profile = self._remotes.popitem()
            try:
                spaces[task] = profile.stop()
            except Exception as error:
                self.outbox.fault(f"Profiling {task}", error)
        return spaces

    def _record_values(self) -> None:
        is_due = isinstance(self.schedule, Budget) and log.is_due(self.calls - 1)
        try:
            if records := self._values.end_step(self._step, self._is_wanted or is_due):
                self.outbox.send(records)
                _unfinished.add(self)
        except Exception as error:
            self.outbox.fault("Reading tensor values", error)

    def _hand_over(self, capture: Capture | None) -> None:
        now_ns = time.perf_counter_ns()
        if capture is not None:
            self._held_since_ns = self._held_since_ns if self._held else now_ns
            self._held.append(capture)
            _unfinished.add(self)
        may_hold = (
            self._in_background
            and not isinstance(self.schedule, Budget)
            and self.schedule.wants(self._step + self._length, self._length, self.calls)
            and now_ns - self._held_since_ns < _MAX_HELD_NS
            and sum(held.profile.size for held in self._held if held.profile) < _MAX_HELD_BYTES
        )
        if not may_hold:
            self._process_held()

    def _process_held(self) -> None:
        held, self._held = deque(self._held), []

        def process() -> None:
            while held:
                capture = held.popleft()
                step_ns, graphs_ns = self._processor.process(capture)
                if capture.profile is None:
                    self.schedule.charge(0, graphs_ns + capture.cost_ns)
                else:
                    self.schedule.charge(step_ns + capture.cost_ns, graphs_ns)

        if not self._in_background:
            process()
        elif held:
            self._worker.submit(process)

    def _release(self) -> None:
        if self._profile is not None:
            profile, self._profile = self._profile, None
            with contextlib.suppress(Exception):  # Someone else has stopped it already.
                profile.discard()
        if self._remotes:
            self._stop_remotes()
        self._collector.close()
