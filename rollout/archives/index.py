"""An open archive: an index on disk of its answers, whose bodies stay in the file."""

import base64
import binascii
import hashlib
import json
import shutil
import sqlite3
import struct
import tempfile
import threading
import zipfile
from collections import Counter, deque
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import urlsplit

from rollout.archives import har, warc
from rollout.archives.dates import parse_date
from rollout.archives.limits import MOST_ANSWERS, DamageError, check_file, check_size, reading
from rollout.archives.matching import (
    HIDDEN_PREFIX,
    place_of,
    stable_body,
    stable_query,
    without_boundaries,
)
from rollout.archives.state import BrowserState
from rollout.core.errors import ConfigError

READS = ("GET", "HEAD", "OPTIONS")
_MOST_CANDIDATES = 2000
_MOST_PACKAGE_BYTES = 64 * 2**20
_COLUMNS = (
    "url, date, body, stable_body, visit, writes, digest, is_revisit, descriptor, start, length"
)
_DIGESTS_OF_NOTHING = {
    spell(hashlib.new(name).digest()).decode()
    for name in ("sha1", "sha256")
    for spell in (base64.b32encode, binascii.hexlify)
}
_opening = threading.Lock()


class Entry(NamedTuple):
    """One recorded answer."""

    url: str
    date: str
    #: Fingerprints of the request's body: as it was, and without its volatile fields.
    body: str
    stable_body: str
    #: The number of its WARC file. Each may have begun with a site that nothing had changed.
    visit: int
    #: How many requests that may change this host that file has before it.
    writes: int
    digest: str
    is_revisit: bool
    descriptor: int
    start: int
    length: int

    @property
    def span(self) -> warc.Span:
        return warc.Span(self.descriptor, self.start, self.length)


def fingerprint(text: str) -> str:
    if not text or text.startswith(HIDDEN_PREFIX):
        return text
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=12).hexdigest()


def open_archive(path: Path) -> "Archive":
    """Returns the process's one index of the file, which is made anew if the file has changed."""
    with _opening, reading(path):
        status = path.stat()
        return _open(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=64)
def _open(path: Path, *version: int) -> "Archive":
    return Archive(path)


