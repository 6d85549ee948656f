"""Shares a step's time among its waits, and moves the virtual clock on if there is one."""

import contextlib
import math
import time
from collections.abc import Callable
from datetime import datetime

from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.timing.clock import VirtualClock, start_real_clock
from rollout.backends.browser.timing.pending import await_pending
from rollout.backends.browser.timing.settle import settle

_OVERFLOW = "The text was not inserted. A field takes 100 kB and 1,000 lines at most."
#: A page that has nothing to do takes less than this to say so.
_NOTABLE_WAIT_S = 0.05
#: How long Chromium animates the bubble of an invalid field, by a clock of its own.
_BUBBLE_S = {"bubble opens": 1.25, "bubble closes": 0.35}


class Pacer:
    """Does one episode's waiting. A step that ran into its deadline would dodge its reward."""

    def __init__(
        self,
        context: TabbedContext,
        step_s: float,
        seed: int,
        date: datetime | None,
        acting_ends: Callable[[], float],
    ) -> None:
        """`acting_ends` gives the deadline for the step's actions, which is 0 during `setup`."""
        self._context, self._config = context, context.slot.config
        self._step_s, self._acting_ends = step_s, acting_ends
        self.clock: VirtualClock | None = None
        if self._config.clock == "virtual":
            self.clock = VirtualClock(context, seed, date, lambda: self.settle(paint=False))
        else:
            start_real_clock(context, date)

    def settle(self, paint: bool) -> str:
        """Waits for what has been set off. Returns an action error, or an empty text."""
        left_s = self._left_s()
        cap_s = min(self._config.settle_s, self._step_s / 4, left_s / 2)
        error = settle(self._context, cap_s, min(self._step_s / 3, left_s - cap_s), paint)
        if bubbles := (traces := self._context.tab.traces) & _BUBBLE_S.keys():
            traces -= bubbles
            wait_s = min(cap_s, max(_BUBBLE_S[each] for each in bubbles))
            self._context.devtools.pause(wait_s)
        if "overflow" in traces:
            traces.discard("overflow")
            return _OVERFLOW
        return error

    def finish_step(self, paint: bool) -> str:
        if self.clock is None:
            return self.settle(paint)
        # Painted before and after, or scroll and hover events would come at any page time.
        error = self.settle(paint=True)
        deadline = time.monotonic() + min(self._step_s / 6, self._left_s())
        self.clock.advance(self._config.clock_step_ms, deadline)
        return self.settle(paint=True) or error

    def await_pending(self) -> None:
        deadline = time.monotonic() + self._left_s() * 2 / 3
        await_pending(self._context, self.clock, lambda: self.settle(paint=True), deadline)

    def time_running(self, needed: bool) -> contextlib.AbstractContextManager[None]:
        return self.clock.thawed() if self.clock and needed else contextlib.nullcontext()

    def take_longest_wait(self) -> str | None:
        """Names what settling has waited for longest since the last call, if it had to wait."""
        waits = self._context.waits
        notable = [cause for cause, seconds in waits.items() if seconds >= _NOTABLE_WAIT_S]
        longest = max(notable, key=lambda cause: waits[cause], default=None)
        waits.clear()
        return longest

    def _left_s(self) -> float:
        if not (acting_ends := self._acting_ends()):
            return math.inf
        return max(acting_ends + 0.3 * self._step_s - time.monotonic(), self._step_s / 50)
