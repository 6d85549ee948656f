"""The finger of one episode, in the page's pixels."""

import time
from collections.abc import Callable

from rollout.backends.browser.acting.pointer import Point, between
from rollout.backends.browser.isolation.context import TabbedContext

_TOUCH_EVENT = "Input.dispatchTouchEvent"
_MOVES = 8
#: A finger that has stood still for this long starts no fling, whose length would depend on the
#: machine's load.
_STILL_S = 0.12
_LONG_PRESS_S = 0.5
#: A disabled control gets no click.
_CLICK_S = 1.0
_POLL_S = 0.02
_HELD = "the agent's finger"


class Finger:
    def __init__(self, context: TabbedContext, pause: Callable[[float], None]) -> None:
        """`pause` lets the page's time pass, on either clock."""
        self._context, self._pause = context, pause

    def tap(self, at: Point) -> None:
        tab, now = self._context.tab, time.time()
        documents = tab.documents
        tab.ask_readers("forgetTouch")
        # Stamped, so that a busy machine cannot make a long press of it.
        tab.post(_TOUCH_EVENT, _event("touchStart", at) | {"timestamp": now})
        tab.send_input(_TOUCH_EVENT, _event("touchEnd") | {"timestamp": now + 0.001})
        # The click comes after the answer to the touch, and settling must not begin before it.
        deadline = time.monotonic() + _CLICK_S
        while not (tab.navigating or tab.closed or tab.documents != documents):
            if time.monotonic() > deadline or any(tab.ask_readers("isTapOver").values()):
                return
            tab.devtools.pause(_POLL_S / 4)

    def press(self, at: Point, seconds: float) -> None:
        """Touches and holds. As a gesture, since single events would end in a click."""
        tab = self._context.tab
        gesture = {"x": at[0], "y": at[1], "duration": round(1000 * seconds)}
        tab.ask_readers("forgetTouch")
        reply = tab.post("Input.synthesizeTapGesture", gesture | {"gestureSourceType": "touch"})
        # A virtual clock may run only once the page has been touched.
        while not (reply.done or any(tab.ask_readers("wasTouched").values())):
            tab.devtools.wait_until(lambda: reply.done, time.monotonic() + _POLL_S)
        self._pause(seconds)
        tab.devtools.wait_until(lambda: reply.done or tab.closed)
        if seconds >= _LONG_PRESS_S:
            tab.ask_readers("askForMenu")

    def swipe(self, start: Point, end: Point, seconds: float) -> None:
        tab, held = self._context.tab, self._context.slot.leftovers.calls.held
        held.add(_HELD)
        tab.post(_TOUCH_EVENT, _event("touchStart", start))
        try:
            for number in range(1, _MOVES + 1):
                at = between(start, end, number / _MOVES)
                tab.send_input(_TOUCH_EVENT, _event("touchMove", at))
                self._pause(seconds / _MOVES)
            # In real time, by which Chromium tells gestures apart.
            tab.devtools.pause(_STILL_S)
        finally:
            tab.send_input(_TOUCH_EVENT, _event("touchEnd"))
            held.discard(_HELD)


def _event(kind: str, at: Point | None = None) -> dict[str, object]:
    return {"type": kind, "touchPoints": [{"x": at[0], "y": at[1]}] if at else []}
