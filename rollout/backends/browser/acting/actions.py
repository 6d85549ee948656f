"""BrowserGym's 33 actions, a triple click, and the answers to a dialog."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Literal

from rollout.actions.sets import Number, action
from rollout.backends.browser.acting.keys import combination, key_named
from rollout.backends.browser.acting.page_actions import PageActions
from rollout.backends.browser.acting.pointer import Point, Pointer
from rollout.backends.browser.window.files import files_named, give_files, offered_files
from rollout.core.errors import ActionError

Button = Literal["left", "middle", "right"]
Modifiers = list[Literal["Alt", "Control", "ControlOrMeta", "Meta", "Shift"]]
_CHOOSER_S = 5.0


class BrowserActions(PageActions):
    @cached_property
    def _pointer(self) -> Pointer:
        return Pointer(self._context, self._keys, self.wait)

    @property
    def _mouse(self) -> Pointer:
        self.needs_paint = True
        return self._pointer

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
        self._mouse.move(point := self._elements.point(bid))
        self.window.hovering = point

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
        self._mouse.move(self._elements.point(from_bid))
        with self._mouse.pressed():
            self._mouse.move(self._elements.point(to_bid, is_blind=True))

    @action("bid", "upload_file('4', 'receipt.pdf')")
    def upload_file(self, bid: str, file: str | list[str]) -> None:
        """Click an element that asks for files, and choose among those that the task offers."""
        self._upload(file, lambda: self.click(bid))

    @action("bid coord", "scroll(0, 300)")
    def scroll(self, delta_x: Number, delta_y: Number) -> None:
        """Turn the mouse wheel where the mouse is. Positive is right and down, in pixels."""
        self.window.hovering = None
        if not self.window.take_wheel(self._pointer.at, delta_y / self.window.scale):
            self._mouse.wheel(delta_x / self.scale, delta_y / self.scale)

    @action("coord", "scroll_at(200, 150, 0, 300)")
    def scroll_at(self, x: Number, y: Number, dx: Number, dy: Number) -> None:
        """Turn the mouse wheel at a point."""
        self.mouse_move(x, y)
        self.scroll(dx, dy)

    @action("coord", "mouse_move(200, 150)")
    def mouse_move(self, x: Number, y: Number) -> None:
        """Move the mouse to a point of the screenshot."""
        if self.window.covers(point := self._point(x, y)):
            self._pointer.at = point
        else:
            self._mouse.move(point)
            self.window.hovering = point

    @action("coord", "mouse_down(200, 150)")
    def mouse_down(self, x: Number, y: Number, button: Button = "left") -> None:
        """Press a mouse button at a point, and hold it."""
        if not self._is_windows(point := self._point(x, y)):
            self._mouse.move(point)
            self._mouse.down(button)

    @action("coord", "mouse_up(200, 150)")
    def mouse_up(self, x: Number, y: Number, button: Button = "left") -> None:
        """Release a mouse button at a point."""
        point = self._point(x, y)
        if self._pointer.is_pressed or not self.window.covers(point):
            self._mouse.move(point)
            self._mouse.up(button)

    @action("coord", "mouse_click(200, 150)")
    def mouse_click(self, x: Number, y: Number, button: Button = "left") -> None:
        """Click at a point."""
        self._click(x, y, button, count=1)

    @action("coord", "mouse_dblclick(200, 150)")
    def mouse_dblclick(self, x: Number, y: Number, button: Button = "left") -> None:
        """Double-click at a point."""
        self._click(x, y, button, count=2)

    @action("coord", "mouse_triple_click(200, 150)", listed=False)
    def mouse_triple_click(self, x: Number, y: Number) -> None:
        """Click three times at a point, which selects a line or a field's text."""
        self._click(x, y, "left", count=3)

    @action("coord", "mouse_drag_and_drop(20, 30, 200, 150)")
    def mouse_drag_and_drop(
        self, from_x: Number, from_y: Number, to_x: Number, to_y: Number
    ) -> None:
        """Drag from one point to another."""
        start, end = self._point(from_x, from_y), self._point(to_x, to_y)
        if not self._is_windows(start):
            self._mouse.move(start)
            with self._mouse.pressed():
                self._mouse.move(end)

    @action("coord", "mouse_upload_file(200, 150, 'receipt.pdf')")
    def mouse_upload_file(self, x: Number, y: Number, file: str | list[str]) -> None:
        """Click a point that asks for files, and choose among those that the task offers."""
        self.window.leave()
        self._upload(file, lambda: self.mouse_click(x, y))

    @action("coord", "keyboard_down('Shift')")
    def keyboard_down(self, key: str) -> None:
        """Press a key and hold it."""
        self.new_keys.append(key_named(key))
        self._keyboard.down(self.new_keys[-1])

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
        self._type(text)

    @action("coord", "keyboard_insert_text('Paris')")
    def keyboard_insert_text(self, text: str) -> None:
        """Insert text at once, with no key events."""
        self._keyboard.insert(text)

    @action("nav", "goto('https://example.com')")
    def goto(self, url: str) -> None:
        """Open an address in this tab."""
        self._go.goto(url)

    @action("nav", "go_back()")
    def go_back(self) -> None:
        """Go to the previous page."""
        self._go.back()

    @action("nav", "go_forward()")
    def go_forward(self) -> None:
        """Go to the next page."""
        self._go.forward()

    @action("tab", "new_tab()")
    def new_tab(self) -> None:
        """Open an empty tab and switch to it."""
        self._go.new_tab()

    @action("tab", "tab_close()")
    def tab_close(self) -> None:
        """Close this tab."""
        self._go.close_tab()

    @action("tab", "tab_focus(0)")
    def tab_focus(self, index: int) -> None:
        """Switch to a tab. The first is 0."""
        self._go.focus_tab(index)

    @action("dialog", "accept_dialog()")
    def accept_dialog(self, text: str = "") -> None:
        """Press OK in the dialog that is open. A text is the answer to a prompt."""
        self._question().accept(text)

    @action("dialog", "dismiss_dialog()")
    def dismiss_dialog(self) -> None:
        """Press Cancel in the dialog that is open."""
        self._question().cancel()

    def _click(self, x: float, y: float, button: str, count: int) -> None:
        if not self._is_windows(point := self._point(x, y)):
            self._mouse.click(point, button, count)

    def _is_windows(self, point: Point) -> bool:
        """Gives a press to the panel that lies at the point, if one does."""
        if is_taken := self.window.take_click(point):
            self._mouse.at = point
        return is_taken

    def _upload(self, names: str | Sequence[str], click: Callable[[], None]) -> None:
        paths = files_named(offered_files(self._task), [names] if isinstance(names, str) else names)
        tab = self._context.tab
        click()
        deadline = min(max(self.deadline, time.monotonic() + 0.5), time.monotonic() + _CHOOSER_S)
        tab.devtools.wait_until(lambda: tab.file_request, deadline)
        if not (request := tab.take_file_request()):
            raise ActionError("The click did not ask for files.")
        give_files(tab, request, paths)
