"""A folder on any of pyarrow's file systems, whose files appear whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from rollout.errors import ConfigError
from rollout.records.secrets import without_secrets

_PARTIAL = ".partial-"
_COPY_BYTES = 8 * 2**20


class Location:
    def __init__(self, address: str) -> None:
        self.label: str = without_secrets(address)
        try:
            if "://" in address:
                self.filesystem, path = fs.FileSystem.from_uri(address)
            else:
                self.filesystem, path = fs.LocalFileSystem(), Path(address).expanduser().resolve()
        except (pa.ArrowException, OSError) as error:
            raise ConfigError(f"{self.label}: {without_secrets(str(error))}") from None
        self.path = str(path).rstrip("/")
        self.is_local = isinstance(self.filesystem, fs.LocalFileSystem)
        #: By which another process finds it, whatever its working directory.
        self.address = self.path if self.is_local else address

    def of(self, name: str) -> str:
        return f"{self.path}/{name}".rstrip("/")

    def names(self, folder: str = "") -> list[str]:
        selector = fs.FileSelector(self.of(folder), allow_not_found=True)
        return sorted(info.base_name for info in self.filesystem.get_file_info(selector))

    def read(self, name: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(self.of(name)) as stream:
                return bytes(stream.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        with self._replacing(name) as path, self.filesystem.open_output_stream(path) as stream:
            stream.write(content)

    def take_file(self, source: str, name: str) -> None:
        """Move a file of this machine here. If that fails, the file is still where it was."""
        with self._replacing(name) as path:
            if self.is_local and os.stat(source).st_dev == os.stat(self.path).st_dev:
                os.chmod(source, os.stat(self.path).st_mode & 0o666)  # it was private
                with contextlib.suppress(OSError):  # not every disk has hard links
                    os.link(source, path)
            if not (self.is_local and os.path.exists(path)):
                with open(source, "rb") as file, self.filesystem.open_output_stream(path) as stream:
                    shutil.copyfileobj(file, stream, _COPY_BYTES)
        os.unlink(source)

    def append(self, name: str, content: bytes) -> None:
        if self.is_local:
            with open(self.of(name), "ab") as file:
                file.write(content)
        else:
            self.write(name, (self.read(name) or b"") + content)

    def size(self, name: str) -> int:
        return int(self.filesystem.get_file_info(self.of(name)).size or 0)

    def move(self, name: str, new_name: str) -> None:
        if not self._shows_whole_files:
            self.filesystem.create_dir(os.path.dirname(self.of(new_name)))
        self._move(self.of(name), self.of(new_name))

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.of(name))

    def delete_partial_files(self) -> None:
        for name in self.names():
            if name.startswith(_PARTIAL):
                self.delete(name)

    def delete_folder(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.of(name))

    @property
    def _shows_whole_files(self) -> bool:
        """These show an object only once it is complete, and need no folders."""
        return self.filesystem.type_name in ("s3", "gcs")

    @contextlib.contextmanager
    def _replacing(self, name: str) -> Iterator[str]:
        """Gives the path to write."""
        if self._shows_whole_files:
            yield self.of(name)
            return
        # Outside the data sets, since DuckDB's globs match hidden files too.
        partial = self.of(f"{_PARTIAL}{uuid.uuid4().hex}")
        try:
            self.filesystem.create_dir(os.path.dirname(self.of(name)))
            yield partial
            if self.is_local:
                with open(partial, "rb") as file:
                    os.fsync(file.fileno())
            self._move(partial, self.of(name))
        except BaseException:
            with contextlib.suppress(OSError):
                self.filesystem.delete_file(partial)
            raise

    def _move(self, path: str, new_path: str) -> None:
        try:
            self.filesystem.move(path, new_path)
        except NotImplementedError:  # as on Azure without a hierarchical namespace
            self.filesystem.copy_file(path, new_path)
            self.filesystem.delete_file(path)


def within(root: str, name: str) -> str:
    """The address of a subfolder. A URI keeps its query."""
    path, mark, query = root.partition("?") if "://" in root else (root, "", "")
    return f"{path.rstrip('/')}/{name}{mark}{query}"
