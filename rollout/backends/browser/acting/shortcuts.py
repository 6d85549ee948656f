"""The keys that belong to the browser's window, as in Chrome on Linux."""

from collections.abc import Callable, Collection
from functools import partial

from rollout.backends.browser.acting.navigation import Navigation
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.window.prompts import AddressBar, FindBar, Question
from rollout.backends.browser.window.window import Window
from rollout.core.errors import ActionError

_ZOOMS = (0.25, 1 / 3, 0.5, 2 / 3, 0.75, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5)
#: A page is not told of these, and so cannot keep them for itself.
_RESERVED = """Control+t Control+n Control+w Control+F4 Control+Shift+t Control+Tab
    Control+Shift+Tab Control+PageDown Control+PageUp""".split()
_MISSING = {
    "printing": "Control+p",
    "a way to save or open files": "Control+s Control+o",
    "developer tools": "F12 Control+Shift+i Control+Shift+j Control+Shift+c",
    "bookmarks or pages of its own": "Control+d Control+h Control+j Control+Shift+Delete Alt+Home",
    "other windows": "Control+Shift+n Control+Shift+w Alt+F4 Alt+Tab F11",
}


class Shortcuts:
    """`subsets` are those of the actions that the agent is offered, which no key may get past."""

    def __init__(
        self, context: TabbedContext, window: Window, go: Navigation, subsets: Collection[str]
    ) -> None:
        self._context, self._window, self._go, self._subsets = context, window, go, subsets
        table: list[tuple[str, str, Callable[[], object]]] = [
            (
                "nav",
                "F5 Control+F5 Shift+F5 Control+r Control+Shift+r BrowserRefresh",
                self._reload,
            ),
            ("nav", "Alt+ArrowLeft BrowserBack", go.back),
            ("nav", "Alt+ArrowRight BrowserForward", go.forward),
            ("nav", "Control+l Alt+d F6 Control+k Control+e", self._focus_address),
            ("tab", "Control+t Control+n", self._new_tab),
            ("tab", "Control+w Control+F4", go.close_tab),
            ("tab", "Control+Shift+t", go.reopen_tab),
            ("tab", "Control+Tab Control+PageDown", partial(self._next_tab, 1)),
            ("tab", "Control+Shift+Tab Control+PageUp", partial(self._next_tab, -1)),
            *(("tab", f"Control+{n}", partial(self._tab_number, n)) for n in range(1, 9)),
            ("tab", "Control+9", partial(go.focus_tab, -1)),
            ("", "Control+f F3 Control+g", lambda: window.open(FindBar(context.tab))),
            ("", "Control++ Control+= Control+Shift++", partial(self._zoom, 1)),
            ("", "Control+- Control+Shift+_", partial(self._zoom, -1)),
            ("", "Control+0", partial(self._zoom, 0)),
            *(("", chords, partial(_refuse, what)) for what, chords in _MISSING.items()),
        ]
        self._table = {x: (subset, run) for subset, chords, run in table for x in chords.split()}

    def __contains__(self, chord: str) -> bool:
        return chord in self._table

    def is_reserved(self, chord: str) -> bool:
        return chord in _RESERVED

    def run(self, chord: str) -> None:
        subset, run = self._table[chord]
        if subset and subset not in self._subsets:
            raise ActionError(f"{chord} is not offered in this task.")
        self._window.leave()
        run()

    def _reload(self) -> None:
        if self._context.tab.method == "GET":
            return self._go.reload()
        if not {"coord", "dialog"} & {*self._subsets}:  # no action could answer the question
            raise ActionError("This page came from a form, and cannot be reloaded.")
        message = "This page came from a form. To reload it, the form has to be sent again."
        self._window.open(
            Question(message, None, lambda yes, _: self._go.reload() if yes else None)
        )

    def _focus_address(self) -> None:
        self._window.open(AddressBar(self._context.page.url, self._go.visit_typed))

    def _new_tab(self) -> None:
        self._go.new_tab()
        if "nav" in self._subsets:
            self._focus_address()

    def _next_tab(self, step: int) -> None:
        tabs = self._context.tabs
        self._go.focus_tab((tabs.index(self._context.tab) + step) % len(tabs))

    def _tab_number(self, number: int) -> None:
        if number > (count := len(self._context.tabs)):
            raise ActionError(f"There is no tab {number}. The last is {count}.")
        self._go.focus_tab(number - 1)

    def _zoom(self, step: int) -> None:
        tab, (width, height) = self._context.tab, self._window.size
        index = _ZOOMS.index(tab.zoom) + step if step else _ZOOMS.index(1)
        if 0 <= index < len(_ZOOMS) and _ZOOMS[index] != tab.zoom:
            self._context.slot.leftovers.spoil("a page was zoomed")
            tab.zoom = zoom = _ZOOMS[index]
            tab.scale_screen(round(width / zoom), round(height / zoom), self._window.scale * zoom)


def _refuse(what: str) -> None:
    raise ActionError(f"That key does nothing here, since this browser lacks {what}.")
