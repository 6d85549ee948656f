"""One app of a checkout: its tasks, and the files that a browser may see."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from rollout.config.cache import cache_folder
from rollout.config.validation import dotted, validate
from rollout.core.errors import ConfigError, describe

TASK_LIST = "real-tasks.json"
# The apps show some typed text as markup. A script in it could write any state.
_POLICY = (
    b'<meta http-equiv="Content-Security-Policy" '
    b"content=\"script-src 'self'; object-src 'none'; base-uri 'none'\">"
)
_HEAD = re.compile(rb"<head(\s[^>]*)?>", re.IGNORECASE)


class Definition(BaseModel):
    id: str
    difficulty: str
    instruction: str
    #: The verifier's file, within the app's folder.
    verify: str


class _TaskList(BaseModel):
    tasks: list[Definition]


@dataclass(frozen=True)
class App:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def host(self) -> str:
        """Under `localhost`, so that the page is a secure context, as it is on its own server."""
        return re.sub(r"[^a-z0-9]", "-", self.name.lower()) + ".webarena-infinity.localhost"

    def tasks(self) -> list[Definition]:
        path = self.folder / TASK_LIST
        try:
            listed = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ConfigError(f"{path} cannot be read: {describe(error)}. Restore it.") from None
        tasks = validate(_TaskList, {"tasks": listed}, lambda key: f"{path}: {dotted(key)}").tasks
        for name in ("index.html", *(each.verify for each in tasks)):
            if not (self.folder / name).is_file():
                raise ConfigError(f"{self.folder / name} is missing. Restore it.")
        return tasks

    def assets(self) -> dict[str, bytes]:
        """The page with its styles and scripts, by path."""
        found = (x for name in ("css", "js") for x in sorted((self.folder / name).rglob("*")))
        files = {str(x.relative_to(self.folder)): x.read_bytes() for x in found if x.is_file()}
        index = self.folder / "index.html"
        if not index.is_file():
            raise ConfigError(f"{index} is missing. Every node needs the checkout at this path.")
        page, count = _HEAD.subn(lambda head: head[0] + _POLICY, index.read_bytes(), count=1)
        if not count:
            raise ConfigError(f"{index} has no <head>. Restore it.")
        return files | {"index.html": page}

    def public_folder(self) -> Path:
        """A cached folder that holds the assets and nothing else."""
        assets = self.assets()
        folder = self.cache_path(assets.items())
        try:
            if not folder.exists():
                _write_whole(folder, assets)
        except OSError as error:
            if not folder.exists():  # else another process was quicker
                raise ConfigError(f"{error}. Set ROLLOUT_CACHE to a writable folder.") from None
        return folder

    def cache_path(self, contents: Iterable[tuple[str, bytes]]) -> Path:
        digest = hashlib.sha256()
        for name, content in contents:
            digest.update(f"{name}\0{len(content)}\0".encode() + content)
        return cache_folder() / "webarena-infinity" / f"{self.name}-{digest.hexdigest()[:20]}"


def _write_whole(folder: Path, files: dict[str, bytes]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for name, content in files.items():
            path = Path(scratch, "new", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        Path(scratch, "new").rename(folder)
