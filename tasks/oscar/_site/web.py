"""The HTTP server. Static files and pictures are the same for all copies, and skip Django."""

import mimetypes
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.core.exceptions import SuspiciousFileOperation
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler

from tasks.oscar._site.pictures import draw

_FOR_A_YEAR = "public, max-age=31536000, immutable"


class _Server(ThreadedWSGIServer):  # type: ignore[misc]
    request_queue_size = 128


class _Handler(WSGIRequestHandler):  # type: ignore[misc]
    # Otherwise a reply on a kept connection waits 40 ms between its headers and its body.
    disable_nagle_algorithm = True


def listen(port: int, pages: Any) -> Any:
    def answer(request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if not path.startswith(("/static/", "/pictures/")):
            return pages(request, start_response)  # type: ignore[no-any-return]
        kind, body = _file(path)
        headers = [("Content-Type", kind), ("Content-Length", str(len(body or b"")))]
        if body is None:
            start_response("404 Not Found", headers)
        else:
            start_response("200 OK", [*headers, ("Cache-Control", _FOR_A_YEAR)])
        return [body or b""]

    server = _Server(("127.0.0.1", port), _Handler)
    server.set_app(answer)
    return server


@lru_cache(maxsize=1024)
def _file(path: str) -> tuple[str, bytes | None]:
    if path.startswith("/pictures/"):
        return "image/svg+xml", draw(path.removeprefix("/pictures/"))
    try:
        found = finders.find(path.removeprefix("/static/"))
        body = Path(found).read_bytes() if found else None
    except (OSError, ValueError, SuspiciousFileOperation):
        body = None
    if body is None:
        return "text/plain", None
    return mimetypes.guess_type(path)[0] or "application/octet-stream", body
