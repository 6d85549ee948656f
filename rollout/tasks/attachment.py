"""A file that a task needs on whichever node runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Attachment:
    path: Path
    #: Set on an actor, where the content comes from the driver.
    fetch: Callable[[], bytes] | None = None

    def read(self) -> bytes:
        return self.fetch() if self.fetch else self.path.read_bytes()
