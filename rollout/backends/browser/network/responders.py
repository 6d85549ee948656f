"""The contract for whatever answers a request in a server's place."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

#: The resource types whose answers no page reads.
REPORTS = ("Ping", "CSPViolationReport")


class Request(NamedTuple):
    method: str
    url: str
    body: str | None = None
    #: Chromium's resource type, such as "Document" or "Script", or "Frame" for a frame's document.
    kind: str = ""
    headers: Mapping[str, str] = {}


class Response(NamedTuple):
    status: int
    #: Each header's name and value.
    headers: Sequence[tuple[str, str]]
    #: The body in base64, as DevTools takes it and as HAR files hold it.
    body_base64: str
    #: The status in words. Chromium needs that for a status that it does not know.
    phrase: str = ""


class Responder(Protocol):
    def respond(self, request: Request) -> Response | None:
        """Returns None to leave the request to the next responder. Any thread may call it."""
