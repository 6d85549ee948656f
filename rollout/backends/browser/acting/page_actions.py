"""What a desktop's actions and a phone's have in common."""

import contextlib
from collections.abc import Collection
from typing import Any

from rollout.actions.sets import Actions, Chat
from rollout.backends.browser.acting.elements import Elements
from rollout.backends.browser.acting.keyboard import Keyboard
from rollout.backends.browser.acting.keys import Key
from rollout.backends.browser.acting.navigation import Navigation
from rollout.backends.browser.acting.pointer import Point
from rollout.backends.browser.acting.shortcuts import Shortcuts
from rollout.backends.browser.chromium.devtools import Json, ProtocolError
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.timing.clock import VirtualClock
from rollout.backends.browser.window.prompts import Question
from rollout.backends.browser.window.window import Window
from rollout.core.errors import ActionError

_SECONDS_A_KEY = 0.01
_LONGEST_VIRTUAL_WAIT_S = 366 * 24 * 3600


class PageActions(Actions):
    has_shortcuts = True

    def __init__(
        self,
        chat: Chat,
        context: TabbedContext,
        task: Any,
        clock: VirtualClock | None,
        subsets: Collection[str],
    ) -> None:
        super().__init__(chat)
        config = context.slot.config
        self._context, self._task, self._clock = context, task, clock
        self.window = window = Window(context, task)
        self._navigation = Navigation(context, lambda: self.deadline)
        shortcuts = Shortcuts(context, window, self._navigation, subsets)
        self._keys = Keyboard(context, window, shortcuts if self.has_shortcuts else None)
        self._elements = Elements(context, self._keys, config.retry_with_force, self._note_target)
        #: The page may have scrolled, and should be painted.
        self.needs_paint = False
        #: The keys that this step has put down.
        self.new_keys: list[Key] = []

    @property
    def _keyboard(self) -> Keyboard:
        self.needs_paint = True
        return self._keys

    @property
    def _go(self) -> Navigation:
        self.needs_paint = True
        self.window.leave()
        return self._navigation

    @property
    def scale(self) -> float:
        """Pixels of the screenshot to one of the page's."""
        return self.window.scale * self._context.tab.magnification

    def wait(self, seconds: float) -> None:
        if self._clock is None:
            self.check_time_left(seconds)
            self._context.devtools.pause(seconds)
        elif seconds > _LONGEST_VIRTUAL_WAIT_S:
            raise ActionError("A wait may last a year at most.")
        elif not self._clock.advance(round(1000 * seconds), self.deadline):
            raise ActionError("The page had too much to do in that time. Wait in shorter steps.")

    def break_off(self) -> None:
        # The calls that would have released them are lost, and the agent would not know.
        devtools, dialogs = self._context.devtools, self._context.slot.dialogs
        while self.new_keys:
            with contextlib.suppress(ProtocolError), devtools.until(lambda: dialogs.open):
                self._keys.up(self.new_keys.pop())

    def _type(self, text: str) -> None:
        self.check_time_left(_SECONDS_A_KEY * len(text))
        # One by one, since a page may take any time over each.
        for character in text.replace("\r\n", "\n"):
            self.check_time_left(0)
            self._keyboard.type(character)

    def _question(self) -> Question:
        if not isinstance(panel := self.window.panel, Question):
            raise ActionError("No dialog is open.")
        self.needs_paint = True
        return panel

    def _note_target(self, found: Json) -> None:
        self.needs_paint |= found.get("mayHaveScrolled", False)
        if box := found.get("box"):
            box = [*self._on_screen(box), *box[2:]]
            self.target_box = [self.scale * each for each in box]
            self.targets[-1]["scrolled"] = bool(found.get("mayHaveScrolled"))

    def _on_screen(self, point: Point) -> Point:
        """A phone may show only a part of the viewport, and input is relative to that part."""
        (tab := self._context.tab).measure()
        return point[0] - tab.view_offset[0], point[1] - tab.view_offset[1]

    @property
    def _screen(self) -> tuple[int, int]:
        width, height = self.window.size
        return round(width * self.window.scale), round(height * self.window.scale)

    def _point(self, x: float, y: float) -> Point:
        self._context.tab.measure()
        width, height = self._screen
        if not (0 <= x < width and 0 <= y < height):
            raise ActionError(f"({x:g}, {y:g}) is off the screen, which is {width} by {height}.")
        self.target_box = [x, y, 0, 0]
        return x / self.scale, y / self.scale
