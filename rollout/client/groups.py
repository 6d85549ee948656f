"""A client's groups, from their submission until the trainer has taken them."""

import asyncio
import contextlib
import threading
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError
from functools import partial
from typing import Any

from rollout.client import wire
from rollout.client.http import Connection
from rollout.types import Group


class RemoteFuture(Future[Group]):
    """It can be awaited too. A group that is taken here is left out of `RemotePool.groups`."""

    def __init__(self, on_claim: Callable[[], None]) -> None:
        super().__init__()
        self._on_claim = on_claim

    def result(self, timeout: float | None = None) -> Group:
        self._on_claim()
        return super().result(timeout)

    def __await__(self) -> Generator[Any, None, Group]:
        self._on_claim()
        return asyncio.wrap_future(self).__await__()


class RemoteGroups:
    """A thread asks for results while any are due. Each request acknowledges those before it."""

    def __init__(self, connection: Connection, reconnect_s: float) -> None:
        self._request = partial(connection.request, patience_s=reconnect_s)
        self._path = f"/queues/{uuid.uuid4().hex}"
        self._changed = threading.Condition()
        self._due: dict[str, RemoteFuture] = {}
        self._untaken: dict[str, RemoteFuture] = {}
        self._poller: threading.Thread | None = None
        self._received = 0
        self.has_queue = False

    def submit(self, body: wire.Json) -> RemoteFuture:
        name = uuid.uuid4().hex
        future = RemoteFuture(partial(self._forget, name))
        with self._changed:  # first, since the result may come before the answer to this
            self._due[name] = self._untaken[name] = future
        try:
            self._request("PUT", f"{self._path}/groups/{name}", body)
        except BaseException:
            self._forget(name)
            self._due.pop(name, None)
            raise
        future.add_done_callback(partial(self._on_done, name))
        with self._changed:
            self.has_queue = True
            if self._poller is None:
                self._poller = threading.Thread(
                    target=self._poll, name="rollout-results", daemon=True
                )
                self._poller.start()
        return future

    def take(self, timeout_s: float) -> RemoteFuture | bool:
        """A finished group's future, or whether any is still to come."""
        with self._changed:
            for name, future in self._untaken.items():
                if future.done() and not future.cancelled():
                    return self._untaken.pop(name)
            if self._untaken:
                self._changed.wait(timeout_s)
            return bool(self._untaken)

    def cancel_all(self, tell_server: bool = True) -> None:
        with self._changed:
            due = list(self._due.values())
            self._untaken.clear()
            if not tell_server:
                self._due.clear()
        for future in due:
            future.cancel()

    def close(self) -> None:
        self.cancel_all(tell_server=False)
        with contextlib.suppress(ConnectionError):
            if self.has_queue:
                self._request("DELETE", self._path, patience_s=0)

    def _forget(self, name: str) -> None:
        with self._changed:
            self._untaken.pop(name, None)
            self._changed.notify_all()

    def _on_done(self, name: str, future: Future[Group]) -> None:
        if future.cancelled():
            future.set_running_or_notify_cancel()  # which wakes `concurrent.futures.wait`
            self._forget(name)
            if self._due.pop(name, None):
                with contextlib.suppress(ConnectionError):
                    self._request("DELETE", f"{self._path}/groups/{name}", patience_s=0)
        with self._changed:
            self._changed.notify_all()

    def _poll(self) -> None:
        while True:
            with self._changed:
                is_last = not self._due
            try:
                body = {"after": self._received, "wait_s": 0 if is_last else 20}
                results = self._request("POST", f"{self._path}/results", body)
            except Exception as error:
                for name in list(self._due):
                    self._resolve(name, error)
                results, is_last = [], True
            for result in results:
                self._received = result["number"]
                self._resolve(result["id"], _outcome(result))
            with self._changed:
                if is_last and not (self._due or results):
                    self._poller = None
                    return

    def _resolve(self, name: str, outcome: Group | Exception | None) -> None:
        """On a thread of its own, since the future's callbacks may wait for other groups."""

        def resolve(future: RemoteFuture) -> None:
            with contextlib.suppress(InvalidStateError):
                if isinstance(outcome, Group):
                    future.set_result(outcome)
                else:
                    future.set_exception(outcome) if outcome else future.cancel()

        if future := self._due.pop(name, None):
            threading.Thread(target=resolve, args=[future], name="rollout-callback").start()


def _outcome(result: wire.Json) -> Group | Exception | None:
    if group := result.get("group"):
        return Group(**group | {"episodes": list(map(wire.read_episode, group["episodes"]))})
    return wire.read_error(result["error"]) if "error" in result else None
