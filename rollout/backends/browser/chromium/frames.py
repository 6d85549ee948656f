"""Says how often the active tab gets a frame that nobody has asked for.

Input, screenshots, Playwright's scripts and our settling get their frames at any pace.
"""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

from rollout.backends.browser.chromium.executable import is_headless_shell
from rollout.backends.browser.chromium.tab import Tab
from rollout.config.schema import BrowserConfig
from rollout.core.errors import ConfigError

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


def choose_control(config: BrowserConfig, options: Mapping[str, Any]) -> FrameControl:
    """Returns the control for a Chromium that starts with these options of Playwright's."""
    is_shell = options["headless"] and is_headless_shell(
        options.get("executable_path"), options.get("channel")
    )
    is_able = is_shell and sys.platform != "darwin"
    if config.frames == "on_demand" and not is_able:
        raise ConfigError(
            "browser.frames=on_demand needs Chromium's headless shell, and does not work on macOS. "
            "Set browser.frames=auto, or name that shell in browser.executable."
        )
    is_filmed = config.record_video_dir or config.record_trace_dir
    is_filmed = is_filmed or "record_video_dir" in config.pw_context_kwargs
    if config.frames == "continuous" or (config.frames == "auto" and (is_filmed or not is_able)):
        return FrameControl.NONE
    return FrameControl.PAGE if config.is_shared else FrameControl.RELAY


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
