"""The panels that take the keyboard from the page: a question, the address bar and the find bar."""

from collections.abc import Callable, Iterator

from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.window.drawing import lines_of
from rollout.backends.browser.window.panel import MARGIN, Cell, Panel, TextField

_LINE, _FIELD = 20, 28


class Question(Panel):
    """A message with OK and Cancel. With a `default`, it has a field for the answer."""

    is_modal = has_focus = True

    def __init__(
        self, message: str, default: str | None, answer: Callable[[bool, str], object]
    ) -> None:
        self._message, self._answer = message, answer
        self._field = None if default is None else TextField(default)
        self._lines = lines_of(message, 440 - MARGIN, most=10)
        self._is_on_cancel = False
        rows = 2 if self._field else 1
        self.size = 440, _LINE * len(self._lines) + rows * (_FIELD + MARGIN) + 2 * MARGIN

    def note(self) -> str:
        typing = (
            f"Its field holds {self._field.text!r:.200}. Type the answer. " if self._field else ""
        )
        return (
            f"A dialog is open, and the page waits for it: {self._message:.500}\n"
            f"{typing}Click OK or press Enter to accept it, and Cancel or Escape to dismiss it."
        )

    def cells(self) -> Iterator[Cell]:
        width, foot = self.size[0], self.size[1] - MARGIN - _FIELD
        for index, line in enumerate(self._lines):
            box = (MARGIN / 2, MARGIN + _LINE * index, width - MARGIN, _LINE)
            yield Cell(box, line, is_centred=False)
        if self._field:
            yield self._field.cell((MARGIN, foot - MARGIN - _FIELD, width - 2 * MARGIN, _FIELD))
        for x, name, press in ((176, "Cancel", self.cancel), (88, "OK", self.accept)):
            is_focused = self._is_on_cancel == (name == "Cancel")
            yield Cell(
                (width - x, foot, 76, _FIELD), name, "chosen" if is_focused else "button", press
            )

    def take_text(self, text: str) -> bool:
        return self._field.type(text) if self._field else False

    def take_key(self, chord: str) -> bool:
        if chord in ("Enter", "Space"):
            self.cancel() if self._is_on_cancel else self.accept()
        elif chord in ("Tab", "Shift+Tab"):
            self._is_on_cancel = not self._is_on_cancel
        elif not (self._field and self._field.take_key(chord)):
            return super().take_key(chord)
        return True

    def accept(self, text: str = "") -> None:
        self.close()
        self._answer(True, text or (self._field.text if self._field else ""))

    def cancel(self) -> None:
        self.close()
        self._answer(False, "")


class _Bar(Panel):
    has_focus = True

    def __init__(self, text: str) -> None:
        self._field = TextField(text)

    def take_text(self, text: str) -> bool:
        return self._field.type(text)

    def take_key(self, chord: str) -> bool:
        return self._field.take_key(chord) or super().take_key(chord)


class AddressBar(_Bar):
    size = 800, _FIELD + MARGIN

    def __init__(self, url: str, visit: Callable[[str], object]) -> None:
        super().__init__("" if url == "about:blank" else url)
        self._visit = visit

    def note(self) -> str:
        return f"The address bar has the focus, and holds {self._field.text!r:.500}."

    def cells(self) -> Iterator[Cell]:
        yield self._field.cell((MARGIN / 2, MARGIN / 2, self.size[0] - MARGIN, _FIELD))

    def take_key(self, chord: str) -> bool:
        if chord != "Enter":
            return super().take_key(chord)
        self.close()
        self._visit(self._field.text)
        return True


class FindBar(_Bar):
    size = 360, _FIELD + MARGIN
    anchor = 10**6, 0, 0, 0  # the right corner

    def __init__(self, tab: Tab) -> None:
        super().__init__("")
        self._tab = tab
        self._sought, self._index = "", 0
        #: The frame of each match, in order.
        self._matches: list[str] = []

    def note(self) -> str:
        found = f" Match {self._count()} is selected." if self._matches else " It has no match."
        return f"The find bar holds {self._field.text!r:.200}.{found if self._sought else ''}"

    def cells(self) -> Iterator[Cell]:
        top = MARGIN / 2
        yield self._field.cell((top, top, 190, _FIELD))
        yield Cell((200, top, 60, _FIELD), self._count())
        yield Cell((264, top, 26, _FIELD), "<", "button", lambda: self.move(-1))
        yield Cell((296, top, 26, _FIELD), ">", "button", lambda: self.move(1))
        yield Cell((328, top, 26, _FIELD), "x", "button", self.close)

    def take_key(self, chord: str) -> bool:
        if chord in ("Enter", "F3", "Control+g"):
            self.move(1)
        elif chord in ("Shift+Enter", "Shift+F3", "Control+Shift+g"):
            self.move(-1)
        else:
            return super().take_key(chord.replace("Control+f", "Control+a"))
        return True

    def search(self) -> None:
        """Goes to the first match, if the text has changed. Typing leaves that to its end."""
        if self._sought != self._field.text:
            self._sought, self._index = self._field.text, 0
            counts = self._tab.ask_readers("countMatches", self._sought)
            self._matches = [frame for frame, count in counts.items() for _ in range(count)]
            self._select()

    def move(self, step: int) -> None:
        self.search()
        self._index = (self._index + step) % max(1, len(self._matches))
        self._select()

    def close(self) -> None:
        self.search()
        super().close()

    def _select(self) -> None:
        if self._matches:
            frame = self._matches[self._index]
            within = self._index - self._matches.index(frame)
            reply = self._tab.ask("selectMatch", self._sought, within, frame=frame)
            self._tab.answer_unless_leaving(reply)

    def _count(self) -> str:
        return f"{self._index + bool(self._matches)}/{len(self._matches)}"
