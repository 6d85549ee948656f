"""One tab as DevTools reports it: its frames, and what it is still waiting for."""

import contextlib
import json
import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from playwright.sync_api import Page

from rollout.backends.browser.addresses import origin
from rollout.backends.browser.chromium.devtools import DevTools, Json, ProtocolError, Reply
from rollout.backends.browser.chromium.playwright_compat import url_pattern
from rollout.backends.browser.chromium.scripts import BINDING, NAME, reader_script
from rollout.config.schema import BrowserConfig
from rollout.core.secrets import without_credentials

_NO_CONTEXT = ("0.0", 0)
# These never finish, or nothing on the page waits for them.
_UNAWAITED_REQUESTS = {"EventSource", "WebSocket", "Media", "Ping", "Prefetch", "Preflight"}
# Counted among the requests, since a page can keep making frames as it can keep polling.
_NEW_FRAME = "new frame"
_REQUEST_ENDS = ("loadingFinished", "loadingFailed")
NO_ANSWER = ("ERR_CONNECTION_", "ERR_EMPTY_", "ERR_NAME_", "ERR_TIMED_OUT", "ERR_ADDRESS_")
GATEWAY_ERRORS = (502, 503, 504)
TAB_CRASHED = "a tab crashed"
# A page announces a navigation or a window that may then never start.
_ANNOUNCEMENT_S = 0.3
_CLOSING_S = 0.5


class _AwaitedRequest(NamedTuple):
    method: str
    #: The address, without its query.
    url: str
    began: float


