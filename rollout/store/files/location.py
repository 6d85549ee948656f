"""A folder on any of pyarrow's file systems, whose files appear whole or not at all."""

import contextlib
import copy
import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from rollout.core.errors import ConfigError
from rollout.core.secrets import without_secrets
from rollout.store.files.outages import Retrier
from rollout.store.files.remote_file import RemoteFile

_Result = TypeVar("_Result")
_PARTIAL = ".partial-"
_COPY_BYTES = 8 * 2**20
_READ_AHEAD_BYTES = 256 * 2**10
#: About as long as Arrow retries on S3. On GCS it would retry for 15 minutes.
GCS_RETRY_S = 5


class Location:
    """Off this machine, its methods wait through an outage, and then raise `StoreError`."""

    def __init__(self, address: str) -> None:
        self.label: str = without_secrets(address)
        try:
            if "://" in address:
                self.filesystem, path = fs.FileSystem.from_uri(_with_retry_limit(address))
            else:
                self.filesystem, path = fs.LocalFileSystem(), Path(address).expanduser().resolve()
        except (pa.ArrowException, OSError) as error:
            raise ConfigError(f"{self.label}: {without_secrets(str(error))}") from None
        self.path = str(path).rstrip("/")
        self.is_local = isinstance(self.filesystem, fs.LocalFileSystem)
        #: By which another process finds it, whatever its working directory.
        self.address = self.path if self.is_local else address
        self.retrier = Retrier(self.label)
        #: It is called just before a written file gets its name, and prevents that by raising.
        self.check_claim: Callable[[], None] = lambda: None

    def without_waiting(self) -> "Location":
        """Returns the same folder, for a caller that wants an error at once in an outage."""
        other = copy.copy(self)
        other.retrier = Retrier(self.label, waits=False)
        return other

    def of(self, name: str) -> str:
        return f"{self.path}/{name}".rstrip("/")

    def names(self, folder: str = "") -> list[str]:
        # GCS lists only the subfolders that have a marker object, so their files have to tell.
        return self._list(folder, recursive=self.filesystem.type_name == "gcs")

    def size(self, name: str) -> int:
        return int(self._request(lambda: self.filesystem.get_file_info(self.of(name))).size or 0)

    def version(self) -> tuple[int, int]:
        """Returns the size of the one file that the address names, and when it last changed."""
        found = self._request(lambda: self.filesystem.get_file_info(self.path))
        if not found.is_file:
            raise ConfigError(f"{self.label}: no such file.")
        return found.size, found.mtime_ns or 0

    def read(self, name: str) -> bytes | None:
        def download() -> bytes:
            with self.filesystem.open_input_stream(self.of(name)) as stream:
                return bytes(stream.read())

        try:
            return self._request(download)
        except (FileNotFoundError, NotADirectoryError):
            return None

    @contextlib.contextmanager
    def open_parquet(self, name: str = "") -> Iterator[pq.ParquetFile]:
        def open_file() -> pa.NativeFile:
            file = self.filesystem.open_input_file(self.of(name))
            if file.closed:  # on GCS, asking this starts a download, and hides any error of it
                raise OSError(f"the download of {self.of(name)} did not start")
            return file

        with self._request(open_file) as file:
            if self.is_local:
                yield pq.ParquetFile(file)
            else:
                remote = io.BufferedReader(RemoteFile(file, self.retrier), _READ_AHEAD_BYTES)
                # Reading ahead would wait on Arrow's threads, which Ctrl-C does not reach.
                yield pq.ParquetFile(remote, pre_buffer=False)

    @contextlib.contextmanager
    def on_this_machine(self) -> Iterator[str]:
        """Gives the path of the one file that the address names, or of a temporary copy of it."""
        if self.is_local:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="rollout-") as folder:
            path = os.path.join(folder, os.path.basename(self.path))

            def download() -> None:
                source = self.filesystem.open_input_stream(self.path, compression=None)
                with source, open(path, "wb") as file:
                    shutil.copyfileobj(source, file, _COPY_BYTES)

            self.size("")  # a store that has answered once is waited for
            self._request(download)
            yield path

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        def upload(path: str) -> None:
            with self.filesystem.open_output_stream(path) as stream:
                stream.write(content)

        self._replace(name, upload)

    def take_file(self, source: str, name: str, is_private: bool = False) -> None:
        """Moves a file of this machine here. If that fails, the file is still where it was.

        With `is_private`, nobody learns of `name` before this returns, which saves a bucket a copy.
        """

        def upload(path: str) -> None:
            if self.is_local and os.stat(source).st_dev == os.stat(self.path).st_dev:
                os.chmod(source, os.stat(self.path).st_mode & 0o666)  # it was private
                with contextlib.suppress(OSError):  # not every disk has hard links
                    os.link(source, path)
            if not (self.is_local and os.path.exists(path)):
                with open(source, "rb") as file, self.filesystem.open_output_stream(path) as stream:
                    shutil.copyfileobj(file, stream, _COPY_BYTES)

        if is_private and self._is_bucket:
            self._request(lambda: upload(self.of(name)))
        else:
            self._replace(name, upload)
        os.unlink(source)

    def append(self, name: str, content: bytes) -> None:
        if self.is_local:
            with open(self.of(name), "ab") as file:
                file.write(content)
        else:
            self.write(name, (self.read(name) or b"") + content)

    def move(self, name: str, new_name: str) -> None:
        self._make_folder_for(new_name)
        self._move(name, new_name)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._request(lambda: self.filesystem.delete_file(self.of(name)))

    def discard(self, name: str) -> None:
        """Deletes a temporary file if that can be done at once. If not, a run does it later."""
        if not self.retrier.is_failing:
            with contextlib.suppress(OSError):
                self.without_waiting().delete(name)

    def delete_partial_files(self) -> None:
        for name in self._list("", recursive=False):
            if name.startswith(_PARTIAL):
                self.delete(name)

    def delete_folder(self, name: str) -> None:
        def delete() -> None:
            # On GCS, deleting a folder that is absent raises a plain OSError.
            if self.filesystem.get_file_info(self.of(name)).type != fs.FileType.NotFound:
                self.filesystem.delete_dir(self.of(name))

        with contextlib.suppress(FileNotFoundError):  # GCS emptied it, and found no marker object
            self._request(delete)

    @property
    def _is_bucket(self) -> bool:
        """These need no folders, and their copy of an object appears whole."""
        return self.filesystem.type_name in ("s3", "gcs")

    def _request(self, request: Callable[[], _Result]) -> _Result:
        """`request` has to be safe to repeat, even if only its reply was lost."""
        return request() if self.is_local else self.retrier.call(request)

    def _list(self, folder: str, recursive: bool) -> list[str]:
        selector = fs.FileSelector(self.of(folder), allow_not_found=True, recursive=recursive)
        found = self._request(lambda: self.filesystem.get_file_info(selector))
        if not recursive:
            return sorted(info.base_name for info in found)
        paths = (info.path.removeprefix(f"{self.of(folder)}/") for info in found)
        return sorted({path.partition("/")[0] for path in paths})

    def _make_folder_for(self, name: str) -> None:
        if not self._is_bucket:
            self._request(lambda: self.filesystem.create_dir(os.path.dirname(self.of(name))))

    def _replace(self, name: str, upload: Callable[[str], None]) -> None:
        """Even a bucket needs a partial file, since Arrow completes an interrupted upload."""
        # Outside the data sets, since DuckDB's globs match hidden files too.
        partial = f"{_PARTIAL}{uuid.uuid4().hex}"
        try:
            self._make_folder_for(name)
            self._request(lambda: upload(self.of(partial)))
            if self.is_local:
                with open(self.of(partial), "rb") as file:
                    os.fsync(file.fileno())
            self._request(self.check_claim)
            self._move(partial, name)
        except BaseException:
            self.discard(partial)
            raise

    def _move(self, name: str, new_name: str) -> None:
        paths = self.of(name), self.of(new_name)
        if not self._is_bucket:
            # Azure has no move without a hierarchical namespace.
            with contextlib.suppress(NotImplementedError):
                self._request(lambda: self.filesystem.move(*paths))
                return
        # A bucket's move is these two requests, and only one at a time is safe to repeat.
        self._request(lambda: self.filesystem.copy_file(*paths))
        self.delete(name)


def _with_retry_limit(uri: str) -> str:
    if not uri.startswith(("gs://", "gcs://")) or "retry_limit_seconds=" in uri:
        return uri
    return f"{uri}{'&' if '?' in uri else '?'}retry_limit_seconds={GCS_RETRY_S}"


def within(root: str, name: str) -> str:
    """The address of a subfolder. A URI keeps its query."""
    path, mark, query = root.partition("?") if "://" in root else (root, "", "")
    return f"{path.rstrip('/')}/{name}{mark}{query}"
