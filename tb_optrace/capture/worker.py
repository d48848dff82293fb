"""A background thread that can be waited for, and that never keeps a process alive."""

import threading
import time
from collections import deque
from collections.abc import Callable

_HEAD_START_SECONDS = 0.001


class Worker:
    """Runs jobs in order. Jobs handle their own errors. The thread ends when none is left."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs.append(job)
            if len(self._jobs) > 1:
                return
        try:
            threading.Thread(target=self._run, name=self._name, daemon=True).start()
        except RuntimeError:
            self._run()  # Python starts no thread while it exits.

    def wait(self, seconds: float | None = None) -> bool:
        """Whether all jobs were done in time."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._jobs, seconds)

    def _run(self) -> None:
        # Whoever started us waits for the interpreter lock, which a job would keep for 5 ms.
        time.sleep(_HEAD_START_SECONDS)
        while True:
            try:
                self._jobs[0]()
            finally:
                with self._changed:
                    self._jobs.popleft()
                    self._changed.notify_all()
                    is_done = not self._jobs
            if is_done:
                return
