"""A DevTools connection: calls that can be in flight together, and events as they arrive."""

import contextlib
import itertools
import json
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from rollout.core.errors import EpisodeFailure, FailureKind, describe
from rollout.core.text import storable

logger = logging.getLogger("rollout")
Json = dict[str, Any]
Listener = Callable[[str, Json], None]
_PUMP_INTERVAL_S = 0.015
#: The relay tells the answers to our calls from Playwright's by their ids.
_FIRST_ID = 10**9
_READ_BYTES = 2**18


class ProtocolError(Exception):
    """Chromium refused a call, mostly because its frame or tab has just gone."""


class Interrupted(Exception):
    """A wait was given up, since its page has stopped for a dialog."""


class Reply:
    __slots__ = ("caller", "done", "error", "result", "session")

    def __init__(self, session: str, caller: "DevTools") -> None:
        self.session, self.caller = session, caller
        self.done = False
        self.result: Json = {}
        self.error: str | None = None


class DevToolsSocket:
    """Our session with one Chromium, through `js/relay.js`, and the thread that reads it."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(path)
        self._sending, self._messages = threading.Lock(), self._receive()
        self._write({"id": _FIRST_ID, "method": "Target.attachToBrowserTarget"})
        if (attached := next(self._messages, None)) is None:
            raise ConnectionError("Chromium exited as soon as it had started")
        self._browser_session: str = attached["result"]["sessionId"]
        self._ids = itertools.count(_FIRST_ID + 1)
        #: Held while a message is handled, so that no waiter sees half of its effects.
        self.lock = threading.RLock()
        self.replies: dict[int, Reply] = {}
        #: The listener of each session. The browser's session is "".
        self.listeners: dict[str, Listener] = {}
        self.fault: str | None = None
        threading.Thread(target=self._read, name="rollout-devtools", daemon=True).start()

    def send(self, message: Json, reply: Reply) -> None:
        message["id"] = number = next(self._ids)
        self.replies[number] = reply
        try:
            self._write({"sessionId": self._browser_session} | message)
        except OSError:
            self.fault = self.fault or "Chromium has gone"

    def close(self) -> None:
        self.fault = self.fault or "Chromium was closed"
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _write(self, message: Json) -> None:
        with self._sending:
            self._socket.sendall(orjson.dumps(message) + b"\0")

    def _receive(self) -> Iterator[Json]:
        """Yields each message, which ends with a zero byte."""
        pieces: list[bytes] = []
        while chunk := self._socket.recv(_READ_BYTES):
            *ends, rest = chunk.split(b"\0")
            for end in ends:
                yield _decode(b"".join([*pieces, end]))
                pieces = []
            pieces.append(rest)

    def _read(self) -> None:
        try:
            for message in self._messages:
                with self.lock:
                    try:
                        self._dispatch(message)
                    except Exception:  # the browser's other episodes go on
                        logger.exception("a DevTools message could not be handled")
        except OSError:
            pass
        except Exception as error:
            self.fault = self.fault or f"a DevTools message could not be read: {describe(error)}"
        self.fault = self.fault or "Chromium has gone"
        self._socket.close()

    def _dispatch(self, message: Json) -> None:
        if "id" not in message:
            session = message["sessionId"]
            if listener := self.listeners.get("" if session == self._browser_session else session):
                listener(message["method"], message.get("params", {}))
        elif reply := self.replies.pop(message["id"], None):
            reply.result = message.get("result", {})
            reply.error = message["error"]["message"] if "error" in message else None
            reply.done = True
            reply.caller.notify()


class DevTools:
    """One user of a connection. It waits for its own messages, and can fail alone."""

    def __init__(self, connection: DevToolsSocket, pump: Callable[[], None] = lambda: None) -> None:
        """`pump` is called during waits, so that a task's own Playwright handlers get to run."""
        self._connection, self._pump = connection, pump
        self._changed = threading.Condition(connection.lock)
        self._fault: str | None = None
        self._awaited: list[Callable[[], object]] = []
        self._is_interrupted: Callable[[], object] = bool

    @property
    def fault(self) -> str | None:
        return self._fault or self._connection.fault

    def listen(self, session: str, listener: Listener) -> None:
        """The listener runs on the connection's thread, and must not wait."""
        self._connection.listeners[session] = listener

    def handle(self, handler: Callable[..., None], *event: Any) -> None:
        """Calls the handler of an event. If that raises, no other user of the connection fails."""
        try:
            handler(*event)
        except Exception as error:
            self.fail(f"a DevTools event could not be handled: {describe(error)}")
        self.notify()

    def post(self, method: str, params: Json | None = None, session: str = "") -> Reply:
        """Sends a call without waiting for it."""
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

    def pause(self, seconds: float) -> None:
        """Waits as `wait_until` does, for nothing but the time."""
        self.wait_until(lambda: False, time.monotonic() + seconds)

    def wait_until(self, condition: Callable[[], object], deadline: float = math.inf) -> bool:
        """Returns False if the monotonic `deadline` came first. Raises if there is a fault."""
        while True:
            if self._is_interrupted() and not condition():
                raise Interrupted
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

    @contextlib.contextmanager
    def until(self, is_interrupted: Callable[[], object]) -> Iterator[None]:
        """Leaves the block, with no error, at the first wait during which that holds."""
        before, self._is_interrupted = self._is_interrupted, is_interrupted
        try:
            with contextlib.suppress(Interrupted):
                yield
        finally:
            self._is_interrupted = before

    def notify(self) -> None:
        """Wakes the waiting threads, but only if a wait is over, since waking is costly."""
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
        return json.loads(storable(text))  # type: ignore[no-any-return]
