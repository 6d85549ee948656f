"""Answers a page's request for files, with those that the task offers and no others."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from rollout.backends.browser.chromium.devtools import Json, ProtocolError
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.window.panel import MARGIN, ROW, Cell, Panel, Rows, TextField
from rollout.core.errors import ActionError


def offered_files(task: Any) -> list[Path]:
    return [Path(each) for each in getattr(task, "upload_files", ())]


def files_named(files: Sequence[Path], names: Sequence[str]) -> list[Path]:
    known = {key: path for path in files for key in (path.name, str(path))}
    for name in names:
        if name not in known:
            choices = ", ".join(repr(path.name) for path in files) or "no files"
            raise ActionError(f"{name!r:.200} cannot be uploaded. The task offers {choices}.")
    return [known[name] for name in names]


def give_files(tab: Tab, request: Json, paths: Sequence[Path]) -> None:
    """`request` is the event with which the page asked."""
    if len(paths) > 1 and request["mode"] == "selectSingle":
        raise ActionError("The page takes only one file here.")
    files = [str(path.resolve(strict=True)) for path in paths]
    try:
        tab.call(
            "DOM.setFileInputFiles", {"files": files, "backendNodeId": request["backendNodeId"]}
        )
    except (ProtocolError, KeyError):  # only an <input> has a node
        raise ActionError("The page's request for files cannot be answered.") from None


class FileChooser(Panel):
    has_focus = True

    def __init__(self, tab: Tab, request: Json, files: Sequence[Path]) -> None:
        self._tab, self._request, self._files = tab, request, files
        self._takes_several = request["mode"] == "selectMultiple"
        self._rows, self._name = Rows([path.name for path in files]), TextField()
        self._marked: list[int] = []
        self.size = 440, ROW + self._rows.height + ROW + 2 * MARGIN

    def note(self) -> str:
        names = ", ".join(repr(name) for name in self._rows.texts)
        clicking = "Click files and then Open" if self._takes_several else "Click a file"
        return f"A file chooser is open, with {names:.1000}. {clicking}, or type a name and Enter."

    def cells(self) -> Iterator[Cell]:
        width, foot = self.size[0], self.size[1] - MARGIN - ROW
        yield Cell((0, 0, width, ROW), "Open a file")
        yield from self._rows.cells(ROW, width, self._press, self._marked)
        yield self._name.cell((MARGIN, foot, 240, ROW))
        yield Cell((width - 176, foot, 76, ROW), "Cancel", "button", self.cancel)
        yield Cell((width - 88, foot, 76, ROW), "Open", "button", self._open)

    def take_text(self, text: str) -> bool:
        return self._name.type(text)

    def take_key(self, chord: str) -> bool:
        if chord == "Enter":
            self._open()
        elif chord != "Control+l":  # which asks a desktop's chooser for its field
            return (
                self._rows.take_key(chord) or self._name.take_key(chord) or super().take_key(chord)
            )
        return True

    def scroll(self, pixels: float) -> None:
        self._rows.scroll(pixels)

    def _press(self, index: int) -> None:
        self._marked, self._name = sorted({*self._marked} ^ {index}), TextField()
        if not self._takes_several:
            self._open()

    def _open(self) -> None:
        if typed := self._name.text.strip(" '\""):
            self._name = TextField(typed)  # selected, so that a wrong name is typed over
            # A model does not know our folders, and makes one up.
            paths = files_named(self._files, [PureWindowsPath(typed).name])
        elif chosen := self._marked or [x for x in [self._rows.highlighted] if x is not None]:
            paths = [self._files[index] for index in chosen]
        else:
            raise ActionError("No file is chosen. Click one, or type its name.")
        self.close()
        give_files(self._tab, self._request, paths)
