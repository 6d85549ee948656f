"""Answers every request of an episode from its task's archive."""

import base64
import re
import threading
from collections import Counter
from urllib.parse import urlsplit

from rollout.archives.dates import parse_date, with_lifetime
from rollout.archives.har import STALE_HEADERS
from rollout.archives.index import READS, Archive, Entry, fingerprint
from rollout.archives.matching import (
    HIDDEN_PREFIX,
    closeness,
    query_of,
    stable_body,
    without_boundaries,
)
from rollout.archives.warc import Answer
from rollout.backends.browser.addresses import endpoint, site_of
from rollout.backends.browser.chromium.scripts import NAME
from rollout.backends.browser.network.redaction import redacted_body, redacted_url
from rollout.backends.browser.network.responders import REPORTS, Request, Response
from rollout.core.secrets import without_secrets

#: An empty page on every origin, in which its storage can be filled.
BLANK_PATH = f"/{NAME}"
_STATIC = ("Script", "Stylesheet", "Font", "Image")
#: These are about caching, which we decide, or would outlast the episode in Chromium.
_DROPPED = STALE_HEADERS | set(
    "cache-control pragma expires age date etag last-modified vary accept-ch critical-ch alt-svc "
    "strict-transport-security nel report-to reporting-endpoints".split()
)
_SHORT_RECORD_BYTES = 4096
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\0\r\n]")
_MISSING = b"<title>Not found</title><h1>Not found</h1><p>This page is not in the recording."


class ArchivedSite:
    """Follows one episode through the recording.

    A page gets the answer that was recorded after the last write which the episode has repeated
    to its host. So a basket is empty until the agent has filled it.
    """

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._lock = threading.Lock()
        #: The last write that the episode has repeated, by host.
        self._writes: dict[str, Entry] = {}
        #: How often each series of answers has been drawn on, by its first.
        self._asked: Counter[Entry] = Counter()
        self._unrecorded: dict[str, None] = {}
        #: The agent has acted, so a request may hold what it typed or chose.
        self.has_had_input = False
        self.missing_pages: set[str] = set()

    def respond(self, request: Request) -> Response:
        url = request.url.partition("#")[0]
        if urlsplit(url).path == BLANK_PATH:
            return _page(200, b"", request)
        if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
            return _permission(request)
        found = self._find(request._replace(url=url))
        if found and (answer := self.archive.read(found[0])):
            is_constant = len({each.digest or each.span for each in found}) == 1
            return _response(answer, found[0], is_constant and request.kind in _STATIC)
        self._unrecorded[f"{request.method} {without_secrets(url):.500}"] = None
        if request.kind == "Document":
            self.missing_pages.add(url)
        return _page(404, _MISSING if request.kind == "Document" else b"", request)

    def take_unrecorded(self) -> list[str]:
        taken, self._unrecorded = self._unrecorded, {}
        return list(taken.copy())

    def _find(self, request: Request) -> list[Entry]:
        """Returns the answers that fit best. The first is the one to give."""
        method, url = request.method, request.url
        entries = self.archive.alike(method, url)
        others = [] if entries else self.archive.at_place(method, url)
        if any(f"={HIDDEN_PREFIX}" in each.url for each in others):
            entries = self.archive.alike(method, redacted_url(url))
        if method in READS:
            entries = _nearest(
                entries or (others if self._may_be_approximate(request) else []), url
            )
            return entries and [self._read_among(entries, url), *entries]
        if same := _nearest(_with_body(entries, request), url):
            return [self._write_among(same, request)]
        # It is not the recorded write, so it does not count as that.
        first = (entries or others)[:1] if request.kind != "Document" else []
        is_plain = not self.has_had_input or request.kind in REPORTS
        return [
            x for x in first if is_plain or (_is_third_party(request) and self._says_nothing(x))
        ]

    def _may_be_approximate(self, request: Request) -> bool:
        """A page that the agent has asked for must not pass for another."""
        if request.kind == "Frame":
            return not self.has_had_input or _is_third_party(request)
        return request.kind != "Document"

    def _says_nothing(self, entry: Entry) -> bool:
        """Tells an analytics service from one whose answer depends on what it is sent."""
        answer = entry.length < _SHORT_RECORD_BYTES and self.archive.read(entry)
        return bool(answer and answer.status < 300 and answer.body.strip() in (b"", b"{}"))

    def _write_among(self, entries: list[Entry], request: Request) -> Entry:
        host = urlsplit(request.url).netloc
        with self._lock:
            last = self._writes.get(host)
            later = [
                x for x in entries if last and x.visit == last.visit and x.writes > last.writes
            ]
            if last and not later and (repeated := [x for x in entries if x.visit == last.visit]):
                return repeated[-1]
            entry = later[0] if later else min(entries, key=lambda each: each.writes)
            if request.kind not in REPORTS:
                self._writes[host] = entry
            return entry

    def _read_among(self, entries: list[Entry], url: str) -> Entry:
        with self._lock:
            last = self._writes.get(urlsplit(url).netloc)
            seen = [
                x for x in entries if last and x.visit == last.visit and x.writes <= last.writes + 1
            ]
            wanted = seen[-1] if seen else min(entries, key=lambda each: each.writes)
            series = [x for x in entries if (x.visit, x.writes) == (wanted.visit, wanted.writes)]
            self._asked[series[0]] += 1
            return series[min(self._asked[series[0]], len(series)) - 1]


