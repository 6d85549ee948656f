"""Where nodes leave the steps of large episodes, so that those do not pass through the driver.

Only the driver moves a file from there into the run. So a file that comes late, from an actor
that has been written off, is never part of it.
"""

import atexit
import contextlib
import os
import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import pyarrow.parquet as pq

from rollout.errors import ConfigError
from rollout.store.location import Location

FOLDER = ".staging"
_MARKER = "here"
_deleting = ThreadPoolExecutor(1, "rollout-staging")


class Staging:
    """One driver's folder. It travels to the actors with the plan."""

    def __init__(self, output: Location | None) -> None:
        """With no `output` it is a temporary folder, which lasts while its files are in use."""
        self._temporary = None if output else tempfile.TemporaryDirectory(prefix="rollout-")
        self.location = output or Location(self._temporary.name)  # type: ignore[union-attr]
        self._folder = f"{FOLDER}/{uuid.uuid4().hex}"
        self.location.write(f"{self._folder}/{_MARKER}", b"")

    def __getstate__(self) -> dict[str, Any]:
        return {"_address": self.location.address, "_folder": self._folder}

    @cached_property
    def _shared(self) -> Location | None:
        """On a node, where the same path may be another disk, or credentials may be missing."""
        with contextlib.suppress(OSError, ConfigError):
            location = vars(self).get("location") or Location(vars(self)["_address"])
            if location.read(f"{self._folder}/{_MARKER}") is not None:
                return location
        return None

    def hand_in(self, file: "StepsFile") -> None:
        """On a node. If it cannot be done, the file stays there, and the driver fetches it."""
        if self._shared and file.path_on_node:
            name = f"{self._folder}/{uuid.uuid4().hex}.parquet"
            with contextlib.suppress(OSError):
                self._shared.take_file(file.path_on_node, name)
                file.name, file.path_on_node = name, None


class StepsFile:
    """The rows of one attempt. The node makes it, and the driver then follows where it is."""

    def __init__(self, path_on_node: str) -> None:
        self.path_on_node: str | None = path_on_node
        self.name = ""
        #: It holds just what a scored episode stores, so it can be moved into `steps/` as it is.
        self.is_whole = False
        self.location: Location | None = None

    def receive(self, staging: Staging, copy: str | None = None) -> None:
        """On the driver. `copy` is the path to which it was fetched, if it was not handed in."""
        self._staging, self._lock = staging, threading.Lock()
        self.location, self.path_on_node = staging.location, None
        if copy:
            self.location, self.name = Location(os.path.dirname(copy)), os.path.basename(copy)
        self._cleanup = weakref.finalize(self, _delete_soon, self.location, self.name)
        self._cleanup.atexit = False  # a pool that is closed at exit has yet to store it
        _uncommitted.add(self)

    def move_to(self, output: Location, name: str) -> None:
        assert self.location
        with self._lock:
            if self.location is output:
                output.move(self.name, name)
            else:
                output.take_file(self.location.of(self.name), name)
            self._cleanup.detach()
            _uncommitted.discard(self)
            self.location, self.name = output, name

    @contextlib.contextmanager
    def opened(self) -> Iterator[pq.ParquetFile]:
        assert self.location, "the driver has not received it"
        with self._lock:
            path, filesystem = self.location.of(self.name), self.location.filesystem
            with pq.ParquetFile(path, filesystem=filesystem) as file:
                yield file


_uncommitted = weakref.WeakSet[StepsFile]()


@atexit.register  # before any pool's `close` is, so it runs after them
def _delete_uncommitted() -> None:
    for file in list(_uncommitted):
        if file.location and file.location.is_local:
            file.location.delete(file.name)


def _delete_soon(location: Location, name: str) -> None:
    """The garbage collector may call this on the coordinator's thread, which must not wait."""
    try:
        _deleting.submit(location.delete, name)
    except RuntimeError:  # Python is shutting down
        location.delete(name)
