"""Follows what episodes leave in a context, so that it can be undone or the context given up."""

import contextlib
from collections.abc import Iterator

from rollout.backends.browser.addresses import origin
from rollout.backends.browser.devtools import Json

#: Playwright's calls whose effects end with the document, or are undone by a wipe. Those on
#: frames, elements, requests and dialogs all are.
_HARMLESS = {
    "page": set(
        "bringToFront clearConsoleMessages clearPageErrors close consoleMessages goBack goForward "
        "keyboardInsertText keyboardPress keyboardType mouseClick mouseMove mouseWheel pageErrors "
        "reload requestGC screenshot touchscreenTap updateSubscription".split()
    ),
    "browser-context": set(
        "addCookies clearCookies cookies createTempFiles newPage updateSubscription".split()
    ),
    "browser": set(),
}
_STATIC = ("Script", "Stylesheet", "Font", "Image", "Media")
_PERMANENT_STATUSES = (300, 301, 308, 410)
_CACHING_HEADERS = {"expires", "last-modified", "etag"}
_MOST_ADDRESSES = 2000


class Leftovers:
    """It hears of Playwright's calls on the slot's thread, and of the rest on the connection's."""

    def __init__(self) -> None:
        self._own_calls = 0
        self.begin_context()

    def begin_context(self) -> None:
        #: Pages and data that an earlier episode may have left in the HTTP cache.
        self._stale: set[str] = set()
        #: What the scripts of any tab have seen in use.
        self.traces: set[str] = set()
        self._cached: set[str] = set()
        self.begin_episode()

    def begin_episode(self) -> None:
        self._stale |= self._cached
        self._cached = set()
        self._obstacle: str | None = None
        self._held: set[str] = set()
        #: Those of the episode's documents, and those among them that wrote to sessionStorage.
        self.origins: set[str] = set()
        self.session_origins: set[str] = set()
        #: The cache holds something that a later request cannot be made to pass by.
        self.cache_is_spoiled = len(self._stale) > _MOST_ADDRESSES

    @property
    def obstacle(self) -> str | None:
        """Why a wipe would not be enough."""
        return self._obstacle or ("a key or a button was left held" if self._held else None)

    def spoil(self, reason: str) -> None:
        self._obstacle = self._obstacle or reason

    @contextlib.contextmanager
    def own_calls(self) -> Iterator[None]:
        self._own_calls += 1
        try:
            yield
        finally:
            self._own_calls -= 1

    def note_call(self, message: Json) -> None:
        kind, method = message["guid"].partition("@")[0], message["method"]
        if self._own_calls or kind not in _HARMLESS or method.startswith("__"):
            return
        if method.endswith(("Down", "Up")):
            key = (
                message["params"].get("key") or f"{message['params'].get('button', 'left')} button"
            )
            (self._held.add if method.endswith("Down") else self._held.discard)(key)
        elif method not in _HARMLESS[kind]:
            self.spoil(f"the task called {method} on its {kind.replace('-', ' ')}")

    def note_response(self, kind: str, response: Json, page_url: str) -> None:
        url = response["url"].partition("#")[0]
        if not url.startswith("http"):
            return
        headers = {name.lower(): value.lower() for name, value in response["headers"].items()}
        if response["status"] in (401, 407) or "@" in origin(url):
            self.spoil("a site asked for a password, which Chromium may keep")
        control = headers.get("cache-control", "")
        is_cached = "no-store" not in control and (
            response["status"] in _PERMANENT_STATUSES
            or "max-age" in control
            or _CACHING_HEADERS & headers.keys()
        )
        if not is_cached:
            return
        if kind not in _STATIC:
            self._cached.add(url)
            # To pass the cache by takes a header, for which another origin would want a preflight.
            self.cache_is_spoiled |= kind != "Document" and origin(url) != origin(page_url)
        elif "private" in control and "no-cache" not in control and "max-age=0" not in control:
            self.spoil("a script, style or picture was cached as private")

    def take_stale(self, url: str, method: str) -> bool:
        """Whether a request has to pass the cache by. The entry is then this episode's."""
        is_stale = url in self._stale
        if method == "GET":
            self._stale.discard(url)
        return is_stale

    def note_empty_cache(self) -> None:
        self._stale, self._cached = set(), set()
