"""Takes each request that Chromium has paused past the guard, to a responder or to the network."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from rollout.backends.base import Access
from rollout.backends.browser import addresses
from rollout.backends.browser.chromium.bodies import Bodies
from rollout.backends.browser.chromium.devtools import DevTools, Json
from rollout.backends.browser.chromium.playwright_compat import url_pattern
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.network.cache import CacheContents
from rollout.backends.browser.network.guard import AddressGuard
from rollout.backends.browser.network.responders import Request, Responder, Response
from rollout.backends.browser.network.sockets import SocketLimits
from rollout.backends.browser.network.writes import WriteRule
from rollout.backends.browser.workers import Workers


class Router:
    """Routes the requests of one slot. Its rules and its responders change with each episode."""

    def __init__(
        self,
        devtools: DevTools,
        tabs: Mapping[str, Tab],
        cache: CacheContents,
        log: Callable[[str], None],
        block: Sequence[str],
    ) -> None:
        """`block` has the patterns of the addresses that are never asked for."""
        self._is_blocked = url_pattern(block).match
        self._devtools, self._tabs, self._cache, self._log = devtools, tabs, cache, log
        self.sockets, self._workers = SocketLimits(tabs), Workers()
        self.begin_episode(AddressGuard(tabs, ()), WriteRule(Access(), shares_nothing=False), ())

    def begin_episode(
        self, guard: AddressGuard, writes: WriteRule, responders: Sequence[Responder]
    ) -> None:
        """The responders are asked in their order."""
        self.guard, self._writes, self._responders = guard, writes, responders
        #: A guard starts with the task's static sites as its own. Only their files may stay cached.
        self._static_servers = set(guard.own)
        #: The episode is over, and its pages may ask for nothing more.
        self.is_closed = False
        #: Set while the episode is recorded.
        self.bodies: Bodies | None = None
        self._blocked = ""
        self.sockets.visited = set()
        self.sockets.renew(guard, writes)

    def open_for_task(self, url: str) -> None:
        self.guard.open_for_task(url)
        self.sockets.renew(self.guard, self._writes)

    def take_blocked(self) -> str:
        """Returns the action error for the last navigation refused since the previous call."""
        blocked, self._blocked = self._blocked, ""
        return blocked

    def on_socket(self, url: str) -> None:
        """Notes a WebSocket that a page is opening. The rules that its tab has decide on it."""
        self._cache.has_foreign = True
        server = addresses.endpoint(url.replace("ws", "http", 1))
        if server and self._writes.must_withhold(server):
            self._writes.note_withheld(server)
        elif server and not self.guard.strayed:
            self.sockets.visited.add(server)

    def on_request(self, event: Json) -> None:
        if self.bodies and {"responseStatusCode", "responseErrorReason"} & event.keys():
            self._workers.submit(
                partial(self._devtools.handle, self.bodies.read, self._devtools, event)
            )
            return
        if self.guard.learning:
            self.guard.trust(event["request"]["url"])
        if self.is_closed:
            self._refuse(event, "the episode is over")
        elif self._is_blocked(event["request"]["url"]):
            self._block(event)
        elif self.guard.allows_at_once(event):
            self._answer(event)
        else:
            self._workers.submit(partial(self._devtools.handle, self._judge, event))

    def _block(self, event: Json) -> None:
        if event["resourceType"] == "Document" and event.get("frameId") in self._tabs:
            self._refuse(event, "browser.block lists it")
        else:  # as an ad blocker does, and with no error for the agent
            failure = {"requestId": event["requestId"], "errorReason": "BlockedByClient"}
            self._devtools.post("Fetch.failRequest", failure)

    def _judge(self, event: Json) -> None:
        if refusal := self.guard.refusal(event):
            self._refuse(event, refusal)
        else:
            self._answer(event)

    def _answer(self, event: Json) -> None:
        sent, kind = event["request"], event["resourceType"]
        response = refusal = None
        if server := addresses.endpoint(sent["url"]):
            if kind == "Document":
                self._writes.note_document(server)
            use = "Frame" if kind == "Document" and event.get("frameId") not in self._tabs else kind
            request = Request(
                sent["method"], sent["url"], sent.get("postData"), use, sent["headers"]
            )
            response = next(filter(None, (x.respond(request) for x in self._responders)), None)
            if not response and self.guard.is_offline:
                refusal = "this task is offline, and it is not in the recording"
            elif not (response or self.guard.learning):
                refusal = self._writes.refusal(sent, server, kind)
        if refusal:
            self._refuse(event, refusal)
            return
        if kind == "Document":
            self.guard.note_document(event.get("frameId", ""), sent["url"])
            if server and not self.guard.is_own(sent["url"]):
                self.sockets.visited.add(server)
            self.sockets.renew(self.guard, self._writes)
        self._cache.has_foreign |= not (self._cache.archive or server in self._static_servers)
        which = {"requestId": event["requestId"]}
        if response:
            self._devtools.post("Fetch.fulfillRequest", which | _fulfilment(response))
        else:
            self._devtools.post(
                "Fetch.continueRequest", which | {"interceptResponse": bool(self.bodies)}
            )

    def _refuse(self, event: Json, reason: str) -> None:
        method, url = event["request"]["method"], event["request"]["url"]
        is_document = event["resourceType"] == "Document"
        if is_document:
            self._blocked = f"Blocked {url:.200}: {reason}."
        elif method != "GET" and not self.is_closed:
            # No action error, since a page may send such a request by itself at any step.
            self._log(f"guard: blocked {method} {url:.200}: {reason}.")
        # "Aborted" leaves the page where it was, with no error page.
        failure = {"requestId": event["requestId"], "errorReason": "Aborted"}
        self._devtools.post("Fetch.failRequest", failure)
        tab = self._tabs.get(event.get("frameId", ""))
        if is_document and tab and tab.is_unborn_popup:
            self._devtools.post("Target.closeTarget", {"targetId": tab.id})


def _fulfilment(response: Response) -> Json:
    headers = [{"name": name, "value": value} for name, value in response.headers]
    fields = {"responseCode": response.status, "responseHeaders": headers}
    phrase = {"responsePhrase": response.phrase} if response.phrase else {}
    return {**fields, **phrase, "body": response.body_base64}
