"""The life of a group, from its submission until the trainer has taken it.

A group *waits* until `max_in_flight` leaves room, *runs* until its transport reports how it
ended, and is then *finished* until the trainer *takes* it. Until then it can be *cancelled*: by
its caller, because it is stale, or because it is skipped.
"""

import contextlib
import itertools
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError

from rollout.config.validation import StrictModel
from rollout.config.values import Count, Version
from rollout.core.types import Group
from rollout.pool.future import GroupFuture

#: After a search for blocked callers, the next is put off this long for each waiting group.
_SEARCH_PAUSE_S = 2e-5


class GroupRules(StrictModel):
    """The arguments of `Pool` that say what becomes of groups."""

    max_in_flight: Count = sys.maxsize
    max_staleness: Version | None = None
    replace_failed: bool = False
    skip_uniform: bool = False


class Groups:
    """Holds the groups of one pool by their names. Any thread may call it.

    It calls `on_change` when `start_due` or `take_withdrawn` may have something new to return.
    """

    def __init__(self, rules: GroupRules, on_change: Callable[[], None]) -> None:
        self.rules, self._on_change = rules, on_change
        self.stale = self.skipped = self._version = 0
        self._lock = threading.RLock()
        self._waiting: OrderedDict[str, GroupFuture] = OrderedDict()
        self._running: dict[str, GroupFuture] = {}
        self._finished: OrderedDict[str, GroupFuture] = OrderedDict()
        self._claimed: list[str] = []
        self._withdrawn: list[str] = []
        self._next_search = 0.0
        #: The groups whose callbacks are running. One of those may yet take its group.
        self._calling_back: dict[str, threading.Thread] = {}
        self._news: Future[None] | None = None
        self._error: BaseException | None = None

    def add(self, name: str, version: int = 0, is_evaluation: bool = False) -> GroupFuture:
        future = GroupFuture(name, version, self._claim)
        # Claimed from the start, so that `take` never gives it to a trainer.
        future.is_evaluation = future.is_claimed = is_evaluation
        future.add_own_callback(lambda _: self._on_done(future))
        with self._lock:
            if self._error:
                raise self._error
            self._waiting[name] = future
            if is_evaluation:
                self._claimed.append(name)
            self._drop_if_stale(future)
        self._on_change()
        return future

    def start_due(self) -> list[str]:
        """Marks as running the groups that may start now, and returns their names."""
        with self._lock:
            room = max(0, self.rules.max_in_flight - len(self._running) - len(self._finished))
            due = dict.fromkeys(name for name in self._claimed if name in self._waiting)
            self._claimed.clear()
            others = (name for name in self._waiting if name not in due)
            started = [*due, *itertools.islice(others, max(0, room - len(due)))]
            started = started or self._with_blocked_callers()
            self._running.update((name, self._waiting.pop(name)) for name in started)
            return started

    def take_withdrawn(self) -> list[str]:
        """Returns the groups that were cancelled before they finished, each of them once."""
        with self._lock:
            withdrawn, self._withdrawn = self._withdrawn, []
            return withdrawn

    def unfinished(self) -> list[str]:
        with self._lock:
            return [*self._waiting, *self._running]

    def has_unfinished(self) -> bool:
        with self._lock:
            return bool(self._waiting or self._running)

    def is_unfinished(self, name: str) -> bool:
        with self._lock:
            return name in self._waiting or name in self._running

    def finish(self, name: str, outcome: Group | BaseException | str) -> None:
        """Ends a group with its episodes, with an error, or with the reason for cancelling it."""
        with self._lock, contextlib.suppress(InvalidStateError):  # it was cancelled this instant
            future = self._waiting.pop(name, None) or self._running.pop(name, None)
            if future is None:
                return
            if isinstance(outcome, str):
                future.drop(outcome)
            elif isinstance(outcome, BaseException):
                future.set_exception(outcome)
            elif self.rules.skip_uniform and not (future.is_evaluation or any(outcome.advantages)):
                self.skipped += 1
                future.drop("the group was skipped by skip_uniform, since it has no advantages")
            else:
                future.set_result(outcome)
            if not (future.is_claimed or future.cancelled()):
                self._finished[name] = future

    def advance(self, version: int) -> None:
        """Cancels the groups that the pool's new policy version makes stale."""
        with self._lock:
            self._version = version
            for future in self._held() if self.rules.max_staleness is not None else ():
                self._drop_if_stale(future)

    def take(self) -> "GroupFuture | Future[None] | None":
        """Returns a finished group, or what to wait on before asking again, or None at the end."""
        with self._lock:
            for name in self._finished:
                if self._calling_back.get(name) in (None, threading.current_thread()):
                    return self._finished.pop(name)
            if self._error and not self._finished:
                raise self._error
            unfinished = itertools.chain(self._waiting.values(), self._running.values())
            if not self._finished and all(future.is_claimed for future in unfinished):
                return None
            if self._news is None:
                self._news = Future()
                self._news.set_running_or_notify_cancel()  # so that no one waiter can cancel it
            return self._news

    def cancel(self, futures: list[GroupFuture] | None = None) -> None:
        """Drops the given groups, or all. The transport hears of them together."""
        with self._lock:
            futures = self._held() if futures is None else futures
            for future in futures:
                self._remove(future.name)
        for future in futures:
            future.cancel()

    def fail(self, error: BaseException) -> None:
        """Ends every unfinished group with the error, and refuses new groups with it."""
        with self._lock:
            self._error = error
            for name in self.unfinished():
                self.finish(name, error)
            self._announce()

    def wait_for_callbacks(self) -> None:
        with self._lock:
            threads = set(self._calling_back.values()) - {threading.current_thread()}
        for thread in threads:
            thread.join()

    def _claim(self, future: GroupFuture) -> None:
        with self._lock:
            future.is_claimed = True
            self._finished.pop(future.name, None)
            if future.name in self._waiting:
                self._claimed.append(future.name)
            self._announce()
        self._on_change()

    def _with_blocked_callers(self) -> list[str]:
        """A caller that is blocked in `concurrent.futures.wait` cannot take the finished groups,
        so those do not hold back the ones that it waits for."""
        room = self.rules.max_in_flight - len(self._running)
        if room <= 0 or time.monotonic() < self._next_search:
            return []
        blocked = (name for name, each in self._waiting.items() if each.has_blocked_caller())
        found = list(itertools.islice(blocked, room))
        if len(found) < room:
            self._next_search = time.monotonic() + _SEARCH_PAUSE_S * len(self._waiting)
        return found

    def _on_done(self, future: GroupFuture) -> None:
        with self._lock:
            if future.cancelled():
                future.set_running_or_notify_cancel()  # which wakes `concurrent.futures.wait`
                self._remove(future.name)
            if future.callbacks:
                thread = threading.Thread(None, self._call_back, "rollout-callback", [future])
                self._calling_back[future.name] = thread
                thread.start()
            self._announce()
        if future.cancelled():
            self._on_change()

    def _call_back(self, future: GroupFuture) -> None:
        try:
            future.run_callbacks(future.callbacks)
        finally:
            with self._lock:
                future.callbacks.clear()
                del self._calling_back[future.name]
                self._announce()

    def _held(self) -> list[GroupFuture]:
        return [*self._waiting.values(), *self._running.values(), *self._finished.values()]

    def _drop_if_stale(self, future: GroupFuture) -> None:
        most = self.rules.max_staleness
        if most is not None and not future.is_evaluation and self._version - future.version > most:
            self.stale += 1
            self._remove(future.name)
            future.drop(
                f"the group of version {future.version} fell more than max_staleness={most} "
                f"behind version {self._version}"
            )

    def _remove(self, name: str) -> None:
        if self._waiting.pop(name, None) or self._running.pop(name, None):
            self._withdrawn.append(name)
        self._finished.pop(name, None)
        self._announce()

    def _announce(self) -> None:
        news, self._news = self._news, None
        if news:
            news.set_result(None)
