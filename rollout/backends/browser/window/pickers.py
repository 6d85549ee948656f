"""The pickers of dates, times and colours. No mouse event of ours can reach Chromium's own."""

import calendar
import colorsys
import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

from rollout.backends.browser.window.panel import MARGIN, Box, Cell, Look, Panel, TextField
from rollout.core.errors import ActionError

_DAY = 28
_CALENDAR_WIDTH, _CLOCK_WIDTH, _HEIGHT = 7 * _DAY + 2 * MARGIN, 400, 284
_GRID_TOP, _FOOT = 72, 248
_YEARS = 24
_DAYS_FOR_KEYS = {"ArrowLeft": -1, "ArrowRight": 1, "ArrowUp": -7, "ArrowDown": 7}


@dataclass
class Field:
    """The <input> that a picker has opened for, with its attributes as HTML writes them."""

    type: str
    value: str
    min: str
    max: str
    write: Callable[[str], object]

    def set(self, value: str) -> None:
        if value != self.value:
            self.value = value
            self.write(value)

    def allows(self, start: str) -> bool:
        """Returns whether a value that begins so can be in its range."""
        return self.min[: len(start)] <= start <= (self.max[: len(start)] or start)


def _choice(box: Box, text: str, is_chosen: bool, press: Callable[[], object] | None) -> Cell:
    look: Look = "chosen" if is_chosen else "plain" if press else "faint"
    return Cell(box, text, look, press)