def _nearest(entries: list[Entry], url: str) -> list[Entry]:
    if exact := [each for each in entries if each.url == url]:
        return exact
    asked = query_of(url)
    ranks = [closeness(asked, query_of(each.url)) for each in entries]
    best = max(ranks, default=None)
    return [each for each, rank in zip(entries, ranks, strict=True) if rank == best]


def _is_third_party(request: Request) -> bool:
    source = request.headers.get("Referer") or request.headers.get("Origin") or request.url
    here, there = (site_of(endpoint(each) or ("", 0)) for each in (source, request.url))
    return here != there


def _with_body(entries: list[Entry], request: Request) -> list[Entry]:
    body = request.body or ""
    exact, stable = {fingerprint(without_boundaries(body))}, {fingerprint(stable_body(body))}
    if any(each.body.startswith(HIDDEN_PREFIX) for each in entries):
        exact.add(redacted_body(body, request.url))
        stable.add(redacted_body(stable_body(body), request.url))
    same = [each for each in entries if each.body in exact]
    return same or [each for each in entries if each.stable_body in stable]


def _response(answer: Answer, entry: Entry, is_static: bool) -> Response:
    headers = []
    for name, value in answer.headers:
        if name.lower() == "set-cookie":
            value, is_static = with_lifetime(value, parse_date(entry.date)), False
        if name.lower() not in _DROPPED and _HEADER_NAME.fullmatch(name):
            headers.append((name, _CONTROL.sub(" ", value)))
    # The renderer then keeps the file, and its compiled code, for the next episode too.
    headers.append(("Cache-Control", "max-age=31536000" if is_static else "no-store"))
    return Response(answer.status, headers, base64.b64encode(answer.body).decode(), "Recorded")


def _page(status: int, body: bytes, request: Request) -> Response:
    """Any page may read it, since one that could not would take itself for offline."""
    headers = [("Content-Type", "text/html"), ("Cache-Control", "no-store"), *_allowing(request)]
    return Response(status, headers, base64.b64encode(body).decode())


def _permission(request: Request) -> Response:
    """Few recorders keep preflights. The answer that follows still has its own CORS headers."""
    return Response(204, [*_allowing(request), ("Access-Control-Max-Age", "0")], "")


def _allowing(request: Request) -> list[tuple[str, str]]:
    allowed = {
        "Origin": request.headers.get("Origin", "*"),
        "Methods": request.headers.get("Access-Control-Request-Method", "*"),
        "Headers": request.headers.get("Access-Control-Request-Headers", "*"),
        "Credentials": "true",
    }
    return [(f"Access-Control-Allow-{name}", value) for name, value in allowed.items()]
