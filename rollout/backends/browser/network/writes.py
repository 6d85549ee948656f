"""Decides which requests may change a site, and which sites an episode must not change."""

import contextlib
import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache, partial
from urllib.parse import urlsplit

import psutil

from rollout.backends.base import Access
from rollout.backends.browser import addresses
from rollout.backends.browser.addresses import Endpoint
from rollout.backends.browser.chromium.devtools import Json
from rollout.backends.browser.network.responders import REPORTS

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_GRAPHQL_KEYS = {"query", "variables", "operationName", "extensions"}
_GRAPHQL_QUERY = re.compile(r"(\s|#.*\n)*((query|fragment)\b[^{]*)?\{\s*[\w.#]")
_GRAPHQL_MUTATION = re.compile(r"\bmutation\b")


class WriteRule:
    """Holds one episode to its `Access`."""

    def __init__(self, access: Access, shares_nothing: bool) -> None:
        """`shares_nothing` is the task's promise that all its servers are the episode's own."""
        self._access, self._shares_nothing = access, shares_nothing
        self.read_only = {
            server: safe_paths
            for url, safe_paths in access.read_only.items()
            if (server := addresses.endpoint(url))
        }
        self._is_own = cache(partial(_is_own, access))
        self._visited: set[str] = set()

    @property
    def is_repeat(self) -> bool:
        return self._access.is_repeat and not self._shares_nothing

    def refusal(self, request: Json, server: Endpoint, kind: str) -> str | None:
        """Returns why the request may not be sent, if it may not. `kind` is its resource type."""
        if not ((self.read_only or self.is_repeat) and _may_write(request)):
            return None
        for shared, safe_paths in self.read_only.items():
            if _canonical(shared) == _canonical(server):
                is_safe = any(fnmatchcase(urlsplit(request["url"]).path, x) for x in safe_paths)
                return None if is_safe else "this task may only read that site"
        if not self.must_withhold(server):
            return None
        if kind not in REPORTS:
            self.note_withheld(server)
        return "it might change that site a second time. Set `forkable` if the site is its own"

    def must_withhold(self, server: Endpoint) -> bool:
        return self.is_repeat and not self._is_own(server)

    def note_withheld(self, server: Endpoint) -> None:
        # What goes to a third party, such as analytics, does not shape the episode.
        self._access.has_withheld |= addresses.site_of(server) in self._visited

    def note_document(self, server: Endpoint) -> None:
        self._visited.add(addresses.site_of(server))

    def own_among(self, servers: Iterable[Endpoint]) -> list[Endpoint]:
        return [each for each in servers if self._is_own(each)]


def _canonical(server: Endpoint) -> Endpoint:
    return addresses.literal_address(server[0]) or server[0].removeprefix("www."), server[1]


def _may_write(request: Json) -> bool:
    return request["method"] not in _SAFE_METHODS and not _is_graphql_query(request)


def _is_graphql_query(request: Json) -> bool:
    try:
        body = json.loads(request.get("postData", ""))
        calls = body if isinstance(body, list) else [body]
        return bool(calls and request["method"] == "POST") and all(
            set(each) <= _GRAPHQL_KEYS
            and _GRAPHQL_QUERY.match(each["query"])
            and not _GRAPHQL_MUTATION.search(each["query"])
            for each in calls
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _is_own(access: Access, server: Endpoint) -> bool:
    """Whether it is leased to the episode alone, or was started by this process."""
    if server in map(addresses.endpoint, access.leased):
        return True
    if addresses.literal_address(server[0]) not in ("127.0.0.1", "::1"):
        return False
    if access.owns_loopback:
        return True
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            listening = (x for x in process.net_connections("tcp") if x.status == "LISTEN")
            if any(each.laddr.port == server[1] for each in listening):
                return True
    return False
