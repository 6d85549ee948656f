"""The actions of an emulated phone. They are Android's, so one agent plays on both."""

import contextlib
from typing import Annotated, Any

from pydantic import Field

from rollout.actions.gestures import LONG_PRESS_MS, SCROLL_MS, scroll_end
from rollout.actions.sets import Number, action
from rollout.backends.browser.acting.keys import combination
from rollout.backends.browser.acting.page_actions import PageActions
from rollout.backends.browser.acting.pointer import Point
from rollout.backends.browser.acting.touch import Finger
from rollout.core.errors import ActionError

#: For the moves of a swipe, beyond its duration.
_SWIPE_MARGIN_S = 1.0


class PhoneActions(PageActions):
    """A task's method such as `on_tap` or `on_home` takes the place of what the action would do."""

    has_shortcuts = False

    @property
    def _finger(self) -> Finger:
        return Finger(self._context, self.wait)

    @action("bid", "click('12')")
    def click(self, bid: str) -> None:
        """Tap an element."""
        self._elements.press(bid, lambda point: self._tap(self._on_screen(point)))

    @action("bid", "long_press('12')")
    def long_press(self, bid: str) -> None:
        """Touch an element and hold."""
        point = self._on_screen(self._elements.point(bid))
        self._swipe(point, point, LONG_PRESS_MS)

    @action("bid", "fill('7', 'Paris')")
    def fill(self, bid: str, value: str) -> None:
        """Replace the text of a field."""
        self._elements.fill(bid, value)

    @action("bid", "select_option('5', 'blue')")
    def select_option(self, bid: str, options: str | list[str]) -> None:
        """Choose one or more options of a list, by label or value."""
        self._elements.choose(bid, [options] if isinstance(options, str) else options)

    @action("coord", "tap(200, 400)")
    def tap(self, x: Number, y: Number) -> None:
        """Tap a point of the screenshot."""
        if not self.window.take_click(point := self._point(x, y)):
            self._tap(point)

    @action("coord", "swipe(200, 600, 200, 200)")
    def swipe(
        self,
        from_x: Number,
        from_y: Number,
        to_x: Number,
        to_y: Number,
        duration_ms: Annotated[Number, Field(ge=1)] | None = None,
    ) -> None:
        """Move a finger from one point to another."""
        end, start = self._point(to_x, to_y), self._point(from_x, from_y)
        if not self.window.take_wheel(start, (from_y - to_y) / self.window.scale):
            self._swipe(start, end, duration_ms or SCROLL_MS)

    @action("bid coord", "scroll(0, 300)")
    def scroll(self, delta_x: Number, delta_y: Number) -> None:
        """Scroll from the middle of the screen. Positive is right and down, in pixels."""
        width, height = self._screen
        self.scroll_at(width / 2, height / 2, delta_x, delta_y)

    @action("coord", "scroll_at(200, 500, 0, 300)")
    def scroll_at(self, x: Number, y: Number, dx: Number, dy: Number) -> None:
        """Scroll at a point, at most as far as the screen's edge."""
        end = scroll_end(x, y, dx, dy, self._screen)
        if end != (x, y):  # a swipe of no length would be a long press
            self.swipe(x, y, *end)

    @action("coord", "keyboard_type('Paris')")
    def keyboard_type(self, text: str) -> None:
        """Type into the focused field."""
        if not self._task_takes("on_type", text):
            self._type(text)

    @action("bid coord", "keyboard_press('Enter')")
    def keyboard_press(self, key: str) -> None:
        """Press a key, such as Enter, Backspace, Tab or ArrowDown."""
        if key == "AppSwitch":
            self._needs_task("on_app_switch", "This phone has no list of recent apps.")
        elif not (key == "Enter" and self._task_takes("on_enter")):
            self._keyboard.press(combination(key))

    @action("nav", "go_back()")
    def go_back(self) -> None:
        """Press the Back button."""
        if (panel := self.window.panel) and not self._context.slot.dialogs.open:
            panel.cancel()
        elif not self._task_takes("on_back"):
            history = self._context.tab.call("Page.getNavigationHistory")
            earlier = history["entries"][: history["currentIndex"]]
            if earlier and earlier[-1]["url"] != "about:blank":
                self._go.back()
            elif len(self._context.tabs) > 1:  # as a phone's browser does
                self._go.close_tab()

    @action("nav", "go_home()")
    def go_home(self) -> None:
        """Press the Home button."""
        self._needs_task("on_home", "This task has no home screen.")

    @action("nav", "open_app('Settings')")
    def open_app(self, package: str) -> None:
        """Open an app by its name."""
        self._needs_task("on_open_app", "This task has no other apps.", package)

    @action("dialog", "accept_dialog()")
    def accept_dialog(self, text: str = "") -> None:
        """Press OK in the dialog that is open. A text is the answer to a prompt."""
        self._question().accept(text)

    @action("dialog", "dismiss_dialog()")
    def dismiss_dialog(self) -> None:
        """Press Cancel in the dialog that is open."""
        self._question().cancel()

    def _tap(self, point: Point) -> None:
        self.needs_paint = True
        if not self._task_takes("on_tap", *point):
            self._finger.tap(point)

    def _swipe(self, start: Point, end: Point, ms: float) -> None:
        self.check_time_left(ms / 1000 + _SWIPE_MARGIN_S)
        self.needs_paint = True
        if self._task_takes("on_swipe", tuple(start), tuple(end), ms):
            return
        if tuple(start) == tuple(end):
            self._finger.press(start, ms / 1000)
        else:
            self._finger.swipe(start, end, ms / 1000)

    def _needs_task(self, hook: str, otherwise: str, *arguments: Any) -> None:
        if not self._task_takes(hook, *arguments):
            raise ActionError(otherwise)

    def _task_takes(self, hook: str, *arguments: Any) -> bool:
        if not (method := getattr(self._task, hook, None)):
            return False
        self.window.leave()
        self.needs_paint = True
        with self._clock.thawed() if self._clock else contextlib.nullcontext():
            method(self._context.page, *arguments)
        return True
