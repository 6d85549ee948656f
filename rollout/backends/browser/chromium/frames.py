"""Says how often the active tab gets a frame that nobody has asked for.

Input, screenshots, Playwright's scripts and our settling get their frames at any pace.
"""

import contextlib
from collections.abc import Iterator
from enum import Enum, auto

from rollout.backends.browser.chromium.tab import Tab

#: A page rests once it has waited for this long, so that a quick agent pays nothing for it.
_REST_AFTER_MS = 100


class FrameControl(Enum):
    """What keeps a Chromium's pages from drawing while they wait."""

    NONE = auto()
    #: Chromium makes no frame until the relay asks for one.
    RELAY = auto()
    #: The page script holds animations still. This is for a Chromium that episodes share, where
    #: with the relay's frames one page's endless script would stop the frames of all.
    PAGE = auto()


class Pace(Enum):
    """The milliseconds between two frames."""

    #: The episode waits for its agent.
    NONE = 0
    #: We wait for a server, or read the page.
    SLOW = 250
    #: A task's code runs, or the agent lets time pass.
    FULL = 16


class FramePace:
    """Keeps one slot's pace, and moves it along with the active tab."""

    def __init__(self) -> None:
        self.control, self._pace = FrameControl.NONE, Pace.NONE
        self._tab: Tab | None = None
        self._sent = Pace.NONE
        #: The episode's task wants frames while it waits, too.
        self.is_continuous = False

    @contextlib.contextmanager
    def at(self, pace: Pace) -> Iterator[None]:
        before, self._pace = self._pace, pace
        self._renew()
        try:
            yield
        finally:
            self._pace = before
            self._renew()

    def follow(self, tab: Tab) -> None:
        if tab is not self._tab:
            self._send(Pace.NONE)
            self._tab = tab
            self._renew()

    def _renew(self) -> None:
        self._send(Pace.FULL if self.is_continuous else self._pace)

    def _send(self, pace: Pace) -> None:
        tab, before = self._tab, self._sent
        if tab is None or pace is before:
            return
        self._sent = pace
        if self.control is FrameControl.RELAY:
            tab.devtools.tell_relay("Rollout.paceFrames", {"everyMs": pace.value}, tab.session)
        elif self.control is FrameControl.PAGE and Pace.NONE in (pace, before):
            call = ("rest", _REST_AFTER_MS) if pace is Pace.NONE else ("resume",)
            for frame in list(tab.contexts):
                tab.ask_page(*call, frame=frame)
