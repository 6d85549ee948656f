"""Moves the virtual clocks of all frames and tabs on together."""

import contextlib
import json
import random
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from rollout.backends.browser.chromium.devtools import ProtocolError
from rollout.backends.browser.chromium.scripts import NAME
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.isolation.context import TabbedContext

_FIRST_DATE_MS = 1_704_067_200_000  # 2024-01-01
_YEAR_S = 365 * 24 * 3600
#: Frames that all have timers take turns, in up to this many rounds.
_ROUNDS = 50
_Frame = tuple[Tab, str]


def start_real_clock(context: TabbedContext, date: datetime | None) -> None:
    """Has the episode's pages start at `date`, or at the present."""
    shift_ms = date and round(1000 * (date.timestamp() - time.time()))
    context.set_clock_script(f"{NAME}.shiftDate({shift_ms})" if date else None)
    if date:
        with contextlib.suppress(ProtocolError):  # for `page.set_content`, which keeps the window
            context.tab.answer(context.tab.ask_page("shiftDate", shift_ms))


class VirtualClock:
    def __init__(
        self, context: TabbedContext, seed: int, date: datetime | None, settle: Callable[[], object]
    ) -> None:
        self._context, self._seed, self._settle = context, seed, settle
        drawn = _FIRST_DATE_MS + 1000 * random.Random(seed).randrange(_YEAR_S)
        self._epoch = round(1000 * date.timestamp()) if date else drawn
        self.ms = 0
        self.slipped = False
        self._publish(thawed=False)
        # A new tab's empty document is there already, and `page.set_content` keeps its window.
        with contextlib.suppress(ProtocolError):
            context.tab.answer(context.tab.ask_page("startClock", self._settings(thawed=False)))

    @contextlib.contextmanager
    def thawed(self) -> Iterator[None]:
        """Lets time run for task code, once that code has been kept waiting for the page."""
        self._publish(thawed=True)
        self._ask_all("thaw")
        yield
        self.ms = max([self.ms, *self._ask_all("freeze").values()])
        self._publish(thawed=False)

    def advance(self, ms: int, deadline: float) -> bool:
        """Moves time on. Returns False if the real `deadline` came first, putting timers off."""
        target, in_time = self.ms + ms, True
        while due := {k: x for k, x in self._ask_all("tick", self.ms).items() if x <= target}:
            if not (in_time := time.monotonic() < deadline):
                break
            turn_end = max(min(due.values()), self.ms + ms // _ROUNDS)
            limit = target if len(due) == 1 else min(target, turn_end)
            reached = [self._run(k, limit, deadline) or x for k, x in due.items() if x <= limit]
            self.ms = max(self.ms, min(reached))
            self._settle()
        self.ms = target
        self.slipped |= not in_time
        self._ask_all("tick", target)
        self._publish(thawed=False)
        return in_time

    def _run(self, frame: _Frame, limit: int, deadline: float) -> int | None:
        """Runs a frame's timers. Returns its time, or None if one has replaced its document."""
        tab, frame_id = frame
        real_ms = 1000 * (deadline - time.monotonic())
        reply = tab.ask_page("runUntil", limit, real_ms, frame=frame_id)
        reached = tab.answer_unless_leaving(reply)
        return None if reached is None else int(reached)

    def _ask_all(self, function: str, *arguments: Any) -> dict[_Frame, int]:
        return {
            (tab, frame): answer
            for tab in self._context.tabs
            if not (tab.navigating or tab.closed)
            for frame, answer in tab.ask_frames(function, *arguments).items()
        }

    def _publish(self, thawed: bool) -> None:
        settings = json.dumps(self._settings(thawed))
        self._context.set_clock_script(f"{NAME}.startClock({settings})")

    def _settings(self, thawed: bool) -> dict[str, Any]:
        return {"epoch": self._epoch, "seed": self._seed, "time": self.ms, "thawed": thawed}
