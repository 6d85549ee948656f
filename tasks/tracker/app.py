"""Trac, the issue tracker and wiki, with a private copy of its state for each episode.

Trac is imported at first use, so that the tasks can be listed without it.
"""

import contextlib
import itertools
import shutil
import sqlite3
import tempfile
import threading
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, partial
from pathlib import Path
from socketserver import ThreadingMixIn
from types import SimpleNamespace
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import jinja2

USER = "agent"
COMPONENTS = ("billing", "docs", "search", "storage")
OWNERS = ("ops", "platform", "support", "web")
SUMMARIES = (
    "Invoice totals are rounded twice",
    "Install guide skips the proxy setting",
    "Accented words are not found",
    "Backups stop at large files",
    "Refunds show the wrong currency",
    "Changelog links are broken",
    "Results repeat on the second page",
    "Thumbnails fill the disk",
    "Receipts lack the tax number",
    "Tutorial uses a removed flag",
    "Quoted phrases are split",
    "Uploads time out on slow lines",
)
_START = datetime(2024, 3, 1, 9, tzinfo=UTC)
_serving = threading.local()


class Tracker:
    """One copy of the database, and a server for it on a free port of loopback."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tracker-")
        self._path = Path(self._folder.name, "trac")
        shutil.copytree(Path(_original().name, "trac"), self._path)
        self._ticks = itertools.count(1)
        self._server = _Server(("127.0.0.1", 0), _QuietHandler)
        self._server.set_app(self._answer)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with contextlib.closing(sqlite3.connect(self._path / "db/trac.db")) as database:
            return database.execute(query, values).fetchall()

    def close(self) -> None:
        from trac.env import env_cache

        self._server.shutdown()
        self._server.server_close()
        if environment := env_cache.pop(str(self._path), None):
            # With no thread named, Trac closes the connections that other copies are using.
            environment.shutdown(threading.get_ident())
        self._folder.cleanup()

    def _answer(self, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        from trac.web.main import dispatch_request

        _serving.ticks = self._ticks
        request.update({"trac.env_path": str(self._path), "REMOTE_USER": USER})
        return dispatch_request(request, start_response)  # type: ignore[no-any-return]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 64


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def _now(zone: tzinfo | None = None) -> datetime:
    """Pages show the time, and a replay has to see the same pages. It moves a little at each
    reading, since Trac keys changes by it."""
    ticks = next(getattr(_serving, "ticks", itertools.count()))
    return (_START + timedelta(microseconds=ticks)).astimezone(zone or UTC)


class _CompiledTemplates(jinja2.BytecodeCache):
    """Each copy would otherwise compile Trac's templates again."""

    _code: dict[str, Any] = {}

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.code = self._code.get(bucket.key)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        self._code[bucket.key] = bucket.code


_making = threading.Lock()


def _original() -> "tempfile.TemporaryDirectory[str]":
    with _making:
        return _make_original()


@cache
def _make_original() -> "tempfile.TemporaryDirectory[str]":
    """The state that every episode starts from, made once in each process."""
    with warnings.catch_warnings(action="ignore"):  # of its use of pkg_resources
        from trac.util import datefmt

    datefmt.datetime_now = _now  # before the modules that take it from there
    from trac.env import Environment
    from trac.perm import PermissionSystem
    from trac.ticket.model import Component, Ticket
    from trac.web import chrome, main
    from trac.wiki.model import WikiPage

    chrome.jinja2env = partial(chrome.jinja2env, bytecode_cache=_CompiledTemplates())
    # It forces a full collection after every request, which takes longer than the request.
    main.gc = SimpleNamespace(collect=lambda: 0)
    folder = tempfile.TemporaryDirectory(prefix="tracker-")
    options = [
        ("project", "name", "Harbour"),
        ("header_logo", "src", ""),
        ("logging", "log_type", "none"),
        ("trac", "database", "sqlite:db/trac.db?synchronous=OFF"),
        ("trac", "default_timezone", "UTC"),
        # A preview that comes by itself would make steps depend on the time between them.
        ("trac", "auto_preview_timeout", "0"),
    ]
    environment = Environment(str(Path(folder.name, "trac")), create=True, options=options)
    PermissionSystem(environment).grant_permission(USER, "MILESTONE_CREATE")
    environment.db_transaction("DELETE FROM component")
    for name in COMPONENTS:
        component = Component(environment)
        component.name = name
        component.insert()
    for index, summary in enumerate(SUMMARIES):
        ticket = Ticket(environment)
        ticket.populate({"summary": summary, "reporter": "support", "status": "new"})
        ticket.populate({"component": COMPONENTS[index % 4], "owner": OWNERS[index // 3]})
        ticket.insert(_START - timedelta(days=30 - index))
    pages = {
        "WikiStart": "= Harbour =\nSee the ReleaseNotes, or the [report:1 open tickets].",
        "ReleaseNotes": "= Release notes =\nVersion 1 is out.\n",
    }
    for name, text in pages.items():
        page = WikiPage(environment, name)
        page.text = text
        page.save("support", "", _START - timedelta(days=40))
    environment.shutdown()
    return folder
