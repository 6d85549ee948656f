"""What pages and task code write to their error consoles while an episode is played."""

from collections.abc import Iterable

from rollout.core.secrets import hide_in_text
from rollout.core.text import storable

_MOST_LINES, _LONGEST_LINE = 100, 2000


class EpisodeLog:
    """Any thread may add to it."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._left_out = 0

    def add(self, line: str) -> None:
        if len(self._lines) < _MOST_LINES:
            self.keep([line])
        else:
            self._left_out += 1

    def keep(self, lines: Iterable[str]) -> None:
        """Adds a few lines that no page can crowd out."""
        self._lines += [storable(hide_in_text(line[:_LONGEST_LINE])) for line in lines]

    def take(self) -> list[str]:
        lines, left_out, self._lines, self._left_out = self._lines, self._left_out, [], 0
        return lines + [f"{left_out} more lines are left out"] * bool(left_out)
