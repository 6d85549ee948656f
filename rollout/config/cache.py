"""Where files are kept between runs, and how to tell that a file has changed."""

import os
from pathlib import Path

#: A file's size and the time of its last change.
Version = tuple[int, int]


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gui-rollout"
    return Path(os.environ.get("ROLLOUT_CACHE") or base)


def version_of(path: Path) -> Version | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
