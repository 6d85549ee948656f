"""Finds what Chromium would draw for an element outside the page, and makes a panel for it."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any

from rollout.backends.browser.chromium.devtools import Json, ProtocolError
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.window.drawing import lines_of, width_of
from rollout.backends.browser.window.panel import Box, Cell, Panel, Rows
from rollout.backends.browser.window.pickers import ColourPicker, DatePicker, Field

_WIDEST, _LINE = 480, 20
#: A list is as wide as the widest of this many rows.
_MEASURED = 20


class Choices(Panel):
    """The suggestions of a field, or the options of a list that a script has opened."""

    def __init__(self, found: Json, ask: Callable[..., object]) -> None:
        self.options, self._ask = found["options"], ask
        self.has_focus = "isList" in found
        self._rows = Rows([text for _, text in self.options])
        widest = max(map(width_of, self._rows.texts[:_MEASURED])) + 24
        self.size = max(found["box"][2], min(widest, _WIDEST)), self._rows.height

    def note(self) -> str:
        kind = "options" if self.has_focus else "suggestions"
        return f"A list of {kind} is open.{self._rows.rest()}"

    def cells(self) -> Iterator[Cell]:
        return self._rows.cells(0, self.size[0], self._choose)

    def take_key(self, chord: str) -> bool:
        if chord in ("Enter", "Tab") and self._rows.highlighted is not None:
            self._choose(self._rows.highlighted)
            return chord == "Enter"
        return self._rows.take_key(chord) or super().take_key(chord)

    def scroll(self, pixels: float) -> None:
        self._rows.scroll(pixels)

    def close(self) -> None:
        super().close()
        self._ask("endSuggesting")

    def _choose(self, index: int) -> None:
        self.close()
        self._ask("pick", self.options[index][0])


class Tooltip(Panel):
    def __init__(self, text: str, at: Sequence[float]) -> None:
        self._text, self._lines = text, lines_of(text, _WIDEST, most=12)
        self.anchor = at[0], at[1], 0, _LINE
        self.size = max(map(width_of, self._lines)) + 14, _LINE * len(self._lines) + 4

    def note(self) -> str:
        return f"Tooltip: {self._text}"

    def cells(self) -> Iterator[Cell]:
        for index, line in enumerate(self._lines):
            yield Cell((0, 2 + _LINE * index, self.size[0], _LINE), line, is_centred=False)


def find_popup(tab: Tab, current: Panel | None) -> Panel | None:
    """Returns the picker that has just opened, or else the suggestions that are due."""
    tab.traces.discard("popup")
    for frame, found in tab.ask_readers("popup").items():
        ask = partial(_ask, tab, frame)
        if "options" in found:
            tab.traces.add("popup")  # the page may change them at any time
            if not found["options"]:
                continue
            is_same = isinstance(current, Choices) and current.options == found["options"]
            panel = current if current and is_same else Choices(found, ask)
        else:
            field = Field(**found["field"], write=partial(ask, "pick"))
            panel = ColourPicker(field) if field.type == "color" else DatePicker(field, _today(tab))
        panel.anchor = _on_screen(tab, frame, found["box"])
        return panel
    return None


def find_tooltip(tab: Tab, at: Sequence[float]) -> Tooltip | None:
    return next((Tooltip(text, at) for text in tab.ask_readers("tooltip").values()), None)


def _ask(tab: Tab, frame: str, function: str, *arguments: Any) -> None:
    tab.answer_unless_leaving(tab.ask(function, *arguments, frame=frame))


def _today(tab: Tab) -> date:
    """Returns the date by the page's own clock and time zone."""
    try:
        return date(*tab.answer_unless_leaving(tab.ask_page("today")))
    except (TypeError, ValueError):
        return date.today()


def _on_screen(tab: Tab, frame: str, box: Sequence[float]) -> Box | None:
    left = top = 0
    if frame != tab.id:
        try:
            holder = tab.call("DOM.getFrameOwner", {"frameId": frame})["backendNodeId"]
            model = tab.call("DOM.getBoxModel", {"backendNodeId": holder})["model"]
        except ProtocolError:
            return None
        left, top = model["content"][:2]
    x, y, width, height = (
        tab.magnification * each for each in (left + box[0], top + box[1], *box[2:])
    )
    return x, y, width, height
