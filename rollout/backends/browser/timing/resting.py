"""Keeps pages from drawing while their episode waits for its agent."""

import contextlib
import time
from collections.abc import Iterable, Iterator

from rollout.backends.browser.chromium.tab import Tab

#: A page rests once it has waited for this long, so that a quick agent pays nothing for it.
_AFTER_S = 0.1
#: An animation, a frame or a document may begin while the page rests.
_AGAIN_S = 2.0


class Resting:
    """Tells `js/page/resting.js` when a wait begins and ends. It waits for no answer."""

    def __init__(self) -> None:
        self._due = 0.0
        self._resting: set[Tab] = set()

    def rest_if_due(self, tabs: Iterable[Tab]) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _AGAIN_S
            self._resting = set(tabs)
            self._tell("rest")

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        self._tell("resume")
        self._resting.clear()
        try:
            yield
        finally:
            self._due = time.monotonic() + _AFTER_S

    def _tell(self, function: str) -> None:
        for tab in self._resting:
            for frame in list(tab.contexts):
                tab.ask_page(function, frame=frame)
