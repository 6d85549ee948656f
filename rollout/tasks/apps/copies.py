"""Keeps an app's copies supplied: each address that is in use has its next copy starting."""

import contextlib
import http.client
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from rollout.core.errors import Cause, ConfigError, EpisodeFailure, FailureKind, describe
from rollout.tasks.apps.processes import CopyProcess, ForkServer, StartError
from rollout.tasks.apps.relay import Relay

#: So many apps of one process may have copies waiting.
_MOST_SUPPLIES = 8
_supplies: dict["Recipe", "Supply"] = {}
_choosing = threading.Lock()


@dataclass(frozen=True)
class Recipe:
    """The arguments of an `App`."""

    command: str | tuple[str, ...]
    python: str | None
    state: Path | None
    ready: str | Callable[["AppCopy"], object] | None
    start_s: float

    def __str__(self) -> str:
        words = self.command if isinstance(self.command, str) else " ".join(self.command)
        return f"the app `{self.python or words:.200}`"


class AppCopy:
    """One running copy of an `App`."""

    def __init__(self, relay: Relay, process: CopyProcess, release: Callable[[], None]) -> None:
        #: Its address, with no slash at the end. Later copies get the same one.
        self.url = relay.url
        #: Its own folder of state, from which a task reads what the agent has done.
        self.state = process.state
        self._relay, self._process, self._release = relay, process, release
        self._once = threading.Lock()

    def fault(self) -> str | None:
        """Says how the copy has failed, if it has."""
        if self._process.has_ended or self._relay.was_refused:
            return f"the app has stopped. {self._process.output()}"
        return None

    def close(self) -> None:
        """Ends its processes, and deletes its folder."""
        if self._once.acquire(blocking=False):
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


#: An address, and the copy that will have it next.
_Spare = tuple[Relay, "Future[CopyProcess]"]


class Supply:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._lock = recipe, threading.Lock()
        self._fork_server = ForkServer(recipe.python, recipe.start_s) if recipe.python else None
        self._idle: list[_Spare] = []
        self._in_use = 0
        self._has_worked = self._is_closed = False

    def take(self) -> AppCopy:
        with self._lock:
            self._is_closed, self._in_use = False, self._in_use + 1
            relay, coming = self._idle.pop() if self._idle else (Relay(), None)
        process: CopyProcess | None = None
        following: Future[CopyProcess] | None = None

        def release() -> None:
            relay.lead_to(None)
            if process:
                process.close()
            self._give_back(relay, following)

        try:
            process = _unless_ended(coming) or self._launch(relay)
            relay.lead_to(process.port)
            self._await_ready(copy := AppCopy(relay, process, release), process)
            relay.lead_to(process.port)  # which forgets that it refused while it started
        except BaseException as error:
            release()
            if not isinstance(error, StartError | OSError):
                raise
            message = f"{self._recipe} did not start: {error}"
            if self._has_worked or isinstance(error, TimeoutError):  # as on a busy node
                raise EpisodeFailure(FailureKind.SITE, message, Cause.MACHINE) from None
            raise ConfigError(message) from None
        self._has_worked, following = True, self._launch_ahead(relay)
        return copy

    def close(self) -> None:
        """Ends the spare copies. Those in use go on, and are not replaced."""
        with self._lock:
            self._is_closed, idle, self._idle = True, self._idle, []
        for relay, coming in idle:
            _discard(relay, coming)
        with self._lock:
            if self._fork_server and not self._in_use:
                self._fork_server.close()

    def _give_back(self, relay: Relay, following: "Future[CopyProcess] | None") -> None:
        with self._lock:
            self._in_use -= 1
            if following:
                self._idle.append((relay, following))
        if not following:
            relay.close()
        if self._is_closed:
            self.close()

    def _launch(self, relay: Relay) -> CopyProcess:
        if (state := self._recipe.state) and not state.is_dir():
            raise StartError(f"its state {state} is not a folder on this node.")
        process = CopyProcess(relay.url, state)
        try:
            if self._fork_server:
                process.fork(self._fork_server)
            else:
                process.run(self._recipe.command)
        except BaseException:
            process.close()
            raise
        return process

    def _launch_ahead(self, relay: Relay) -> "Future[CopyProcess]":
        coming: Future[CopyProcess] = Future()

        def launch() -> None:
            try:
                coming.set_result(self._launch(relay))
            except Exception as error:
                coming.set_exception(error)

        threading.Thread(target=launch, name="rollout-app", daemon=True).start()
        return coming

    def _await_ready(self, copy: AppCopy, process: CopyProcess) -> None:
        ready, started = self._recipe.ready, time.monotonic()
        deadline = started + self._recipe.start_s
        while True:
            try:
                if ready(copy) if callable(ready) else _answers(copy.url, ready, deadline):
                    return
                last = "it returned a false value"
            except Exception as error:  # as when it is not listening yet
                last = str(error) if isinstance(error, StartError) else describe(error)
            if process.has_ended:
                raise StartError(f"it exited, and must stay in the foreground. {process.output()}")
            if (now := time.monotonic()) > deadline:
                raise TimeoutError(
                    f"it was not ready within start_s={self._recipe.start_s:g} ({last}). Have it "
                    f"listen on {{port}} or $PORT, and check `ready`. {process.output()}"
                )
            time.sleep(min(0.1, 0.005 + (now - started) / 10))


def supply_of(recipe: Recipe) -> Supply:
    """Returns the process's supply for the recipe, and closes that which was used longest ago."""
    with _choosing:
        supply = _supplies[recipe] = (
            _supplies.pop(recipe) if recipe in _supplies else Supply(recipe)
        )
        oldest = _supplies.pop(next(iter(_supplies))) if len(_supplies) > _MOST_SUPPLIES else None
    if oldest:
        oldest.close()
    return supply


def _unless_ended(coming: "Future[CopyProcess] | None") -> CopyProcess | None:
    if not coming or coming.exception():
        return None
    if (process := coming.result()).has_ended:
        process.close()
        return None
    return process


def _discard(relay: Relay, coming: "Future[CopyProcess]") -> None:
    relay.close()
    if not coming.exception():
        coming.result().close()


def _answers(url: str, path: str | None, deadline: float) -> bool:
    left_s = max(0.1, deadline - time.monotonic())
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=left_s)
    with contextlib.closing(connection):
        connection.request("GET", quote(path or "/", safe="/?&=%"))
        if (status := connection.getresponse().status) >= (400 if path else 500):
            raise StartError(f"{path or '/'} answers with {status}")
    return True
