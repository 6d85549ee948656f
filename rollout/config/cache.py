"""Where files are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gui-rollout"
    return Path(os.environ.get("ROLLOUT_CACHE") or base)
