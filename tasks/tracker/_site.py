"""Trac's server. Importing it builds the state that every copy starts from."""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path
from socketserver import ThreadingMixIn
from types import SimpleNamespace
from typing import Any
from wsgiref.simple_server import WSGIServer, make_server
from wsgiref.util import setup_testing_defaults

import jinja2
from trac.util import datefmt

from tasks.tracker.contents import COMPONENTS, OWNERS, SUMMARIES

USER = "agent"
_START = datetime(2024, 3, 1, 9, tzinfo=UTC)
_PAGES = "/ /report/1 /ticket/1 /newticket /roadmap".split()
_ticks = itertools.count()


def serve(port: int, state: Path) -> None:
    folder = shutil.copytree(_ORIGINAL, state / "trac")
    make_server("127.0.0.1", port, partial(_answer, folder), _Server).serve_forever()


class _Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 64


def _answer(folder: Path, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    from trac.web.main import dispatch_request

    request.update({"trac.env_path": str(folder), "REMOTE_USER": USER})
    return dispatch_request(request, start_response)  # type: ignore[no-any-return]


def _now(zone: tzinfo | None = None) -> datetime:
    """Pages show the time, and a replay has to see the same pages. It moves a little at each
    reading, since Trac keys changes by it."""
    return (_START + timedelta(microseconds=next(_ticks))).astimezone(zone or UTC)


class _CompiledTemplates(jinja2.BytecodeCache):
    """Each copy would otherwise compile Trac's templates again."""

    _code: dict[str, Any] = {}

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.code = self._code.get(bucket.key)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        self._code[bucket.key] = bucket.code


def _build(folder: Path) -> Path:
    from trac.env import Environment
    from trac.perm import PermissionSystem
    from trac.ticket.model import Component, Ticket
    from trac.wiki.model import WikiPage

    options = [
        ("project", "name", "Harbour"),
        ("header_logo", "src", ""),
        ("logging", "log_type", "none"),
        ("trac", "database", "sqlite:db/trac.db?synchronous=OFF"),
        ("trac", "default_timezone", "UTC"),
        # A preview that comes by itself would make steps depend on the time between them.
        ("trac", "auto_preview_timeout", "0"),
    ]
    environment = Environment(str(folder), create=True, options=options)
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


def _warm_up(folder: Path) -> None:
    """Compiles the common templates once, where each copy would do it again."""
    from trac.web import chrome, main

    chrome.jinja2env = partial(chrome.jinja2env, bytecode_cache=_CompiledTemplates())
    # It forces a full collection after every request, which takes longer than the request.
    main.gc = SimpleNamespace(collect=lambda: 0)
    for page in _PAGES:
        setup_testing_defaults(request := {"SCRIPT_NAME": "", "PATH_INFO": page})
        list(_answer(folder, request, lambda *head: len))


if sys.version_info < (3, 13):  # or Trac takes python-multipart for the package of that name
    sys.modules["multipart"] = None  # type: ignore[assignment]
datefmt.datetime_now = _now  # before the modules that take it from there
_SCRATCH = Path(tempfile.mkdtemp())
_ORIGINAL = _build(_SCRATCH / "original")
_warm_up(shutil.copytree(_ORIGINAL, _SCRATCH / "warm-up"))
