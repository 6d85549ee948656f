"""Turns the entries of a HAR file into WARC records."""

import base64
import codecs
import hashlib
import io
from collections.abc import Iterable, Iterator
from http.client import responses
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import urlencode, urlsplit, urlunsplit

import ijson
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from rollout.archives.dates import parse_date
from rollout.archives.limits import DamageError
from rollout.config.textfile import encoding_of

Json = dict[str, Any]
#: A HAR file holds bodies decoded.
STALE_HEADERS = {"content-encoding", "content-length", "transfer-encoding"}
_BLOCK_BYTES = 2**20


def entries_of(path: Path) -> Iterator[Json]:
    """Holds one entry in memory at a time."""
    with path.open("rb") as file:
        utf8 = codecs.EncodedFile(file, "utf-8", encoding_of(file.peek(4)))
        try:
            # With `read` alone, since ijson would otherwise read past the decoding.
            yield from ijson.items(
                SimpleNamespace(read=utf8.read), "log.entries.item", buf_size=_BLOCK_BYTES
            )
        except ijson.JSONError as error:
            raise DamageError(f"it is not JSON ({str(error).splitlines()[0]})") from None


def has_lost_its_body(entry: Json) -> bool:
    """Whether the recorder read a page or a file too late. Replayed, it would be blank."""
    content = entry["response"].get("content") or {}
    is_read = entry["request"]["method"] == "GET" and entry["response"]["status"] == 200
    return is_read and not content.get("text") and content.get("size", 0) != 0


def write_records(
    entries: Iterable[Json], file: IO[bytes], gzip: bool, known: dict[str, Json] | None = None
) -> Iterator[Json]:
    """Writes each answered entry, and yields its line of a CDXJ index.

    `known` has such a line for each digest that is stored already. Those get revisit records.
    """
    writer = WARCWriter(file, gzip=gzip, warc_version="1.1")
    for entry in entries:
        request, response = entry["request"], entry["response"]
        url, status = request["url"].partition("#")[0], response["status"]
        if status < 200 or has_lost_its_body(entry) or not url.startswith(("http://", "https://")):
            continue
        date = f"{parse_date(entry.get('startedDateTime')):%Y-%m-%dT%H:%M:%S.%fZ}"
        body, headers = _body_of(response.get("content") or {}, response)
        digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
        head = StatusAndHeaders(
            f"{status} {responses.get(status, 'Recorded')}", headers, "HTTP/1.1"
        )
        fields = {"WARC-Date": date, "WARC-Payload-Digest": digest}
        mime = head.get_header("content-type", "").partition(";")[0]
        if first := known and body and known.get(digest):
            mime = "warc/revisit"
            answer = writer.create_revisit_record(
                url, digest, first["url"], first["date"], head, {"WARC-Date": date}
            )
        else:
            answer = writer.create_warc_record(
                url,
                "response",
                io.BytesIO(body),
                len(body),
                warc_headers_dict=fields,
                http_headers=head,
            )
        offset = file.tell()
        writer.write_record(answer)
        line = {"url": url, "date": date, "mime": mime, "status": status, "digest": digest}
        line |= {"offset": offset, "length": file.tell() - offset}
        link = {"WARC-Concurrent-To": answer.rec_headers.get_header("WARC-Record-ID")}
        writer.write_record(_request_record(writer, request, url, link | {"WARC-Date": date}))
        if known is not None:
            known.setdefault(digest, line)
        yield line


def _request_record(writer: Any, request: Json, url: str, fields: Json) -> Any:
    sent = request.get("postData") or {}
    form = [(each["name"], each.get("value", "")) for each in sent.get("params") or ()]
    body = (sent.get("text") or urlencode(form)).encode(errors="replace")
    target = urlunsplit(("", "", urlsplit(url).path or "/", urlsplit(url).query, ""))
    head = StatusAndHeaders(
        f"{request['method']} {target} HTTP/1.1", _headers_of(request), is_http_request=True
    )
    return writer.create_warc_record(
        url, "request", io.BytesIO(body), len(body), warc_headers_dict=fields, http_headers=head
    )


def _body_of(content: Json, response: Json) -> tuple[bytes, list[tuple[str, str]]]:
    text, headers = content.get("text") or "", _headers_of(response)
    if content.get("encoding") == "base64":
        return base64.b64decode(text), headers
    if not text.isascii():  # the text is no longer in the charset that its header names
        kinds = [value for name, value in headers if name.lower() == "content-type"]
        kind = (kinds[0] if kinds else content.get("mimeType", "")).partition(";")[0]
        headers = [each for each in headers if each[0].lower() != "content-type"]
        headers.append(("Content-Type", f"{kind}; charset=utf-8"))
    return text.encode(errors="replace"), headers


def _headers_of(message: Json) -> list[tuple[str, str]]:
    return [
        (each["name"], value)
        for each in message.get("headers") or ()
        if each["name"].lower() not in STALE_HEADERS and not each["name"].startswith(":")
        for value in each["value"].splitlines() or [""]
    ]
