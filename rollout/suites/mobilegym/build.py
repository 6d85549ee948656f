"""Builds MobileGym's phone into static files."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from rollout.core.errors import ConfigError

#: Where the sources name a data file beside them.
_DATA_FILE = re.compile(r"""(?:new URL|import)\(\s*['"](\.[^'"]+\.jsonl?)['"]""")


def built_folder(checkout: Path) -> Path:
    if not (checkout / "dist/index.html").is_file():
        raise ConfigError(f"its phone is not built. Run `rollout prepare mobilegym {checkout}`.")
    return checkout / "dist"


def apps_without_data(checkout: Path) -> frozenset[str]:
    """Returns the ids of the apps that have a data file which is missing or a placeholder."""
    lacking = (x for x in _data_files(checkout) if not x.exists() or x.stat().st_size < 5)
    return frozenset(each.relative_to(checkout / "apps").parts[0].lower() for each in lacking)


def build(checkout: Path) -> None:
    if not shutil.which("npm"):
        raise ConfigError("building MobileGym needs Node.js, and `npm` is not on the PATH.")
    for path in _data_files(checkout):
        if not path.exists():  # the build and the other apps' tasks would stop at it
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("[]")
    # Its lock file names a mirror that many networks cannot reach. The hashes are still checked.
    _run(checkout, "npm", "ci", "--ignore-scripts", "--replace-registry-host=always")
    _run(checkout, "npm", "run", "build")
    if (pictures := checkout / "mobilegym-data").is_dir():
        target = built_folder(checkout) / "cdn"
        shutil.copytree(pictures, target, copy_function=os.link, dirs_exist_ok=True)


def _data_files(checkout: Path) -> Iterator[Path]:
    for source in checkout.glob("apps/**/*.ts"):
        for name in _DATA_FILE.findall(source.read_text("utf-8", errors="replace")):
            if (path := (source.parent / name).resolve()).is_relative_to(checkout / "apps"):
                yield path


def _run(folder: Path, *command: str) -> None:
    if subprocess.run(command, cwd=folder).returncode:
        raise ConfigError(f"`{' '.join(command)}` failed in {folder}. Its output says why.")
