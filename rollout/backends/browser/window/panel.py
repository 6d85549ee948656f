"""A piece of the browser's own interface, as cells that can be drawn and pressed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

#: x, y, width and height, in pixels of a screen that is neither scaled nor zoomed.
Box = tuple[float, float, float, float]
#: The text of a swatch is its colour.
Look = Literal["plain", "faint", "chosen", "button", "field", "selected field", "swatch"]
MARGIN, ROW = 12, 32
_MOST_ROWS = 10
_LONGEST_TEXT = 8000


@dataclass(frozen=True)
class Cell:
    #: From the panel's top left corner.
    box: Box
    text: str
    look: Look = "plain"
    press: Callable[[], object] | None = None
    is_centred: bool = True


class Panel(ABC):
    """It lies over the page, and gets the input that is meant for it before the page does."""

    #: The page gets no input until it has closed.
    is_modal = False
    #: It has the keyboard's focus, so that no key reaches the page.
    has_focus = False
    #: What it hangs from. Without that, it is at the top of the screen.
    anchor: Box | None = None
    is_closed = False
    size: tuple[float, float]

    @abstractmethod
    def cells(self) -> Iterator[Cell]: ...

    @abstractmethod
    def note(self) -> str:
        """Returns what the agent is told of it."""

    def take_key(self, chord: str) -> bool:
        """Returns whether it has a use for a key that types nothing, such as "Control+a"."""
        if chord == "Escape":
            self.cancel()
        return chord == "Escape"

    def take_text(self, text: str) -> bool:
        return False

    def scroll(self, pixels: float) -> None:  # noqa: B027
        """Takes a turn of the wheel."""

    def close(self) -> None:
        self.is_closed = True

    def cancel(self) -> None:
        self.close()


class TextField:
    """A line of text with its caret at the end. It begins selected, so typing replaces it."""

    def __init__(self, text: str = "") -> None:
        self.text, self._is_selected = text, True

    def cell(self, box: Box) -> Cell:
        look: Look = "selected field" if self._is_selected else "field"
        return Cell(box, self.text, look, partial(self.take_key, "Control+a"), is_centred=False)

    def type(self, text: str) -> bool:
        kept = "" if self._is_selected else self.text
        self.text, self._is_selected = (kept + text)[:_LONGEST_TEXT], False
        return True

    def take_key(self, chord: str) -> bool:
        if chord not in ("Control+a", "End", "ArrowRight", "Backspace", "Delete"):
            return False
        if self._is_selected and chord in ("Backspace", "Delete"):
            self.text = ""
        elif chord == "Backspace":
            self.text = self.text[:-1]
        self._is_selected = chord == "Control+a"
        return True


class Rows:
    """A list that scrolls, in which the arrow keys move a highlight."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts, self._first = texts, 0
        self.highlighted: int | None = None
        self.height = ROW * min(len(texts), _MOST_ROWS)

    def cells(
        self, top: float, width: float, press: Callable[[int], object], marked: Sequence[int] = ()
    ) -> Iterator[Cell]:
        for row, index in enumerate(range(len(self.texts))[self._first :][:_MOST_ROWS]):
            look: Look = "chosen" if index == self.highlighted or index in marked else "plain"
            box = (0, top + ROW * row, width, ROW)
            yield Cell(box, self.texts[index], look, partial(press, index), is_centred=False)

    def take_key(self, chord: str) -> bool:
        if not (step := {"ArrowDown": 1, "ArrowUp": -1}.get(chord)):
            return False
        at = min(step, 0) if self.highlighted is None else self.highlighted + step
        self.highlighted = at = at % len(self.texts)
        self._first = min(at, max(self._first, at - _MOST_ROWS + 1))
        return True

    def scroll(self, pixels: float) -> None:
        self._first = max(0, min(self._first + round(pixels / ROW), len(self.texts) - _MOST_ROWS))

    def rest(self) -> str:
        """Returns a sentence on the rows that are out of view, if any are."""
        hidden = len(self.texts) - _MOST_ROWS
        return f" Scroll it to see {hidden} more." if hidden > 0 else ""


@dataclass(frozen=True)
class Placement:
    """Where a panel is on the screen. One that is larger than the screen is shrunk."""

    x: float
    y: float
    shrink: float

    @classmethod
    def of(cls, panel: Panel, screen: Sequence[float]) -> "Placement":
        shrink = min(1, screen[0] / panel.size[0], screen[1] / panel.size[1])
        width, height = (shrink * side for side in panel.size)
        x, top, _, anchor_height = panel.anchor or ((screen[0] - width) / 2, 0, 0, 0)
        y = top + anchor_height
        if y + height > screen[1] and top >= height:
            y = top - height
        return cls(max(0, min(x, screen[0] - width)), max(0, min(y, screen[1] - height)), shrink)

    def on_screen(self, box: Box) -> Box:
        x, y, width, height = (self.shrink * each for each in box)
        return self.x + x, self.y + y, width, height

    def holds(self, box: Box, point: Sequence[float]) -> bool:
        x, y, width, height = self.on_screen(box)
        return x <= point[0] < x + width and y <= point[1] < y + height
