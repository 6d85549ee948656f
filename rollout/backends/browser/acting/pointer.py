"""The mouse of one episode, in the page's pixels."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence

from rollout.backends.browser.acting.keyboard import Keyboard
from rollout.backends.browser.acting.keys import key_named
from rollout.backends.browser.chromium.devtools import Json
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.core.errors import ActionError

Point = Sequence[float]
_BUTTONS = {"left": 1, "right": 2, "middle": 4}
_MOUSE_EVENT = "Input.dispatchMouseEvent"
#: Libraries begin a drag only once the pointer has come this far.
_FIRST_MOVE = 12
_MOVES = 5
#: Some look for what is under the pointer only every 50 ms.
_PAUSE_S = 0.06
_HOVER_PICTURE_S = _DRAG_START_S = 1.0
_HELD = "the agent's button"


class Pointer:
    def __init__(
        self, context: TabbedContext, keyboard: Keyboard, pause: Callable[[float], None]
    ) -> None:
        self._context, self._keyboard, self._pause = context, keyboard, pause
        self.at: Point = (0, 0)
        #: The buttons that are down, in the order of their presses.
        self._held: list[str] = []
        #: What a native drag carries, while there is one.
        self._dragged: Json | None = None

    @property
    def _tab(self) -> Tab:
        return self._context.tab

    @property
    def is_pressed(self) -> bool:
        return bool(self._held)

    def move(self, to: Point) -> None:
        if self._held and (distance := math.dist(to, self.at)):
            self._glide(between(self.at, to, min(0.5, _FIRST_MOVE / distance)), moves=2)
            self._pause(_PAUSE_S / 3)
            self._glide(to, _MOVES)
            self._pause(_PAUSE_S)
        is_icon = not self._held and self._is_icon_at(to)
        self._glide(to, moves=1)
        if is_icon:
            self._await_hover_picture()

    def click(
        self, at: Point, button: str = "left", count: int = 1, keys: Sequence[str] = ()
    ) -> None:
        if self._held or self._is_icon_at(at):
            self.move(at)
        with self._keyboard.holding([key_named(each) for each in dict.fromkeys(keys)]):
            # Its answer would wait for a frame, whereas the press brings it along at once.
            self.at = at
            self._tab.post(_MOUSE_EVENT, self._event("mouseMoved"))
            for number in range(1, count + 1):
                self._tab.post(_MOUSE_EVENT, self._press(button, number))
                self.up(button, number)

    def down(self, button: str = "left") -> None:
        if self._dragged is None:
            # Else the system would take a native drag over, and follow no event of ours.
            self._tab.post("Input.setInterceptDrags", {"enabled": True})
            self._tab.dragged = None
            self._context.slot.leftovers.calls.held.add(_HELD)
            self._tab.send_input(_MOUSE_EVENT, self._press(button, 1))

    def up(self, button: str = "left", count: int = 1) -> None:
        self._held = [each for each in self._held if each != button]
        if self._dragged is None:
            released = self._event("mouseReleased") | {"button": button, "clickCount": count}
            self._tab.send_input(_MOUSE_EVENT, released)
        else:
            self.end_drag("drop")
        if not self._held and _HELD in (held := self._context.slot.leftovers.calls.held):
            held.discard(_HELD)
            self._tab.post("Input.setInterceptDrags", {"enabled": False})

    def end_drag(self, how: str) -> bool:
        """Ends a native drag with "drop" or "dragCancel". Returns whether there was one."""
        if self._dragged is None:
            return False
        self._drag(how)
        self._dragged = None
        return True

    @contextlib.contextmanager
    def pressed(self) -> Iterator[None]:
        self.down()
        try:
            yield
        except ActionError:
            at = self.at
            self._glide((-1, -1), moves=1)  # released where it was pressed, it would be a click
            self.up()
            self.at = at
            raise
        self.up()

    def wheel(self, across: float, down: float) -> None:
        turn = {"type": "mouseWheel", **self._place(), "deltaX": across, "deltaY": down}
        self._tab.send_input(_MOUSE_EVENT, turn)

    def _glide(self, to: Point, moves: int) -> None:
        start = self.at
        for number in range(1, moves + 1):
            self.at = between(start, to, number / moves) if number < moves else to
            if self._dragged is not None:
                self._drag("dragOver")
                continue
            self._tab.send_input(_MOUSE_EVENT, self._event("mouseMoved"))
            if "left" in self._held:
                self._take_native_drag()

    def _take_native_drag(self) -> None:
        tab = self._tab
        # The news of a drag comes by another way than the answer to the move that began it.
        replies = [tab.ask("takeDragStart", frame=frame) for frame in list(tab.contexts)]
        if any(map(tab.answer_unless_leaving, replies)):
            tab.devtools.wait_until(lambda: tab.dragged, time.monotonic() + _DRAG_START_S)
        self._dragged, tab.dragged = tab.dragged, None
        if self._dragged is not None:
            self._drag("dragEnter")

    def _drag(self, kind: str) -> None:
        event = {"type": kind, **self._place(), "data": self._dragged}
        self._tab.send_input("Input.dispatchDragEvent", event)

    def _press(self, button: str, count: int) -> Json:
        self._held = [*(each for each in self._held if each != button), button]
        return self._event("mousePressed") | {"clickCount": count}

    def _event(self, kind: str) -> Json:
        return {
            "type": kind,
            **self._place(),
            "button": self._held[-1] if self._held else "none",
            "buttons": sum(_BUTTONS[each] for each in self._held),
            "force": 0.5 if self._held else 0,
        }

    def _place(self) -> Json:
        return {"x": self.at[0], "y": self.at[1], "modifiers": self._keyboard.modifiers}

    def _is_icon_at(self, at: Point) -> bool:
        return bool(self._tab.answer_unless_leaving(self._tab.ask("isIconAt", *at)))

    def _await_hover_picture(self) -> None:
        """Waits for an icon's hover picture, without which the icon has no size."""
        tab = self._tab
        tab.ask_readers("isIconAt", 0, 0)  # applies the hover style, which requests the picture
        tab.devtools.wait_until(lambda: not tab.busy, time.monotonic() + _HOVER_PICTURE_S)


def between(start: Point, end: Point, share: float) -> Point:
    return tuple(first + share * (last - first) for first, last in zip(start, end, strict=True))
