"""Finds MiniWoB++'s pages, fetching them once if need be.

They come in the `miniwob` wheel (MIT), whose own dependencies clash with RLlib's.
"""

import hashlib
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from rollout.config.cache import cache_folder
from rollout.core.errors import ConfigError

VERSION = "1.1.0"
_SHA256 = "297006e84219d56ad037e843527ed773a4a82509dc43b6031ec4a3ad3e3e61d9"
_OTHER_WAYS = (
    f"Run `pip install --no-deps miniwob=={VERSION}`, or point MINIWOB_URL at a copy of its "
    "html/miniwob/ folder."
)


@cache
def html_folder() -> Path:
    spec = importlib.util.find_spec("miniwob")
    for location in (spec and spec.submodule_search_locations) or ():
        if (Path(location) / "html/core/core.js").exists():
            return Path(location) / "html"
    cached = cache_folder() / f"miniwob-{VERSION}"
    if not cached.exists():
        try:
            _fetch(cached)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ConfigError(f"MiniWoB++ could not be fetched: {error}. {_OTHER_WAYS}") from None
    return cached


def _fetch(destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        # pip knows the user's index, proxy and certificates.
        download = ["download", "--no-deps", "--only-binary=:all:", "--retries=1", "-d", scratch]
        command = [*_pip(scratch), *download, f"miniwob=={VERSION}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        wheel = next(Path(scratch).glob("*.whl"), None)
        if wheel is None:
            raise OSError(done.stderr.strip().rpartition("\n")[2])
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != _SHA256:
            raise OSError(f"{wheel.name} does not have the expected SHA-256")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch)
        pages = Path(scratch, "miniwob/html")
        for licence in Path(scratch).glob("*.dist-info/**/LICENSE*"):
            shutil.copy(licence, pages)
        try:
            pages.rename(destination)
        except OSError:
            if not destination.exists():  # else another process was quicker
                raise


def _pip(scratch: str) -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    # An environment made by uv has no pip, but Python can lend one.
    subprocess.run(
        [sys.executable, "-m", "venv", f"{scratch}/pip"], capture_output=True, timeout=120
    )
    return [f"{scratch}/pip/bin/python", "-m", "pip"]
