"""Finds Chromium."""

import os
import shutil
import sys
from pathlib import Path

from rollout.core.errors import ConfigError

_FULL_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
HOW_TO_INSTALL = (
    "Install it with `apt-get install chromium-headless-shell` or "
    "`python -m playwright install --with-deps chromium`, "
    "or name yours in browser.executable or ROLLOUT_CHROMIUM."
)


def find_chromium(configured: str | None = None, headless: bool = True) -> str | None:
    """Returns the program to launch, or None for the one that Playwright downloaded."""
    if chosen := configured or os.environ.get("ROLLOUT_CHROMIUM"):
        if found := shutil.which(os.path.expanduser(chosen)):
            return found
        raise ConfigError(f"there is no Chromium at '{chosen}'. {HOW_TO_INSTALL}")
    # The headless shell starts quicker and takes less memory than a full browser.
    if headless and (shell := shutil.which("chromium-headless-shell")):
        return shell
    if any(_playwright_downloads().glob("chromium*" if headless else "chromium-*")):
        return None
    for name in _FULL_BROWSERS:
        if found := shutil.which(name):
            return found
    raise ConfigError(f"Chromium was not found. {HOW_TO_INSTALL}")


def _playwright_downloads() -> Path:
    cache = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    default = Path(os.environ.get("XDG_CACHE_HOME") or cache) / "ms-playwright"
    return Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or default)
