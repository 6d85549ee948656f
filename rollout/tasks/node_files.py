"""Finds a task's archive on the node that plays it, and copies it there if it has to."""

import hashlib
import os
import shutil
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from rollout.archives.limits import check_name, check_size
from rollout.config.cache import Version, cache_folder, version_of


class DriverFiles(Hashable, Protocol):
    """The files that the driver sees."""

    @property
    def folder(self) -> Path:
        """The driver's working folder."""

    def version(self, path: Path) -> Version | None: ...

    def blocks(self, path: Path) -> Iterable[bytes]: ...


_driver: DriverFiles | None = None


def use_driver_files(files: DriverFiles) -> None:
    global _driver
    _driver = files


def driver_files() -> DriverFiles | None:
    """Returns None in the driver itself."""
    return _driver


def folder_of(name: str | os.PathLike[str]) -> Path:
    """Returns a folder as the driver sees it, if this node has that. An actor works elsewhere."""
    path = Path(name).expanduser()
    is_shared = _driver and (_driver.folder / path).is_dir()
    return (_driver.folder / path if _driver and is_shared else path).resolve()


def on_this_node(address: str | os.PathLike[str]) -> Path:
    """Returns a file here for a path as the driver sees it, or for a URI such as s3://..."""
    check_name(address := os.fspath(address))
    if not (found := _find(address)).exists():  # a newer version may have replaced the copy
        _from_bucket.cache_clear()
        _from_driver.cache_clear()
        found = _find(address)
    return found


def _find(address: str) -> Path:
    if "://" in address:
        return _from_bucket(address)
    path = Path(address).expanduser()
    return _from_driver(_driver, _driver.folder / path) if _driver else path.absolute()


@cache
def _from_driver(driver: DriverFiles, path: Path) -> Path:
    version = driver.version(path)
    if version in (None, version_of(path)):
        return path

    def download(target: Path) -> None:
        with target.open("wb") as file:
            file.writelines(driver.blocks(path))

    assert version
    return _cached(str(path), version, download)


@cache
def _from_bucket(uri: str) -> Path:
    from rollout.store.files.location import Location  # which loads pyarrow

    location = Location(uri)

    def download(target: Path) -> None:
        with location.on_this_machine() as path:
            shutil.copyfile(path, target)

    return _cached(
        f"{location.filesystem.type_name}://{location.path}", location.version(), download
    )


def _cached(address: str, version: Version, download: Callable[[Path], None]) -> Path:
    """The actors of a node share one copy, which the file's next version replaces."""
    check_size(version[0], address)
    (archives := cache_folder() / "archives").mkdir(0o700, parents=True, exist_ok=True)
    folder = archives / hashlib.sha256(os.fsencode(address)).hexdigest()[:24]
    path = folder / "{}-{}".format(*version) / Path(address).name
    with FileLock(folder.with_suffix(".lock")):
        if not path.exists():
            shutil.rmtree(folder, ignore_errors=True)
            path.parent.mkdir(parents=True)
            download(partial := folder / "partial")
            partial.rename(path)
    return path