class DatePicker(Panel):
    """A calendar, a clock, or both side by side. Its days are where Chromium's would be."""

    def __init__(self, field: Field, today: date) -> None:
        self._field, self._today = field, today
        self._has_calendar = field.type != "time"
        self._has_clock = field.type in ("time", "datetime-local")
        self._day = _day_in(field.value) or min(
            max(today, _day_in(field.min) or today), _day_in(field.max) or date.max
        )
        times = (re.search(r"(\d\d):(\d\d)", each) for each in (field.value, field.min, "00:00"))
        self._time = [int(each) for each in next(filter(None, times)).groups()]
        #: 0 if the arrow keys move the hour, and 1 for the minute.
        self._column = 0
        self._view = self._finest = "months" if field.type == "month" else "days"
        self.size = _CALENDAR_WIDTH * self._has_calendar + _CLOCK_WIDTH * self._has_clock, _HEIGHT

    def note(self) -> str:
        return f"A {self._field.type.removesuffix('-local')} picker is open."

    def cells(self) -> Iterator[Cell]:
        yield Cell((MARGIN, _FOOT, 56, 26), "Clear", "button", self._clear)
        if self._has_calendar:
            yield from self._header()
            yield from {"days": self._days, "months": self._months, "years": self._years}[
                self._view
            ]()
            today = partial(self._pick, self._today)
            yield Cell((_CALENDAR_WIDTH - MARGIN - 56, _FOOT, 56, 26), "Today", "button", today)
        if self._has_clock:
            yield from self._clock(_CALENDAR_WIDTH if self._has_calendar else MARGIN)

    def take_text(self, text: str) -> bool:
        if text.strip():
            raise ActionError(
                f"{self.note()} Click in it, or click the field's text to type there."
            )
        return False

    def take_key(self, chord: str) -> bool:
        step = _DAYS_FOR_KEYS.get(chord)
        if chord in ("Enter", "Space"):
            self._write()
            self.close()
        elif step and not self._has_calendar:
            if abs(step) == 1:
                self._column = int(step > 0)
            else:
                moved = self._time[self._column] + step // 7
                self._set_time(self._column, moved % (24, 60)[self._column])
        elif step:
            with contextlib.suppress(OverflowError):
                if self._finest == "months":
                    self._turn(step if abs(step) == 1 else 4 * step // 7)
                else:
                    self._day += timedelta(step)
            self._write()
        elif chord in ("PageUp", "PageDown") and self._has_calendar:
            self._turn(1 if chord == "PageDown" else -1)
        else:
            return super().take_key(chord)
        return True

    def scroll(self, pixels: float) -> None:
        self._turn(self._page() * ((pixels > 0) - (pixels < 0)))

    def _page(self) -> int:
        """Returns the months that one view shows."""
        return {"days": 1, "months": 12, "years": 12 * _YEARS}[self._view]

    def _header(self) -> Iterator[Cell]:
        month = f"{calendar.month_name[self._day.month]} " if self._view == "days" else ""
        wider = partial(self._show, self._finest if self._view == "years" else "years")
        yield Cell((MARGIN, MARGIN, 132, 26), f"{month}{self._day.year}", "button", wider)
        for x, sign, way in ((150, "<", -1), (182, ">", 1)):
            yield Cell((x, MARGIN, 26, 26), sign, "button", partial(self._turn, way * self._page()))

    def _days(self) -> Iterator[Cell]:
        for column, name in enumerate("Su Mo Tu We Th Fr Sa".split()):
            yield Cell((MARGIN + _DAY * column, _GRID_TOP - _DAY, _DAY, _DAY), name)
        first = self._day.replace(day=1)
        start = first.toordinal() - first.isoweekday() % 7
        for index in range(max(0, 1 - start), min(42, date.max.toordinal() + 1 - start)):
            day = date.fromordinal(start + index)
            box = (MARGIN + _DAY * (index % 7), _GRID_TOP + _DAY * (index // 7), _DAY, _DAY)
            press = partial(self._pick, day) if self._field.allows(self._written(day)) else None
            if self._is_chosen(day) or day.month == first.month:
                yield _choice(box, str(day.day), self._is_chosen(day), press)
            else:
                yield Cell(box, str(day.day), "faint", press)

    def _months(self) -> Iterator[Cell]:
        for index in range(12):
            day = date(self._day.year, index + 1, 1)
            press: Callable[[], None] | None = partial(self._show, "days", day)
            if self._finest == "months":
                press = partial(self._pick, day) if self._field.allows(self._written(day)) else None
            box = (MARGIN + 49 * (index % 4), _GRID_TOP + 48 * (index // 4), 49, 48)
            is_chosen = self._field.value.startswith(day.isoformat()[:7])
            yield _choice(box, calendar.month_abbr[index + 1], is_chosen, press)

    def _years(self) -> Iterator[Cell]:
        first = max(1, self._day.year // _YEARS * _YEARS)
        for index, year in enumerate(range(first, min(first + _YEARS, date.max.year + 1))):
            box = (MARGIN + 49 * (index % 4), _GRID_TOP - 20 + 31 * (index // 4), 49, 31)
            press = partial(self._show, "months", date(year, self._day.month, 1))
            yield _choice(box, str(year), year == self._day.year, press)

    def _clock(self, left: float) -> Iterator[Cell]:
        yield Cell((left, MARGIN, 104, 26), "Hour")
        yield Cell((left + 112, MARGIN, 270, 26), "Minute")
        is_set = bool(self._field.value)
        for hour in range(24):
            box = (left + 52 * (hour // 12), 40 + 17 * (hour % 12), 52, 17)
            name = f"{hour % 12 or 12} {'AM' if hour < 12 else 'PM'}"
            is_chosen = is_set and hour == self._time[0]
            yield _choice(box, name, is_chosen, partial(self._set_time, 0, hour))
        for minute in range(60):
            box = (left + 112 + 27 * (minute % 10), 40 + 34 * (minute // 10), 27, 34)
            is_chosen = is_set and minute == self._time[1]
            yield _choice(box, f"{minute:02}", is_chosen, partial(self._set_time, 1, minute))
        yield Cell((self.size[0] - MARGIN - 56, _FOOT, 56, 26), "Done", "button", self.close)

    def _show(self, view: str, day: date | None = None) -> None:
        self._view, self._day = view, day or self._day

    def _turn(self, months: int) -> None:
        year, month = divmod(12 * self._day.year + self._day.month - 1 + months, 12)
        if date.min.year <= year <= date.max.year:
            last = calendar.monthrange(year, month + 1)[1]
            self._day = date(year, month + 1, min(self._day.day, last))

    def _is_chosen(self, day: date) -> bool:
        return self._field.value.startswith(self._written(day))

    def _written(self, day: date) -> str:
        if self._field.type == "week":
            return "{:04}-W{:02}".format(*day.isocalendar())
        return day.isoformat()[: 7 if self._field.type == "month" else 10]

    def _pick(self, day: date) -> None:
        self._day = day
        self._write()
        self.is_closed = not self._has_clock

    def _set_time(self, column: int, value: int) -> None:
        self._column, self._time[column] = column, value
        self._write()

    def _write(self) -> None:
        parts = [self._written(self._day)] if self._has_calendar else []
        if parts and not self._field.allows(parts[0]):
            return
        if self._has_clock:
            parts.append("{:02}:{:02}".format(*self._time))
        self._field.set("T".join(parts))

    def _clear(self) -> None:
        self._field.set("")
        self.close()


def _day_in(value: str) -> date | None:
    """Reads a date, a month or a week, with or without a time."""
    with contextlib.suppress(ValueError):
        return date.fromisoformat(f"{value}-01" if len(value) == len("2000-01") else value[:10])
    return None


class ColourPicker(Panel):
    has_focus = True
    size = 12 * 22 + 2 * MARGIN, 6 * 22 + 3 * MARGIN + 26

    def __init__(self, field: Field) -> None:
        self._field, self._code = field, TextField(field.value)

    def note(self) -> str:
        return "A colour picker is open. Click a colour, or type one such as #ff8800 and Enter."

    def cells(self) -> Iterator[Cell]:
        for row, lightness in enumerate((0.85, 0.7, 0.5, 0.35, 0.2, None)):
            for column in range(12):
                hls = (column / 12, lightness, 1) if lightness else (0, column / 11, 0)
                code = "#" + bytes(round(255 * x) for x in colorsys.hls_to_rgb(*hls)).hex()
                box = (MARGIN + 22 * column, MARGIN + 22 * row, 22, 22)
                yield Cell(box, code, "swatch", partial(self._pick, code))
        yield self._code.cell((MARGIN, self.size[1] - MARGIN - 26, 12 * 22, 26))

    def take_text(self, text: str) -> bool:
        self._code.type(text)
        if typed := re.fullmatch("#?([0-9a-f]{6})", self._code.text.lower()):
            self._field.set(f"#{typed[1]}")
        return True

    def take_key(self, chord: str) -> bool:
        return self._code.take_key(chord) or super().take_key(chord.replace("Enter", "Escape"))

    def _pick(self, code: str) -> None:
        self._field.set(code)
        self.close()
