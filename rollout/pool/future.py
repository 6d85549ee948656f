"""The future of a group."""

import asyncio
import logging
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from typing import Any

from rollout.core.types import Episode, Group

logger = logging.getLogger("rollout")
Callback = Callable[[Future[Group]], object]


class GroupFuture(Future[Group]):
    """The future that `submit` returns. A group that is taken here is left out of `groups()`.

    Its callbacks run in their order on a thread of their own, so they may be slow, and may wait
    for other groups. If the group was cancelled, the `CancelledError` says why.

        group = pool.submit("miniwob.click-test", seed=0, size=4).result()  # or await it
    """

    def __init__(self, name: str, version: int, on_claim: Callable[["GroupFuture"], None]) -> None:
        super().__init__()
        self.name, self.version, self._on_claim = name, version, on_claim
        #: Someone has asked for this very group, so it is not held back and goes to nobody else.
        self.is_claimed = False
        #: It is neither skipped nor stale, whatever the pool's rules.
        self.is_evaluation = False
        #: The user's callbacks that wait for the group to end.
        self.callbacks: list[Callback] = []
        self._dropped_because: str | None = None

    def result(self, timeout: float | None = None) -> Group:
        self._on_claim(self)
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        try:
            error = super().exception(timeout)
            if not self.cancelled():
                return error
        except CancelledError:
            pass
        raise CancelledError(self._dropped_because or "the group was cancelled by its caller")

    def __await__(self) -> Generator[Any, None, Group]:
        self._on_claim(self)
        try:
            return (yield from asyncio.wrap_future(self))
        except asyncio.CancelledError:
            if self._dropped_because is None:
                raise
            raise asyncio.CancelledError(self._dropped_because) from None

    def cancelled(self) -> bool:
        return self._dropped_because is not None or super().cancelled()

    def add_done_callback(self, fn: Callback) -> None:
        with self._condition:
            if not self.done():
                self.callbacks.append(fn)
                return
        self.run_callbacks([fn])

    def add_own_callback(self, callback: Callback) -> None:
        """Adds a callback of the pool's own, which runs on the thread that ends the future."""
        super().add_done_callback(callback)

    def run_callbacks(self, callbacks: list[Callback]) -> None:
        for callback in callbacks:
            try:
                callback(self)
            except Exception:
                logger.exception("a group's callback raised")

    def drop(self, reason: str) -> None:
        """Cancels the group for the given reason, even if it has finished."""
        self._dropped_because = reason
        self.cancel()

    def has_blocked_caller(self) -> bool:
        """Tells whether a caller is blocked on it in `concurrent.futures.wait` or `as_completed`.

        The standard library has no public way to tell, so this reads its list of waiters.
        """
        return any(not waiter.event.is_set() for waiter in self._waiters.copy())

    def finished_episodes(self) -> list[Episode]:
        """Returns the episodes of a finished group, without taking the group."""
        has_group = self.done() and not super().cancelled() and not super().exception()
        return super().result().episodes if has_group else []
