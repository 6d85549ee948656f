"""BrowserGym's 33 actions, and a triple click."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from playwright.sync_api import Page

from rollout.actions.sets import Actions, Chat, Number, action
from rollout.backends.browser.acting import uploads
from rollout.backends.browser.acting.elements import Elements
from rollout.backends.browser.acting.keyboard import Keyboard
from rollout.backends.browser.acting.keys import combination, key_named
from rollout.backends.browser.acting.pointer import Point, Pointer
from rollout.backends.browser.chromium.devtools import Json
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.timing.clock import VirtualClock
from rollout.core.errors import ActionError

Button = Literal["left", "middle", "right"]
Modifiers = list[Literal["Alt", "Control", "ControlOrMeta", "Meta", "Shift"]]
MAX_TABS = 32
_SECONDS_A_KEY = 0.01
_LONGEST_VIRTUAL_WAIT_S = 366 * 24 * 3600


class BrowserActions(Actions):
    def __init__(
        self, chat: Chat, context: TabbedContext, task: Any, clock: VirtualClock | None
    ) -> None:
        super().__init__(chat)
        config = context.slot.config
        self._context, self._task, self._clock = context, task, clock
        self._keys = Keyboard(context)
        self._elements = Elements(context, self._keys, config.retry_with_force, self._note_target)
        self._pointer = Pointer(context, self._keys, self.wait)
        self.scale = 1.0
        #: The page may have scrolled, and should be painted.
        self.needs_paint = False

    @property
    def _mouse(self) -> Pointer:
        self.needs_paint = True
        return self._pointer

    @property
    def _keyboard(self) -> Keyboard:
        self.needs_paint = True
        return self._keys

    @property
    def _page(self) -> Page:
        self.needs_paint = True
        return self._context.page

    def wait(self, seconds: float) -> None:
        if self._clock is None:
            self.check_time_left(seconds)
            self._context.devtools.wait_until(lambda: False, time.monotonic() + seconds)
        elif seconds > _LONGEST_VIRTUAL_WAIT_S:
            raise ActionError("A wait may last a year at most.")
        elif not self._clock.advance(round(1000 * seconds), self.deadline):
            raise ActionError("The page had too much to do in that time. Wait in shorter steps.")

    @action("bid", "click('12')")
    def click(self, bid: str, button: Button = "left", modifiers: Modifiers = []) -> None:  # noqa: B006
        """Click an element."""
        self.needs_paint |= button != "left" or bool(modifiers)
        self._elements.press(bid, partial(self._pointer.click, button=button, keys=modifiers))

    @action("bid", "dblclick('12')")
    def dblclick(self, bid: str, button: Button = "left", modifiers: Modifiers = []) -> None:  # noqa: B006
        """Double-click an element."""
        self._elements.press(
            bid, partial(self._mouse.click, button=button, count=2, keys=modifiers)
        )

    @action("bid", "fill('7', 'Paris')")
    def fill(self, bid: str, value: str, enable_autocomplete_menu: bool = False) -> None:
        """Replace the text of a field. With the menu enabled, the last letter is a key press."""
        if enable_autocomplete_menu and value:
            self._elements.fill(bid, value[:-1])
            self._keyboard.type(value[-1])
        else:
            self._elements.fill(bid, value)

    @action("bid", "select_option('5', 'blue')")
    def select_option(self, bid: str, options: str | list[str]) -> None:
        """Choose one or more options of a list, by label or value."""
        self._elements.choose(bid, [options] if isinstance(options, str) else options)

    @action("bid", "hover('12')")
    def hover(self, bid: str) -> None:
        """Move the mouse over an element."""
        self._mouse.move(self._elements.point(bid))

    @action("bid", "focus('7')")
    def focus(self, bid: str) -> None:
        """Give an element the keyboard's focus."""
        self._elements.focus(bid)

    @action("bid", "clear('7')")
    def clear(self, bid: str) -> None:
        """Empty a field."""
        self._elements.fill(bid, "")

    @action("bid", "press('7', 'Enter')")
    def press(self, bid: str, key_comb: str) -> None:
        """Focus an element and press a key or a combination, such as 'Control+a'."""
        combination(key_comb)  # an unknown key moves no focus
        self._elements.focus(bid)
        self.keyboard_press(key_comb)

    @action("bid", "drag_and_drop('3', '9')")
    def drag_and_drop(self, from_bid: str, to_bid: str) -> None:
        """Drag one element onto another."""
        self._elements.check_exists(to_bid)
        self.hover(from_bid)
        with self._mouse.pressed():
            self._mouse.move(self._elements.point(to_bid, is_blind=True))

    @action("bid", "upload_file('4', 'receipt.pdf')")
    def upload_file(self, bid: str, file: str | list[str]) -> None:
        """Click an element that asks for files, and choose among those that the task offers."""
        self._upload(file, lambda: self.click(bid))

    @action("bid coord", "scroll(0, 300)")
    def scroll(self, delta_x: Number, delta_y: Number) -> None:
        """Turn the mouse wheel where the mouse is. Positive is right and down, in pixels."""
        self._mouse.wheel(delta_x / self.scale, delta_y / self.scale)

    @action("coord", "scroll_at(200, 150, 0, 300)")
    def scroll_at(self, x: Number, y: Number, dx: Number, dy: Number) -> None:
        """Turn the mouse wheel at a point."""
        self.mouse_move(x, y)
        self.scroll(dx, dy)

    @action("coord", "mouse_move(200, 150)")
    def mouse_move(self, x: Number, y: Number) -> None:
        """Move the mouse to a point of the screenshot."""
        self._mouse.move(self._point(x, y))

    @action("coord", "mouse_down(200, 150)")
    def mouse_down(self, x: Number, y: Number, button: Button = "left") -> None:
        """Press a mouse button at a point, and hold it."""
        self.mouse_move(x, y)
        self._mouse.down(button)

    @action("coord", "mouse_up(200, 150)")
    def mouse_up(self, x: Number, y: Number, button: Button = "left") -> None:
        """Release a mouse button at a point."""
        self.mouse_move(x, y)
        self._mouse.up(button)

    @action("coord", "mouse_click(200, 150)")
    def mouse_click(self, x: Number, y: Number, button: Button = "left") -> None:
        """Click at a point."""
        self._mouse.click(self._point(x, y), button)

    @action("coord", "mouse_dblclick(200, 150)")
    def mouse_dblclick(self, x: Number, y: Number, button: Button = "left") -> None:
        """Double-click at a point."""
        self._mouse.click(self._point(x, y), button, count=2)

    @action("coord", "mouse_triple_click(200, 150)", listed=False)
    def mouse_triple_click(self, x: Number, y: Number) -> None:
        """Click three times at a point, which selects a line or a field's text."""
        self._mouse.click(self._point(x, y), count=3)

    @action("coord", "mouse_drag_and_drop(20, 30, 200, 150)")
    def mouse_drag_and_drop(
        self, from_x: Number, from_y: Number, to_x: Number, to_y: Number
    ) -> None:
        """Drag from one point to another."""
        self.mouse_move(from_x, from_y)
        with self._mouse.pressed():
            self.mouse_move(to_x, to_y)

    @action("coord", "mouse_upload_file(200, 150, 'receipt.pdf')")
    def mouse_upload_file(self, x: Number, y: Number, file: str | list[str]) -> None:
        """Click a point that asks for files, and choose among those that the task offers."""
        self._upload(file, lambda: self.mouse_click(x, y))

    @action("coord", "keyboard_down('Shift')")
    def keyboard_down(self, key: str) -> None:
        """Press a key and hold it."""
        self._keyboard.down(key_named(key))

    @action("coord", "keyboard_up('Shift')")
    def keyboard_up(self, key: str) -> None:
        """Release a key."""
        self._keyboard.up(key_named(key))

    @action("coord", "keyboard_press('Enter')")
    def keyboard_press(self, key: str) -> None:
        """Press a key or a combination, such as 'Control+a'."""
        keys = combination(key)
        if not (keys[-1].code == "Escape" and self._mouse.end_drag("dragCancel")):
            self._keyboard.press(keys)

    @action("coord", "keyboard_type('Paris')")
    def keyboard_type(self, text: str) -> None:
        """Type text key by key."""
        self.check_time_left(_SECONDS_A_KEY * len(text))
        for character in text:  # one by one, since a page may take any time over each
            self.check_time_left(0)
            self._keyboard.type(character)

    @action("coord", "keyboard_insert_text('Paris')")
    def keyboard_insert_text(self, text: str) -> None:
        """Insert text at once, with no key events."""
        self._keyboard.insert(text)

    @action("nav", "goto('https://example.com')")
    def goto(self, url: str) -> None:
        """Open an address in this tab."""
        self._context.slot.router.guard.check_goto(url)
        # Through the class, since what is passed to `page.goto` counts as the task's own.
        Page.goto(self._page, url, **self._navigation_options())

    @action("nav", "go_back()")
    def go_back(self) -> None:
        """Go to the previous page."""
        self._page.go_back(**self._navigation_options())

    @action("nav", "go_forward()")
    def go_forward(self) -> None:
        """Go to the next page."""
        self._page.go_forward(**self._navigation_options())

    @action("tab", "new_tab()")
    def new_tab(self) -> None:
        """Open an empty tab and switch to it."""
        if len(self._context.tabs) >= MAX_TABS:
            raise ActionError(f"At most {MAX_TABS} tabs can be open. Close one first.")
        self._context.activate(self._context.playwright.new_page())

    @action("tab", "tab_close()")
    def tab_close(self) -> None:
        """Close this tab."""
        tab = self._context.tab
        self._page.close()
        tab.devtools.wait_until(lambda: tab.closed)
        self._context.sync_tabs(self.deadline)
        self.tab_focus(-1)

    @action("tab", "tab_focus(0)")
    def tab_focus(self, index: int) -> None:
        """Switch to a tab. The first is 0."""
        pages = [tab.page for tab in self._context.tabs if tab.page]
        if not -len(pages) <= index < len(pages):
            raise ActionError(f"There is no tab {index}. The last is {len(pages) - 1}.")
        pages[index].bring_to_front()

    def _note_target(self, found: Json) -> None:
        self.needs_paint |= found.get("mayHaveScrolled", False)
        if box := found.get("box"):
            self.target_box = [self.scale * each for each in box]
            self.targets[-1]["scrolled"] = bool(found.get("mayHaveScrolled"))

    def _point(self, x: float, y: float) -> Point:
        self.target_box = [x, y, 0, 0]
        return x / self.scale, y / self.scale

    def _navigation_options(self) -> dict[str, Any]:
        return {
            "wait_until": "commit",
            "timeout": max(1, 1000 * (self.deadline - time.monotonic())),
        }

    def _upload(self, names: str | Sequence[str], click: Callable[[], None]) -> None:
        paths = uploads.offered(self._task, names)
        uploads.choose(self._page, self._context.devtools, paths, click, self.deadline)
