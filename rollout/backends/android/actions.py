"""What an agent can do on a device. There is no shell action, and its text is always quoted."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Annotated

from pydantic import Field

from rollout.actions.gestures import LONG_PRESS_MS, SCROLL_MS, scroll_end
from rollout.actions.sets import Actions, Chat, Number, action
from rollout.backends.android.device import Device
from rollout.backends.android.keyboard import Keyboard, is_exactly, seems_to_hold
from rollout.backends.android.shell import CommandError
from rollout.backends.android.uitree import View
from rollout.core.errors import ActionError, suggest

# No power or system keys: an agent that could stop the device could void its own episode.
_KEYS = {
    "Enter": "ENTER",
    "Backspace": "DEL",
    "Delete": "FORWARD_DEL",
    "Tab": "TAB",
    "Escape": "ESCAPE",
    "Space": "SPACE",
    "ArrowUp": "DPAD_UP",
    "ArrowDown": "DPAD_DOWN",
    "ArrowLeft": "DPAD_LEFT",
    "ArrowRight": "DPAD_RIGHT",
    "PageUp": "PAGE_UP",
    "PageDown": "PAGE_DOWN",
    "Home": "MOVE_HOME",
    "End": "MOVE_END",
    "Menu": "MENU",
    "Search": "SEARCH",
    "AppSwitch": "APP_SWITCH",
    "VolumeUp": "VOLUME_UP",
    "VolumeDown": "VOLUME_DOWN",
}


class AndroidActions(Actions):
    def __init__(
        self, chat: Chat, device: Device, activity_of: Callable[[str], str | None]
    ) -> None:
        super().__init__(chat)
        self._activity_of = activity_of
        self._device, self._keyboard = device, Keyboard(device, device.tree, self.check_time_left)
        #: The views of the last observation, by bid, and the size of the screen as it is turned.
        self.views: dict[str, View] = {}
        self.size = device.screen_size()
        #: What the last call should have left in the focused field, and how to tell.
        self.expected: tuple[str, Callable[[str, str], bool]] | None = None

    @action("bid", "click('12')")
    def click(self, bid: str) -> None:
        """Tap an element."""
        self._device.tap(*self._view(bid).center)

    @action("bid", "long_press('12')")
    def long_press(self, bid: str) -> None:
        """Touch an element and hold."""
        center = self._view(bid).center
        self._device.swipe(center, center, LONG_PRESS_MS)

    @action("bid", "fill('7', 'Paris')")
    def fill(self, bid: str, value: str) -> None:
        """Replace the text of a field."""
        field = self._view(bid)
        if field.role != "textbox":
            raise ActionError(f"Element {bid} is not a text field.")
        with _as_action_error():
            self._keyboard.fill(field, value)
        self.expected = value, is_exactly

    @action("coord", "tap(540, 1200)")
    def tap(self, x: Number, y: Number) -> None:
        """Tap a point of the screenshot."""
        self._device.tap(*self._point(x, y))

    @action("coord", "swipe(540, 1800, 540, 600)")
    def swipe(
        self,
        from_x: Number,
        from_y: Number,
        to_x: Number,
        to_y: Number,
        duration_ms: Annotated[Number, Field(ge=1)] = 300,
    ) -> None:
        """Move a finger from one point to another."""
        self.check_time_left(duration_ms / 1000)
        end = self._point(to_x, to_y)
        self._device.swipe(self._point(from_x, from_y), end, duration_ms)

    @action("bid coord", "scroll(0, 600)")
    def scroll(self, delta_x: Number, delta_y: Number) -> None:
        """Scroll from the middle of the screen. Positive is right and down, in pixels."""
        self.scroll_at(self.size[0] / 2, self.size[1] / 2, delta_x, delta_y)

    @action("coord", "scroll_at(540, 1500, 0, 600)")
    def scroll_at(self, x: Number, y: Number, dx: Number, dy: Number) -> None:
        """Scroll at a point, at most as far as the screen's edge."""
        if dx or dy:  # a swipe of no length would be a tap
            end = scroll_end(x, y, dx, dy, self.size)
            self._device.swipe(self._point(x, y), end, SCROLL_MS)

    @action("coord", "keyboard_type('Paris')")
    def keyboard_type(self, text: str) -> None:
        """Type into the focused field."""
        with _as_action_error():
            self._keyboard.type(text)
        if text.isprintable() and self._device.tree.has_server:  # Enter may leave the field
            self.expected = text, seems_to_hold

    @action("bid coord", "keyboard_press('Enter')")
    def keyboard_press(self, key: str) -> None:
        """Press a key, such as Enter, Backspace, Tab or ArrowDown."""
        if len(key) == 1:
            self.keyboard_type(key)
        elif key in _KEYS:
            self._device.press_keys(f"KEYCODE_{_KEYS[key]}")
        else:
            raise ActionError(f"Unknown key {key!r:.80}. {suggest(key[:80], _KEYS)}")

    @action("nav", "go_back()")
    def go_back(self) -> None:
        """Press the Back button."""
        self._device.press_keys("KEYCODE_BACK")

    @action("nav", "go_home()")
    def go_home(self) -> None:
        """Press the Home button."""
        self._device.press_keys("KEYCODE_HOME")

    @action("nav", "open_app('com.android.settings')")
    def open_app(self, package: str) -> None:
        """Open an app by its package name."""
        try:
            self._device.start_activity(self._activity_of(package) or self._launcher_of(package))
        except CommandError as error:
            raise ActionError(error.message) from None

    def _launcher_of(self, package: str) -> str:
        if re.fullmatch(r"[A-Za-z][\w ]{0,80}", package, re.ASCII):
            package = self._device.package_named(package) or package.replace(" ", "")
        if not re.fullmatch(r"[A-Za-z][\w.]{0,200}", package, re.ASCII):
            raise ActionError(f"{package!r:.80} is not a package name, as com.android.settings is.")
        if not (activity := self._device.launcher_activity(package)):
            raise ActionError(f"No app {package!r} can be opened.")
        return activity

    def _view(self, bid: str) -> View:
        if bid not in self.views:
            raise ActionError(f'Could not find element with bid "{bid:.80}".')
        left, top, right, bottom = self.views[bid].bounds
        self.target_box = [left, top, right - left, bottom - top]
        return self.views[bid]

    def _point(self, x: float, y: float) -> tuple[float, float]:
        width, height = self.size
        if not (0 <= x < width and 0 <= y < height):
            raise ActionError(f"({x:g}, {y:g}) is off the screen, which is {width} by {height}.")
        self.target_box = [x, y, 0, 0]
        return x, y


@contextlib.contextmanager
def _as_action_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ActionError(str(error)) from None
