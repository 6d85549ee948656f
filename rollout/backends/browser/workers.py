"""Runs the jobs that would hold up the thread that reads DevTools."""

import threading
from collections import deque
from collections.abc import Callable


class Workers:
    """Runs jobs in order of arrival, on at most `most` threads. A job must not raise.

    A ThreadPoolExecutor takes no job once Python is exiting, when tasks still tear down.
    """

    def __init__(self, most: int = 32) -> None:
        self._jobs: deque[Callable[[], object]] = deque()
        self._lock, self._spare = threading.Lock(), most

    def submit(self, job: Callable[[], object]) -> None:
        with self._lock:
            self._jobs.append(job)
            if self._spare:
                threading.Thread(target=self._work, name="rollout-requests", daemon=True).start()
                self._spare -= 1

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._spare += 1
                    return
                job = self._jobs.popleft()
            job()
