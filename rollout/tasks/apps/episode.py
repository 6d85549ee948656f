"""The copies of one episode."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from rollout.core.errors import Cause, EpisodeFailure, FailureKind
from rollout.tasks.apps.app import App, AppCopy


class TaskApps:
    """Puts a copy in place of each `App` among a task's attributes."""

    def __init__(self, task: Any) -> None:
        self._task, self._is_closed = task, False
        self._copies: list[AppCopy] = []
        members = inspect.getmembers_static(task, lambda each: isinstance(each, App))
        self.declared: dict[str, App] = dict(members)

    def start(self) -> None:
        for name, app in self.declared.items():
            self._copies.append(copy := app.start())
            setattr(self._task, name, copy)
            if self._is_closed:  # another thread has given the episode up meanwhile
                self.close()

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Fails a step in which a copy has stopped, whatever the step would have given.

        Only this agent used the copy, so a repeat of its actions has to show whose fault it was.
        """
        try:
            yield
        except Exception:
            self._check()
            raise
        self._check()

    def close(self) -> None:
        self._is_closed = True
        while self._copies:
            self._copies.pop().close()

    def _check(self) -> None:
        for copy in self._copies.copy():
            if fault := copy.fault():
                raise EpisodeFailure(FailureKind.SITE, fault, Cause.UNKNOWN)
