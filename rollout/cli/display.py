"""Progress and tables: live on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from types import TracebackType

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from rollout.core.errors import ConfigError, EpisodeFailure

_LOG_INTERVAL_S = 10.0


def console() -> Console:
    # No markup or emoji codes: what is printed includes text from pages and tasks.
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, emoji=False, highlight=False, width=width)


def printable(text: object) -> str:
    """One line without control characters, which could drive the terminal."""
    return "".join(each if each.isprintable() else " " for each in str(text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns hold text, the others figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console().print(table)


def figure(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def check(name: str, attempt: Callable[[], str], optional: bool = False) -> bool:
    try:
        mark, detail = "ok", attempt()
    except (ConfigError, EpisodeFailure) as error:
        mark, detail = "--" if optional else "FAIL", str(error)
    print(f"{mark:<5}{name:<19} {printable(detail)}", flush=True)
    return mark == "ok"


class Meter(logging.Handler):
    """Shows progress, with the package's log lines above it."""

    def __init__(self, total: int, done: int, unit: str) -> None:
        super().__init__()
        self._total, self._done_before, self._unit = total, done, unit
        self._console = console()
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=total, completed=done)
        self._started: float | None = None
        self._next_line = time.monotonic() + _LOG_INTERVAL_S
        #: From the first update that reports work under way, to the last.
        self.seconds = 0.0

    def __enter__(self) -> "Meter":
        logging.getLogger("rollout").addHandler(self)
        self._bar.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if self._console.is_terminal:
            self._bar.stop()
        logging.getLogger("rollout").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(printable(record.getMessage()), style="yellow", soft_wrap=True)

    def update(self, done: int, note: str, working: bool = True) -> None:
        now = time.monotonic()
        self._started = self._started or (now if working else None)
        self.seconds = now - (self._started or now)
        if self.seconds and done > self._done_before:
            rate = (done - self._done_before) / self.seconds
            left = timedelta(seconds=round(max(0, self._total - done) / rate))
            note = f"{note}, {rate:.1f} {self._unit}/s, {left} left"
        self._bar.update(self._task, completed=done, description=note)
        if not self._console.is_terminal and now >= self._next_line:
            self._next_line = now + _LOG_INTERVAL_S
            print(
                f"{time.strftime('%H:%M:%S')} {done}/{self._total} {self._unit}, {note}", flush=True
            )
