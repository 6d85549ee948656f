"""Builds MobileGym's phone into static files."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from rollout.core.errors import ConfigError

_MISSING = "apps-without-data.json"
#: Where the sources name a data file beside them.
_DATA_FILE = re.compile(r"""(?:new URL|import)\(\s*['"](\.[^'"]+\.jsonl?)['"]""")


def built_folder(checkout: Path) -> Path:
    if not (checkout / "dist/index.html").is_file():
        raise ConfigError(f"its phone is not built. Run `rollout prepare mobilegym {checkout}`.")
    return checkout / "dist"


@cache
def apps_without_data(checkout: Path) -> frozenset[str]:
    """Returns the ids of the apps whose data the checkout lacked when it was built."""
    path = built_folder(checkout) / _MISSING
    return frozenset(json.loads(path.read_bytes()) if path.exists() else ())


def build(checkout: Path) -> frozenset[str]:
    """Returns `apps_without_data`."""
    if not shutil.which("npm"):
        raise ConfigError("building MobileGym needs Node.js, and `npm` is not on the PATH.")
    missing = sorted(set(_missing_data(checkout)))
    _run(checkout, "npm", "ci", "--ignore-scripts")
    with contextlib.ExitStack() as undo:
        for path in missing:  # or the build would stop at them
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("{}")
            undo.callback(path.unlink)
        _run(checkout, "npm", "run", "build")
    dist = built_folder(checkout)
    if (pictures := checkout / "mobilegym-data").is_dir():
        shutil.copytree(pictures, dist / "cdn", copy_function=os.link, dirs_exist_ok=True)
    apps = {path.relative_to(checkout / "apps").parts[0].lower() for path in missing}
    (dist / _MISSING).write_text(json.dumps(sorted(apps)))
    apps_without_data.cache_clear()
    return apps_without_data(checkout)


def _missing_data(checkout: Path) -> Iterator[Path]:
    for source in checkout.glob("apps/**/*.ts"):
        for name in _DATA_FILE.findall(source.read_text("utf-8", errors="replace")):
            path = (source.parent / name).resolve()
            if path.is_relative_to(checkout / "apps") and not path.exists():
                yield path


def _run(folder: Path, *command: str) -> None:
    if subprocess.run(command, cwd=folder).returncode:
        raise ConfigError(f"`{' '.join(command)}` failed in {folder}. Its output says why.")
