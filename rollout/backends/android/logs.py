"""Polls the device's log, since a stream would block the one connection."""

from collections import Counter
from collections.abc import Sequence

from rollout.backends.android.device import Device
from rollout.backends.android.outputs import LogLine, log_line
from rollout.backends.android.uiserver import LOG_TAGS

#: What our own commands write. adbd logs a command line, with any text that is typed by it.
_OUR_TAGS = (*LOG_TAGS, "adbd")


class LogReader:
    """Gives each line once. It compares whole dumps, as a device's clock can be set back."""

    def __init__(self, device: Device, filters: Sequence[str] | None = None) -> None:
        self._device = device
        self._filters = [] if filters is None else [*filters, "*:S"]
        self._seen: Counter[str] = Counter()
        self.new_lines()

    def new_lines(self) -> list[LogLine]:
        dump = self._device.read(["logcat", "-d", "-v", "epoch", *self._filters])
        counts: Counter[str] = Counter()
        fresh = []
        for text in dump.split("\n"):
            counts[text] += 1
            if counts[text] > self._seen[text] and (line := log_line(text)):
                fresh.append(line)
        self._seen = counts
        return [line for line in fresh if line.tag not in _OUR_TAGS]


def clear_log(device: Device) -> None:
    """Keeps dumps short. Some devices refuse, which does no harm."""
    device.shell("logcat -b all -c", check=False, repeatable=True)
