"""Keeps a `confirm` or a `prompt` open for the agent, with `browser.dialogs=agent`."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rollout.backends.browser.chromium.devtools import Json
from rollout.backends.browser.chromium.tab import Tab

_MOST_IN_A_ROW = 50


@dataclass(frozen=True, eq=False)
class OpenDialog:
    tab: Tab
    message: str
    #: What a prompt's field begins with. A confirm has no field.
    default: str | None


class Answer(NamedTuple):
    #: The event with which the dialog opened.
    dialog: Json
    is_accepted: bool
    text: str


class Dialogs:
    """An open dialog stops its page, and so any call on it. It is therefore dismissed at once if it
    opens while a task's code runs or the page is read. Events come on the connection's thread."""

    def __init__(self, accepts: bool) -> None:
        """`accepts` says how a question is answered that is not the agent's."""
        self._accepts = accepts
        #: Whether a tab's dialogs are ours to answer, and not Playwright's or the task's.
        self.is_ours: Callable[[Tab], bool] = lambda tab: False
        #: The latest dialogs that have closed, whoever answered them.
        self.answers: deque[Answer] = deque(maxlen=100)
        self._open: OpenDialog | None = None
        self._is_holding, self._lock = False, threading.Lock()

    @property
    def open(self) -> OpenDialog | None:
        dialog = self._open
        return dialog if dialog and not dialog.tab.closed else None

    def hold(self, is_holding: bool) -> None:
        """Says whether a dialog that opens from now on may stay. An open one stays in any case."""
        with self._lock:
            self._is_holding = is_holding

    @contextlib.contextmanager
    def dismissing(self) -> Iterator[None]:
        """For a call of Playwright's that has no time limit, which a dialog would stop for ever."""
        with self._lock:
            was_holding, self._is_holding = self._is_holding, False
        self.answer(False)
        try:
            yield
        finally:
            self.hold(was_holding)

    def answer(self, is_accepted: bool, text: str = "") -> None:
        dialog, self._open = self.open, None
        if dialog:
            _answer(dialog.tab, is_accepted, text)

    def on_event(self, tab: Tab, method: str, params: Json) -> None:
        if method == "Page.javascriptDialogClosed":
            self.answers.append(Answer(tab.last_dialog, params["result"], params["userInput"]))
            if (dialog := self._open) and dialog.tab is tab:
                self._open = None
            return
        if len(tab.dialogs) % _MOST_IN_A_ROW == 0:
            # It asks until it gets another answer, and would stop its page for ever.
            tab.post("Runtime.terminateExecution")
        asks = params["type"] in ("confirm", "prompt")
        if self.is_ours(tab):
            with self._lock:
                if asks and self._is_holding and not self.open:
                    default = params["defaultPrompt"] if params["type"] == "prompt" else None
                    self._open = OpenDialog(tab, params["message"], default)
                else:
                    _answer(tab, is_accepted=not asks)
        elif tab.page is None and params["url"] == "about:blank":
            # Playwright has not learned of this pop-up, and cannot while the dialog stops it.
            _answer(tab, self._accepts or not asks, params.get("defaultPrompt", ""))


def _answer(tab: Tab, is_accepted: bool, text: str = "") -> None:
    tab.post("Page.handleJavaScriptDialog", {"accept": is_accepted, "promptText": text})
