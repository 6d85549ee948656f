"""Keeps the panel that is open, and gives it the input that a person's would get."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.window.drawing import draw_panel
from rollout.backends.browser.window.files import FileChooser, offered_files
from rollout.backends.browser.window.panel import Box, Panel, Placement
from rollout.backends.browser.window.pickers import ColourPicker, DatePicker
from rollout.backends.browser.window.popups import Choices, Tooltip, find_popup, find_tooltip
from rollout.backends.browser.window.prompts import FindBar, Question
from rollout.backends.screenshot import Screenshot
from rollout.core.errors import ActionError

Point = Sequence[float]


class Window:
    """One episode's browser around its pages. It takes points in the page's pixels."""

    def __init__(self, context: TabbedContext, task: Any) -> None:
        self._context, self._task = context, task
        #: Pixels of the screenshot to one of the screen's.
        self.scale = 1.0
        #: Where the pointer has come to rest, if nothing was done after its move.
        self.hovering: Point | None = None
        #: What has happened in this step that no panel shows.
        self.events: list[str] = []
        self._panel: Panel | None = None
        self._tooltip: Tooltip | None = None
        #: The document for which the panel has opened, or the page's dialog that it shows.
        self._opened_for: object = None

    @property
    def size(self) -> tuple[int, int]:
        """The screen's, unscaled."""
        size = self._context.page.viewport_size
        return (size["width"], size["height"]) if size else self._context.tab.view_size

    @property
    def panel(self) -> Panel | None:
        dialogs = self._context.slot.dialogs
        if (dialog := dialogs.open) and dialog is not self._opened_for:
            self._panel = Question(dialog.message, dialog.default, dialogs.answer)
            self._opened_for = dialog
        if self._panel and (self._panel.is_closed or self._opened_for != (dialog or self._shown())):
            self._panel = None
        return self._panel

    @property
    def drawn(self) -> Panel | None:
        """What is drawn over the page."""
        return self.panel or self._tooltip

    def open(self, panel: Panel) -> None:
        self.leave()
        self._panel, self._opened_for = panel, self._shown()

    def leave(self, keeps_popup: bool = False) -> None:
        """Closes the panel, since input goes to the page. Raises if it has to be answered."""
        if (panel := self.panel) and panel.is_modal:
            raise ActionError(f"{panel.note()} Until then, nothing else can be done.")
        if panel and (panel.has_focus or not keeps_popup):
            panel.cancel()

    def refresh(self) -> None:
        """Opens what the input so far has called for."""
        tab, panel, self._tooltip = self._context.tab, self.panel, None
        if tab.navigating or (panel and panel.is_modal):
            return
        if isinstance(panel, FindBar):
            panel.search()
        is_picker = isinstance(panel, DatePicker | ColourPicker)
        if is_picker and not any(tab.ask_readers("isPicking").values()):
            self._panel = panel = None  # its field has gone
        if "context menu" in tab.traces:
            tab.traces.discard("context menu")
            if any(tab.ask_readers("takeContextMenu").values()):
                self.events.append("This browser has no menu for the right button. Use its keys.")
        if request := tab.take_file_request():
            self._offer_files(tab, request)
        elif "popup" in tab.traces and not (panel and panel.has_focus):
            found = find_popup(tab, panel)
            if found or isinstance(panel, Choices):
                self._panel, self._opened_for = found, self._shown()
        if self.hovering:
            self._tooltip = find_tooltip(tab, [tab.magnification * each for each in self.hovering])

    def covers(self, point: Point) -> bool:
        """Returns whether the pointer is kept from the page there."""
        panel = self.panel
        return bool(panel and (panel.is_modal or self._is_on(panel, (0, 0, *panel.size), point)))

    def take_click(self, point: Point) -> bool:
        """Returns False if the click is the page's. A panel then closes."""
        if not ((panel := self.panel) and self._is_on(panel, (0, 0, *panel.size), point)):
            self.leave()
            return False
        pressed = (x.press for x in panel.cells() if x.press and self._is_on(panel, x.box, point))
        if press := next(pressed, None):
            press()
        return True

    def take_wheel(self, point: Point, pixels: float) -> bool:
        if (panel := self.panel) and not panel.is_modal and self.covers(point):
            panel.scroll(pixels)
            return True
        if not isinstance(panel, FindBar):
            self.leave()
        return False

    def take_key(self, chord: str, text: str) -> bool:
        """Returns whether a panel has a use for the key, which types `text`."""
        if not (panel := self.panel):
            return False
        if (text and panel.take_text(text)) or (chord and panel.take_key(chord)):
            return True
        if not panel.has_focus and not (text and isinstance(panel, Choices)):
            panel.cancel()
        return False

    def painted(self, screenshot: Screenshot) -> Screenshot:
        """Returns the screenshot with the panel on it, at the screen's size."""
        if not (panel := self.drawn) and self._context.tab.zoom == 1:
            return screenshot
        image = Image.fromarray(screenshot.pixels())
        if self._context.tab.zoom != 1:  # a page's pixels are whole, so it may be off by one
            image = image.resize(
                (round(self.size[0] * self.scale), round(self.size[1] * self.scale))
            )
        if panel and panel.is_modal:
            image = image.point(lambda level: level * 3 // 4)
        if panel:
            draw_panel(image, panel, self.scale)
        return screenshot.replaced_by(image)

    def _shown(self) -> tuple[Tab, int]:
        return self._context.tab, self._context.tab.loads

    def _is_on(self, panel: Panel, box: Box, point: Point) -> bool:
        zoom = self._context.tab.magnification
        return Placement.of(panel, self.size).holds(box, [zoom * each for each in point])

    def _offer_files(self, tab: Tab, request: dict[str, Any]) -> None:
        if self._context.has_listener("filechooser"):
            return
        if files := offered_files(self._task):
            self.open(FileChooser(tab, request, files))
        else:
            self.events.append(
                "A file chooser opened, but the task offers no files. It has closed."
            )