class Tab:
    def __init__(
        self,
        devtools: DevTools,
        attached: Json,
        config: BrowserConfig,
        listener: Callable[["Tab", str, Json], None],
    ) -> None:
        """`attached` is the event that announced the tab. `listener` gets each event after it."""
        self.devtools, self._listener = devtools, listener
        self._reader_script = reader_script(config.is_shared)
        self.session, info = attached["sessionId"], attached["targetInfo"]
        self.id: str = info["targetId"]  # also the id of its main frame
        self.context_id: str = info.get("browserContextId", "")
        self.page: Page | None = None
        self.url = "about:blank"
        self.closed = False
        self.scale = 1.0
        self.zoom: float = 1
        #: It lays pages out as a phone does, which scales a page to fit and shows a part of it.
        self.is_mobile = False
        self.page_scale, self.view_offset = 1.0, (0.0, 0.0)
        #: The page's width and height, as last read.
        self.view_size = (0, 0)
        #: How many documents the main frame has had, and the HTTP method that gave the latest.
        self.loads, self.method, self._asked_method = 0, "GET", "GET"
        #: The event with which the page last asked for files.
        self.file_request: Json | None = None
        #: For each frame: the execution context of the page's own world, the unique and the
        #: numbered id of the reader's, and its parent.
        self.contexts: dict[str, str] = {}
        self._readers: dict[str, tuple[str, int]] = {}
        self.parents: dict[str, str] = {}
        #: Grows with each new document in any frame.
        self.documents = 0
        #: Grows whenever a request or a navigation starts or ends.
        self.activity = 0
        #: The main frame awaits a new document. Until it comes, Chromium holds back our calls.
        self.navigating = False
        #: It has come, but its markup or the scripts that hold that up are still on their way.
        self.parsing = False
        #: What the scripts have seen in use, such as "storage", "clipboard" and "closed root".
        self.traces: set[str] = set()
        #: For each frame, Chromium's word for what last asked it to navigate, and where to.
        self.navigation_reasons: dict[str, tuple[str, str]] = {}
        self.dialogs: list[Json] = []
        #: The origins that have answered, and the requests that got no answer: url, kind, cause.
        self.answered: set[str] = set()
        self.unserved: list[tuple[str, str, str]] = []
        #: The requests that may outlive their document, whether a step waits for them or not.
        self.open_requests: set[str] = set()
        #: When each request began that a script made, that is no GET, and that has no answer yet.
        self.open_writes: dict[str, float] = {}
        #: The event with which the latest dialog opened.
        self.last_dialog: Json = {}
        #: What a native drag that has just begun carries.
        self.dragged: Json | None = None
        self._loading: set[str] = set()
        #: The addresses that `browser.settle_ignore` lists, and the open requests for them.
        self._is_ignored = url_pattern(config.settle_ignore).match
        self._ignored: set[str] = set()
        self._requests: dict[str, _AwaitedRequest] = {}
        #: The slowest of those that have ended, with its seconds.
        self._slowest: tuple[float, _AwaitedRequest] | None = None
        self._request_counts: Counter[str] = Counter()
        self._polled: set[str] = set()
        self._announced: dict[str, float] = {}
        devtools.listen(self.session, partial(devtools.handle, self._on_event))
        for domain in ("Inspector", "Page", "Runtime", "DOMStorage"):
            self.post(f"{domain}.enable")
        self.post("Runtime.addBinding", {"name": BINDING})
        self.post("Page.setInterceptFileChooserDialog", {"enabled": True})
        reader = {"source": self._reader_script, "worldName": NAME}
        self.post("Page.addScriptToEvaluateOnNewDocument", reader)
        if config.clock == "virtual":
            self.post("Animation.enable")
            self.post("Animation.setPlaybackRate", {"playbackRate": 0})

    def post(self, method: str, params: Json | None = None) -> Reply:
        return self.devtools.post(method, params, self.session)

    def call(self, method: str, params: Json | None = None) -> Json:
        return self.devtools.result(self.post(method, params))

    def send_input(self, method: str, event: Json) -> None:
        """Waits until the page has taken the event, which may close its tab."""
        try:
            self.call(method, event)
        except ProtocolError:
            if not self.devtools.wait_until(lambda: self.closed, time.monotonic() + _CLOSING_S):
                raise

    def ask(
        self, function: str, *arguments: Any, frame: str | None = None, options: Json | None = None
    ) -> Reply:
        """Starts a function of the reader, which the page can neither see nor disturb."""
        context, _ = self._readers.get(frame or self.id, _NO_CONTEXT)
        return self._evaluate(function, arguments, context, options or {"returnByValue": True})

    def ask_page(self, function: str, *arguments: Any, frame: str | None = None) -> Reply:
        """Starts a function of the script in the page's own world."""
        context = self.contexts.get(frame or self.id, _NO_CONTEXT[0])
        options = {"returnByValue": True, "awaitPromise": True}
        return self._evaluate(function, arguments, context, options)

    def ask_frames(self, function: str, *arguments: Any) -> dict[str, Any]:
        """Calls a function of the page script in every frame. Returns the answers by frame."""
        return self._ask_each(self.ask_page, function, arguments)

    def ask_readers(self, function: str, *arguments: Any) -> dict[str, Any]:
        """Calls a function of the reader in every frame. Returns the answers by frame."""
        return self._ask_each(self.ask, function, arguments)

    def _ask_each(
        self, ask: Callable[..., Reply], function: str, arguments: tuple[Any, ...]
    ) -> dict[str, Any]:
        replies = {x: ask(function, *arguments, frame=x) for x in list(self.contexts)}
        # A frame may have gone, or have no script.
        answers = {frame: self.answer_unless_leaving(reply) for frame, reply in replies.items()}
        return {frame: answer for frame, answer in answers.items() if answer is not None}

    def stop_scripts(self) -> Reply:
        """Leaves the page no way to store or send anything as it goes."""
        if "deferred request" in self.traces:
            for frame in list(self.contexts):
                self.ask_page("dropDeferred", frame=frame)
        return self.post("Emulation.setScriptExecutionDisabled", {"value": True})

    def _evaluate(self, function: str, arguments: object, context: str, options: Json) -> Reply:
        # Arguments travel as JSON, so text stays text.
        expression = f"{NAME}.{function}({json.dumps(arguments)[1:-1]})"
        return self.post(
            "Runtime.evaluate", {"expression": expression, "uniqueContextId": context, **options}
        )

    def result(self, reply: Reply) -> Json:
        result = self.devtools.result(reply)
        if "exceptionDetails" in result:
            raise ProtocolError(result["result"].get("description", "the page script failed"))
        return result["result"]  # type: ignore[no-any-return]

    def answer(self, reply: Reply) -> Any:
        return self.result(reply).get("value")

    def answer_unless_leaving(self, reply: Reply, deadline: float = math.inf) -> Any:
        """Returns None if the call failed, or a navigation, a close or `deadline` came first."""
        self.devtools.wait_until(lambda: reply.done or self.navigating or self.closed, deadline)
        with contextlib.suppress(ProtocolError):
            return self.answer(reply) if reply.done else None
        return None

    def reader_context(self, frame: str) -> str:
        """Returns the reader's context. New tabs and error pages first get a reader."""
        if frame not in self._readers:
            made = self.call("Page.createIsolatedWorld", {"frameId": frame, "worldName": NAME})
            source = {"expression": self._reader_script, "contextId": made["executionContextId"]}
            self.call("Runtime.evaluate", source)
        return self._readers.get(frame, _NO_CONTEXT)[0]

    def reader_number(self, frame: str) -> int:
        return self._readers.get(frame, _NO_CONTEXT)[1]

    def scale_screen(self, width: int, height: int, scale: float) -> None:
        """Scales the tab for good, which costs far less than scaling each screenshot."""
        self.scale = scale
        size = {"width": width, "height": height, "mobile": self.is_mobile}
        self.call("Emulation.setDeviceMetricsOverride", {**size, "deviceScaleFactor": scale})

    def measure(self) -> None:
        """Reads how a phone has scaled its page, and which part it shows."""
        if self.is_mobile and (found := self.answer_unless_leaving(self.ask("visualView"))):
            self.page_scale, self.view_offset = found[0], (found[1], found[2])

    @property
    def magnification(self) -> float:
        """Pixels of the screen to one of the page's."""
        return self.zoom * self.page_scale

    @property
    def is_unborn_popup(self) -> bool:
        return self.page is None and self.documents == 0

    @property
    def busy(self) -> bool:
        expected = max(self._announced.copy().values(), default=0) > time.monotonic()
        # A frame goes on loading until its last picture or script has come, ignored or not.
        is_loading = self._loading and (self.parsing or not self._ignored)
        return bool(is_loading or self._requests or self.navigating or expected)

    def forget_pending(self) -> None:
        """Stops waiting for what is under way, since the coming action did not set it off."""
        self.parsing, self._slowest = False, None
        self._loading.clear()
        self._requests.clear()
        self._request_counts.clear()
        self._announced.clear()
        self.unserved.clear()

    def take_slowest_request(self) -> str | None:
        """Names the awaited request, open or ended, that took longest since the last call."""
        timed = [(time.monotonic() - x.began, x) for x in self._requests.copy().values()]
        ended, self._slowest = self._slowest, None
        if not (timed := [*timed, ended] if ended else timed):
            return None
        _, request = max(timed)
        return f"{request.method} {without_credentials(request.url):.200}"

    def take_dialogs(self) -> list[Json]:
        dialogs, self.dialogs = self.dialogs, []
        return dialogs

    def take_file_request(self) -> Json | None:
        request, self.file_request = self.file_request, None
        return request

    def note_stall(self) -> None:
        self.unserved += [(x.url, "Document", "no answer") for x in self._requests.copy().values()]

    def popup_arrived(self) -> None:
        self._announced.pop("window", None)

    def ignore_polling(self) -> None:
        """Stops waiting for the addresses that a page which never settled keeps asking for."""
        self._polled |= {url for url, count in self._request_counts.copy().items() if count >= 3}

    def _on_event(self, method: str, params: Json) -> None:
        domain, _, event = method.partition(".")
        if domain == "Network":
            self._on_network(event, params)
        elif domain == "Page":
            self._on_page(event, params)
        elif event == "executionContextCreated":
            context = params["context"]
            if context.get("auxData", {}).get("isDefault"):
                self.contexts[context["auxData"]["frameId"]] = context["uniqueId"]
            elif context["name"] == NAME:
                self._readers[context["auxData"]["frameId"]] = context["uniqueId"], context["id"]
        elif event == "executionContextDestroyed":
            gone = params["executionContextUniqueId"]
            self.contexts = {frame: each for frame, each in self.contexts.items() if each != gone}
            self._readers = {
                frame: each for frame, each in self._readers.items() if each[0] != gone
            }
        elif event == "executionContextsCleared":
            self.contexts, self._readers = {}, {}
        elif event == "dragIntercepted":
            self.dragged = params["data"]
        elif event == "targetCrashed":
            self.devtools.fail(TAB_CRASHED)
        self._listener(self, method, params)

    def _on_network(self, event: str, params: Json) -> None:
        if event in _REQUEST_ENDS:
            self.open_requests.discard(params["requestId"])
            self._ignored.discard(params["requestId"])
        if event in (*_REQUEST_ENDS, "responseReceived"):
            self.open_writes.pop(params["requestId"], None)
        if event == "requestWillBeSent":
            kind, method = params.get("type"), params["request"]["method"]
            # A report, such as of a breach of the page's policy, is of the kind "Other".
            if kind in ("Fetch", "Ping") or (kind == "Other" and method != "GET"):
                self.open_requests.add(params["requestId"])
            is_own_document = kind == "Document" and params.get("frameId") == self.id
            if is_own_document:
                self._asked_method = method
            if self._is_ignored(params["request"]["url"]) and not is_own_document:
                self._ignored.add(params["requestId"])
                self._requests.pop(params["requestId"], None)  # it was redirected there
                return
            if kind in ("Fetch", "XHR") and method != "GET":
                self.open_writes[params["requestId"]] = time.monotonic()
            url = params["request"]["url"].partition("?")[0]
            # A worker's script is reported as finished to the worker alone.
            awaited = kind not in _UNAWAITED_REQUESTS and params["loaderId"]
            if awaited and url not in self._polled and not url.startswith("data:"):
                self._requests[params["requestId"]] = _AwaitedRequest(method, url, time.monotonic())
                self._request_counts[url] += 1
                self.activity += 1
        elif event in _REQUEST_ENDS and (request := self._requests.pop(params["requestId"], None)):
            self.activity += 1
            timed = time.monotonic() - request.began, request
            self._slowest = max(timed, self._slowest or timed)
            if params.get("errorText", "").removeprefix("net::").startswith(NO_ANSWER):
                self.unserved.append((request.url, params["type"], params["errorText"]))
        elif event == "responseReceived":
            url, status = params["response"]["url"], params["response"]["status"]
            self.answered.add(origin(url))
            if status in GATEWAY_ERRORS:
                self.unserved.append((url, params["type"], f"HTTP {status}"))

    def _on_page(self, event: str, params: Json) -> None:
        frame = params.get("frameId") or params.get("frame", {}).get("id", "")
        if event == "frameRequestedNavigation":
            self.navigation_reasons[frame] = params["reason"], params["url"].partition("#")[0]
        if event == "frameDetached":
            self.parents.pop(frame, None)
            self.navigation_reasons.pop(frame, None)
        elif _NEW_FRAME in self._polled and frame in self.parents and event != "frameNavigated":
            return
        match event:
            case "frameAttached":
                self.parents[frame] = params["parentFrameId"]
                self._request_counts[_NEW_FRAME] += 1
                return
            case "javascriptDialogOpening":
                self.dialogs.append({"type": params["type"], "message": params["message"]})
                self.last_dialog = params
                return
            case "fileChooserOpened":
                self.file_request = params
                return
            case "frameRequestedNavigation" | "windowOpen":
                here = params.get("disposition") == "currentTab"
                self._announced[frame if here else "window"] = time.monotonic() + _ANNOUNCEMENT_S
                self.activity += 1
                return
            case "domContentEventFired":
                self.parsing = False
                return
            case "frameStartedNavigating":
                self.navigating |= (
                    frame == self.id and "ameDocument" not in params["navigationType"]
                )
            case "frameStartedLoading":
                self._loading.add(frame)
            case "frameNavigated":
                self._on_new_document(params["frame"])
            case "navigatedWithinDocument":
                self.url = params["url"] if frame == self.id else self.url
            case "frameStoppedLoading" | "frameDetached":
                self._loading.discard(frame)
                if frame == self.id and self.navigating and self.is_unborn_popup:
                    # It led to a download or to nothing, and a browser would close it too.
                    self.devtools.post("Target.closeTarget", {"targetId": self.id})
                self.navigating &= frame != self.id
                self.parsing &= frame != self.id
            case _:
                return
        self._announced.pop(frame, None)
        self.activity += frame == self.id or _NEW_FRAME not in self._polled

    def _on_new_document(self, frame: Json) -> None:
        self.documents += 1
        if frame["id"] == self.id:
            self.url = frame["url"] + frame.get("urlFragment", "")
            self.loads, self.method, self._asked_method = self.loads + 1, self._asked_method, "GET"
            self.navigating, self.parsing = False, self.id in self._loading
            # The old document's frames and requests may end without a word.
            self._loading &= {self.id}
            self._requests.clear()
            self._ignored.clear()
            self.open_writes.clear()
            self.parents.clear()
            self._polled.clear()
