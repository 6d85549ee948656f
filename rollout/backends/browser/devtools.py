"""A DevTools connection: calls that can be in flight together, and events as they arrive."""

import contextlib
import itertools
import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any

import orjson
import websocket

from rollout.errors import EpisodeFailure, FailureKind, describe

Json = dict[str, Any]
_PUMP_INTERVAL_S = 0.015


class ProtocolError(Exception):
    """Chromium refused a call, mostly because its frame or tab has just gone."""


class Reply:
    __slots__ = ("done", "error", "result", "session")

    def __init__(self, session: str) -> None:
        self.session = session
        self.done = False
        self.result: Json = {}
        self.error: str | None = None


class DevTools:
    def __init__(self, url: str, pump: Callable[[], None]) -> None:
        """`pump` is called during waits, so that a task's own Playwright handlers get to run."""
        self._pump = pump
        self._socket = websocket.create_connection(
            url, timeout=30, suppress_origin=True, skip_utf8_validation=True, http_no_proxy=["*"]
        )
        self._socket.settimeout(None)
        self._ids = itertools.count(1)
        self._replies: dict[int, Reply] = {}
        self._changed = threading.Condition()
        #: By session, "" being the browser's. They run on the reading thread and must not wait.
        self.listeners: dict[str, Callable[[str, Json], None]] = {}
        self.fault: str | None = None
        threading.Thread(target=self._read, name="rollout-devtools", daemon=True).start()

    def post(self, method: str, params: Json | None = None, session: str = "") -> Reply:
        """Send a call without waiting for it."""
        number, reply = next(self._ids), Reply(session)
        message: Json = {"id": number, "method": method, "params": params or {}}
        if session:
            message["sessionId"] = session
        self._replies[number] = reply
        try:
            self._socket.send(orjson.dumps(message))
        except (OSError, websocket.WebSocketException):
            self.fail("Chromium has gone")
        return reply

    def result(self, reply: Reply) -> Json:
        # The supervisor's deadline ends this wait, by ending the browser.
        self.wait_until(lambda: reply.done)
        if reply.error is not None:
            raise ProtocolError(reply.error)
        return reply.result

    def call(self, method: str, params: Json | None = None, session: str = "") -> Json:
        return self.result(self.post(method, params, session))

    def wait_until(self, condition: Callable[[], object], deadline: float = math.inf) -> bool:
        """False if the monotonic `deadline` came first. Raises if the browser or a tab is lost."""
        while True:
            with self._changed:
                patience = min(_PUMP_INTERVAL_S, deadline - time.monotonic())
                met = self._changed.wait_for(lambda: self.fault or condition(), patience)
            if self.fault:
                raise EpisodeFailure(FailureKind.BROWSER, self.fault)
            if met or time.monotonic() >= deadline:
                return bool(met)
            self._pump()

    def end_session(self, session: str) -> None:
        self.listeners.pop(session, None)
        for number, reply in list(self._replies.items()):
            if reply.session == session:
                self._replies.pop(number, None)
                reply.error, reply.done = "the tab has closed", True

    def fail(self, cause: str) -> None:
        with self._changed:
            self.fault = self.fault or cause
            self._changed.notify_all()

    def close(self) -> None:
        self.fail("Chromium was closed")
        with contextlib.suppress(OSError, AttributeError):
            self._socket.abort()

    def _read(self) -> None:
        try:
            while data := self._socket.recv_data()[1]:
                message = _decode(data)
                with self._changed:
                    self._dispatch(message)
                    self._changed.notify_all()
        except (OSError, websocket.WebSocketException):
            pass
        except Exception as error:
            self.fail(f"a DevTools message could not be handled: {describe(error)}")
        self.fail("Chromium has gone")
        self._socket.shutdown()

    def _dispatch(self, message: Json) -> None:
        if "id" not in message:
            if listener := self.listeners.get(message.get("sessionId", "")):
                listener(message["method"], message.get("params", {}))
        elif reply := self._replies.pop(message["id"], None):
            reply.result = message.get("result", {})
            reply.error = message["error"]["message"] if "error" in message else None
            reply.done = True


def _decode(data: bytes) -> Json:
    try:
        return orjson.loads(data)  # type: ignore[no-any-return]
    except orjson.JSONDecodeError:
        # A page's text can hold half a surrogate pair, which neither orjson nor Parquet takes.
        text = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
        return json.loads(text.encode(errors="replace"))  # type: ignore[no-any-return]