class Archive:
    """Any thread may use it."""

    def __init__(self, path: Path) -> None:
        check_file(path)
        self.path, self.state = path, BrowserState()
        #: Kept open, so that a file which is replaced meanwhile still reads as it was.
        self._files: list[IO[bytes]] = [path.open("rb")]
        self._lock = threading.Lock()
        # With no name, SQLite keeps it in a temporary file, and little of it in memory.
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.execute("PRAGMA cache_size = -500")
        self._index.execute(f"CREATE TABLE answers (place, query, {_COLUMNS})")
        #: How many WARC files have been read.
        self._visits = 0
        self._first_dates: dict[bool, str] = {}
        with self._index:
            self._index.executemany(f"INSERT INTO answers VALUES ({'?, ' * 12}?)", self._rows())
            self._index.execute("CREATE INDEX by_place ON answers (place, query)")
            self._index.execute("CREATE INDEX by_digest ON answers (digest, is_revisit)")
        if not self._first_dates:
            raise DamageError("it holds no answer to a request")
        #: When its first page was recorded.
        self.date: datetime = parse_date(self._first_dates.get(True) or self._first_dates[False])

    def __del__(self) -> None:
        for file in getattr(self, "_files", ()):
            file.close()

    def alike(self, method: str, url: str) -> list[Entry]:
        """Returns the answers for addresses that differ from this one only in volatile fields."""
        return self._select("place = ? AND query = ?", *_keys(method, url))

    def at_place(self, method: str, url: str) -> list[Entry]:
        """Returns the answers for this address with any query."""
        return self._select("place = ?", _keys(method, url)[0])

    def read(self, entry: Entry) -> warc.Answer | None:
        """Returns None if its body is too large, or is in another archive."""
        stored = [entry]
        if entry.is_revisit and not entry.digest:
            return None
        if entry.is_revisit and entry.digest not in _DIGESTS_OF_NOTHING:
            stored = self._select("digest = ? AND is_revisit = 0", entry.digest, most=1)
        with reading(self.path):
            return warc.read_answer(entry.span, stored[0].span) if stored else None

    def _select(self, condition: str, *values: str, most: int = _MOST_CANDIDATES) -> list[Entry]:
        query = f"SELECT {_COLUMNS} FROM answers WHERE {condition} ORDER BY rowid LIMIT {most}"
        with self._lock:
            return [*map(Entry._make, self._index.execute(query, values))]

    def _rows(self) -> Iterator[tuple[object, ...]]:
        writes: Counter[tuple[int, str]] = Counter()
        for count, (answer, request) in enumerate(self._exchanges()):
            if count == MOST_ANSWERS:
                raise ConfigError(f"{self.path} has more than {count:,} answers. Split it.")
            status = answer.first_word or "200"
            if not status.isdecimal() or not 200 <= int(status) < 600 or status == "304":
                continue
            try:
                method, host = request.first_word if request else "GET", urlsplit(answer.url).netloc
            except ValueError:  # no browser asks for such an address
                continue
            self._first_dates.setdefault(answer.is_page, answer.date)
            body = request.request_body if request else ""
            stable = body if body.startswith(HIDDEN_PREFIX) else stable_body(body)
            bodies = fingerprint(without_boundaries(body)), fingerprint(stable)
            payload = answer.digest, answer.kind == "revisit", *answer.span
            yield (
                *_keys(method, answer.url),
                answer.url,
                answer.date,
                *bodies,
                self._visits,
                writes[self._visits, host],
                *payload,
            )
            if request and method not in READS and not request.is_beacon:
                writes[self._visits, host] += 1

    def _exchanges(self) -> Iterator[warc.Exchange]:
        file, name = self._files[0], self.path.name.lower()
        if name.endswith(".wacz"):
            yield from self._exchanges_in(zipfile.ZipFile(file))
            return
        if name.endswith(".har"):
            file = self._temporary_file()
            deque(har.write_records(har.entries_of(self.path), file, gzip=False), maxlen=0)
            file.seek(0)
        yield from warc.exchanges(file, file.fileno(), 0)

    def _exchanges_in(self, package: zipfile.ZipFile) -> Iterator[warc.Exchange]:
        members = package.infolist()
        check_size(sum(each.file_size for each in members), f"unpacked, {self.path}")
        for member in members:
            name = member.filename.lower()
            with package.open(member) as stream:  # which checks that its name is undamaged
                if name == "datapackage.json":
                    described = json.loads(stream.read(_MOST_PACKAGE_BYTES))
                    self.state = BrowserState.model_validate(described.get("browserState") or {})
                elif name.endswith((".warc", ".warc.gz")) and not name.startswith("__macosx/"):
                    yield from self._exchanges_of(member, stream)
                    self._visits += 1

    def _exchanges_of(self, member: zipfile.ZipInfo, stream: IO[bytes]) -> Iterator[warc.Exchange]:
        if member.compress_type == zipfile.ZIP_STORED:
            return warc.exchanges(stream, self._files[0].fileno(), self._start_of(member))
        shutil.copyfileobj(stream, file := self._temporary_file())
        file.seek(0)
        return warc.exchanges(file, file.fileno(), 0)

    def _start_of(self, member: zipfile.ZipInfo) -> int:
        """The member's own header ends with the lengths of the two fields that follow it."""
        self._files[0].seek(member.header_offset)
        header = struct.Struct("<26xHH")
        return (
            member.header_offset
            + header.size
            + int(sum(header.unpack(self._files[0].read(header.size))))
        )

    def _temporary_file(self) -> IO[bytes]:
        self._files.append(file := tempfile.TemporaryFile())  # noqa: SIM115
        return file


def _keys(method: str, url: str) -> tuple[str, str]:
    return fingerprint(f"{method} {place_of(url)}"), fingerprint(stable_query(url))
