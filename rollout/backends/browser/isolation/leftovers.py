"""Follows what episodes leave in a context, so that it can be undone or the context given up."""

from rollout.backends.browser.addresses import origin
from rollout.backends.browser.chromium.calls import CallWatch
from rollout.backends.browser.chromium.devtools import Json
from rollout.backends.browser.network.cache import CacheContents


class Leftovers:
    """Playwright's calls are noted on the slot's thread, and events on the connection's."""

    def __init__(self) -> None:
        self.calls, self.cache = CallWatch(self.spoil), CacheContents()
        self.begin_context()

    def begin_context(self) -> None:
        self.cache.forget()
        #: What the scripts of any tab have seen in use.
        self.traces: set[str] = set()
        self.begin_episode()

    def begin_episode(self) -> None:
        self._obstacle: str | None = None
        self.calls.held.clear()
        #: The task has vouched that IndexedDB holds only what every episode of it starts with.
        self.keeps_databases = False
        #: The origins of the episode's documents, and those that wrote to sessionStorage.
        self.origins: set[str] = set()
        self.session_origins: set[str] = set()

    @property
    def obstacle(self) -> str | None:
        """This says why a wipe would not be enough, if it would not."""
        return self._obstacle or ("a key or a button was left held" if self.calls.held else None)

    def spoil(self, reason: str) -> None:
        self._obstacle = self._obstacle or reason

    def note_event(self, method: str, params: Json) -> None:
        """Takes in a DevTools event of any tab."""
        if method == "Network.responseReceived" or "redirectResponse" in params:
            response = params.get("redirectResponse") or params["response"]
            self._note_response(response, params.get("type") == "Document")
        elif method == "Page.frameNavigated":
            self.origins.add(params["frame"]["securityOrigin"])
        elif method.endswith(".domStorageItemAdded") and not params["storageId"]["isLocalStorage"]:
            self.session_origins.add(params["storageId"]["storageKey"])

    def _note_response(self, response: Json, is_document: bool) -> None:
        url = response["url"]
        if url.startswith("http") and (response["status"] in (401, 407) or "@" in origin(url)):
            self.spoil("a site asked for a password, which Chromium may keep")
        if is_document and "accept-ch" in map(str.lower, response["headers"]):
            self.spoil("a site asked for client hints, which Chromium goes on sending")
