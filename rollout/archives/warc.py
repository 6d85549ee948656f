"""Reads WARC records with warcio: all their headers once, and a body when it is asked for."""

import contextlib
import io
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from warcio.archiveiterator import ArchiveIterator
from warcio.bufferedreaders import BufferedReader, ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed

from rollout.archives.limits import MOST_BODY_BYTES, DamageError

Headers = list[tuple[str, str]]
_ANSWERS = ("response", "revisit", "resource")
#: A request is looked for this many records before and after its response.
_PAIRING_DISTANCE = 200
_MOST_REQUEST_BYTES = 2**20
_BLOCK_BYTES = 2**16
#: Arrow's name for each content encoding.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "br": "brotli", "zstd": "zstd"}


class Span(NamedTuple):
    """Where a record is."""

    descriptor: int
    offset: int
    length: int


@dataclass
class Record:
    """What is known of a record without its body."""

    kind: str
    url: str
    date: str
    #: The ids by which a request and its response find each other.
    links: list[str]
    digest: str
    #: The method of a request, or the status of a response. A revisit may have none.
    first_word: str
    is_page: bool
    #: It is a request whose answer no script reads.
    is_beacon: bool
    request_body: str
    span: Span


#: An answer, and its request if that was recorded.
Exchange = tuple[Record, Record | None]


class Answer(NamedTuple):
    status: int
    headers: Headers
    #: With its transfer and content encodings undone.
    body: bytes


def exchanges(stream: IO[bytes], descriptor: int, start: int) -> Iterator[Exchange]:
    """Yields each answer with its request. The stream is at `start` of the descriptor's file."""
    ahead: deque[Record] = deque()
    behind: deque[Record] = deque(maxlen=_PAIRING_DISTANCE)

    def advance() -> Iterator[Exchange]:
        if (record := ahead.popleft()).kind == "request":
            behind.appendleft(record)
            return
        near = [x for x in (*behind, *ahead) if x.url == record.url and x.kind == "request"]
        linked = (each for each in near if set(each.links) & set(record.links))
        if request := next(linked, None) or next((x for x in near if len(x.links) < 2), None):
            (behind if request in behind else ahead).remove(request)
        yield record, request

    for record in _records(stream, descriptor, start):
        ahead.append(record)
        if len(ahead) > _PAIRING_DISTANCE:
            yield from advance()
    while ahead:
        yield from advance()


def read_answer(span: Span, payload: Span) -> Answer | None:
    """`payload` is another record if this one revisits it. Returns None if it is too large."""
    if payload.length > MOST_BODY_BYTES:
        return None
    source = _read(payload)
    stream = source.raw_stream
    if "chunked" in source.http_headers.get_header("transfer-encoding", "").lower():
        stream = ChunkedDataReader(stream)
    body = stream.read(MOST_BODY_BYTES + 1)
    body = _decoded(body, source.http_headers.get_header("content-encoding", ""))
    head = (source if span == payload else _read(span, ensure_headers=False)).http_headers
    head = head or source.http_headers
    answer = Answer(int(head.get_statuscode()), head.headers, body)
    return answer if len(body) <= MOST_BODY_BYTES else None


def _records(stream: IO[bytes], descriptor: int, start: int) -> Iterator[Record]:
    iterator, end = ArchiveIterator(stream, block_size=_BLOCK_BYTES), 0
    try:
        for found in iterator:
            get, head = found.rec_headers.get_header, found.http_headers
            is_request = found.rec_type == "request"
            body = found.content_stream().read(_MOST_REQUEST_BYTES) if is_request else b""
            offset, length = iterator.get_record_offset(), iterator.get_record_length()
            if found.length is None or found.raw_stream.limit or length <= 0:
                _refuse(offset, is_one_gzip=length <= 0)
            end, url = offset + length, get("WARC-Target-URI") or ""
            if url.startswith(("http://", "https://")) and (
                is_request or found.rec_type in _ANSWERS
            ):
                kind = head.get_header("content-type", "") if head else found.content_type or ""
                yield Record(
                    found.rec_type,
                    url.partition("#")[0],
                    get("WARC-Date", ""),
                    [*filter(None, map(get, ("WARC-Record-ID", "WARC-Concurrent-To")))],
                    get("WARC-Payload-Digest", "").rpartition(":")[
                        2
                    ],  # its label has two spellings
                    (head.protocol if is_request else head.get_statuscode()) if head else "",
                    kind.startswith("text/html"),
                    bool(head) and head.get_header("sec-fetch-mode") == "no-cors",
                    body.decode(errors="replace"),
                    Span(descriptor, start + offset, length),
                )
    except ArchiveLoadFailed as error:
        _refuse(end, is_one_gzip="non-chunked" in str(error))
    if stream.tell() > end + len(b"\r\n") * 4:  # warcio stops in silence at half a header
        _refuse(end, is_one_gzip=False)


def _refuse(offset: int, is_one_gzip: bool) -> None:
    if is_one_gzip:
        raise DamageError("it was compressed as a whole, and not record by record, so unpack it")
    raise DamageError(f"there is no whole WARC record at byte {offset}")


def _read(span: Span, ensure_headers: bool = True) -> Any:
    content = io.BytesIO(os.pread(span.descriptor, span.length, span.offset))
    return next(
        ArchiveIterator(content, ensure_http_headers=ensure_headers, block_size=_BLOCK_BYTES)
    )


def _decoded(body: bytes, encoding: str) -> bytes:
    if (encoding := encoding.strip().lower()) == "deflate":  # which has two forms
        return bytes(
            BufferedReader(io.BytesIO(body), decomp_type=encoding).read(MOST_BODY_BYTES + 1)
        )
    if codec := _CODECS.get(encoding):
        import pyarrow as pa

        # Some recorders decode the body, and keep the header.
        with contextlib.suppress(OSError):
            stream = pa.CompressedInputStream(pa.BufferReader(body), codec)
            return bytes(stream.read(MOST_BODY_BYTES + 1))
    return body
