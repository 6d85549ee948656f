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
Listener = Callable[[str, Json], None]
_PUMP_INTERVAL_S = 0.015


class ProtocolError(Exception):
    """Chromium refused a call, mostly because its frame or tab has just gone."""


class Reply:
    __slots__ = ("caller", "done", "error", "result", "session")

    def __init__(self, session: str, caller: "DevTools") -> None:
        self.session, self.caller = session, caller
        self.done = False
        self.result: Json = {}
        self.error: str | None = None


class Connection:
    """The socket to one Chromium, and the thread that reads it."""

    def __init__(self, url: str) -> None:
        self._socket = websocket.create_connection(
            url, timeout=30, suppress_origin=True, skip_utf8_validation=True, http_no_proxy=["*"]
        )
        self._socket.settimeout(None)
        self._ids = itertools.count(1)
        #: Held while a message is handled, so that no waiter sees half of its effects.
        self.lock = threading.RLock()
        self.replies: dict[int, Reply] = {}
        #: By session, "" being the browser's.
        self.listeners: dict[str, tuple[Listener, DevTools]] = {}
        self.fault: str | None = None
        threading.Thread(target=self._read, name="rollout-devtools", daemon=True).start()

    def send(self, message: Json, reply: Reply) -> None:
        message["id"] = number = next(self._ids)
        self.replies[number] = reply
        try:
            self._socket.send(orjson.dumps(message))
        except (OSError, websocket.WebSocketException):
            self.fault = self.fault or "Chromium has gone"

    def close(self) -> None:
        self.fault = self.fault or "Chromium was closed"
        with contextlib.suppress(OSError, AttributeError):
            self._socket.abort()

    def _read(self) -> None:
        try:
            while data := self._socket.recv_data()[1]:
                message = _decode(data)
                with self.lock:
                    self._dispatch(message)
        except (OSError, websocket.WebSocketException):
            pass
        except Exception as error:
            self.fault = self.fault or f"a DevTools message could not be handled: {describe(error)}"
        self.fault = self.fault or "Chromium has gone"
        self._socket.shutdown()

    def _dispatch(self, message: Json) -> None:
        if "id" not in message:
            if listening := self.listeners.get(message.get("sessionId", "")):
                listener, owner = listening
                listener(message["method"], message.get("params", {}))
                owner.notify()
        elif reply := self.replies.pop(message["id"], None):
            reply.result = message.get("result", {})
            reply.error = message["error"]["message"] if "error" in message else None
            reply.done = True
            reply.caller.notify()


class DevTools:
    """One user of a connection. It waits for its own messages, and can fail alone."""

    def __init__(self, connection: Connection, pump: Callable[[], None] = lambda: None) -> None:
        """`pump` is called during waits, so that a task's own Playwright handlers get to run."""
        self._connection, self._pump = connection, pump
        self._changed = threading.Condition(connection.lock)
        self._fault: str | None = None
        self._awaited: list[Callable[[], object]] = []

    @property
    def fault(self) -> str | None:
        return self._fault or self._connection.fault

    def listen(self, session: str, listener: Listener) -> None:
        """It runs on the connection's thread, and must not wait."""
        self._connection.listeners[session] = listener, self

    def post(self, method: str, params: Json | None = None, session: str = "") -> Reply:
        """Send a call without waiting for it."""
        message: Json = {"method": method, "params": params or {}}
        if session:
            message["sessionId"] = session
        self._connection.send(message, reply := Reply(session, self))
        return reply

    def result(self, reply: Reply) -> Json:
        # The supervisor's deadline ends this wait, by giving up the slot.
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
                self._awaited.append(condition)
                try:
                    met = self._changed.wait_for(lambda: self.fault or condition(), patience)
                finally:
                    self._awaited.remove(condition)
            if self.fault:
                raise EpisodeFailure(FailureKind.BROWSER, self.fault)
            if met or time.monotonic() >= deadline:
                return bool(met)
            self._pump()

    def notify(self) -> None:
        """Most messages end no wait, and to wake a thread costs more than to ask."""
        with self._changed:
            if self.fault or any(condition() for condition in self._awaited):
                self._changed.notify_all()

    def end_session(self, session: str) -> None:
        self._connection.listeners.pop(session, None)
        for number, reply in list(self._connection.replies.items()):
            if reply.session == session:
                self._connection.replies.pop(number, None)
                reply.error, reply.done = "the tab has closed", True

    def fail(self, cause: str) -> None:
        self._fault = self.fault or cause
        self.notify()


def _decode(data: bytes) -> Json:
    try:
        return orjson.loads(data)  # type: ignore[no-any-return]
    except orjson.JSONDecodeError:
        # A page's text can hold half a surrogate pair, which neither orjson nor Parquet takes.
        text = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
        return json.loads(text.encode(errors="replace"))  # type: ignore[no-any-return]
