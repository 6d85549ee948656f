"""`rollout.RemotePool`, and its transport over the network."""

import os
import weakref
from functools import partial
from typing import Any

from rollout.core.errors import ConfigError, suggest
from rollout.core.types import Platform
from rollout.pool.future import GroupFuture
from rollout.pool.pool import BasePool
from rollout.pool.transport import PoolStatus, Submission, TaskStats
from rollout.remote.http import HttpClient
from rollout.remote.queue import RemoteQueue
from rollout.remote.stepper import RemoteStepper
from rollout.remote.wire import TOKEN_VARIABLE


class RemotePool(BasePool):
    """The pool of a `rollout serve`, with the methods of `Pool`.

    The token is that of ROLLOUT_TOKEN, unless one is given. A server that is out of reach is
    tried again for `reconnect_s`. Closing the pool cancels its groups, and the server goes on.

        with rollout.RemotePool("http://127.0.0.1:8800") as pool:
            group = pool.submit("miniwob.click-button", seed=0, size=8).result()

    `url` is the server's address. These things differ from a `Pool`:

    - A session gives its actor back when an episode ends, and its `fork` raises `ForkError`.
      Its observations lack `axtree_object`. Make conversations with `session.conversation()`,
      since the server knows the task's actions.
    - If the connection breaks during an episode, `step` raises `EpisodeFailure` with the
      cause `machine`. A `reset` or a group raises `ConnectionError` after `reconnect_s`.
    - Groups and a pause do not survive a restart of the server. Their futures raise, but
      later groups work. The policy version does survive, since the server takes the highest
      that its clients tell it, until one sets another.
    - Groups are fetched as they finish, and `max_staleness` no longer applies to one that has
      arrived.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8800",
        *,
        token: str | None = None,
        reconnect_s: float = 300.0,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ConfigError(
                f"expected an address such as http://127.0.0.1:8800, not {url!r:.80}."
            )
        self._reopen = partial(RemotePool, url, token=token, reconnect_s=reconnect_s)
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        super().__init__(RemoteTransport(HttpClient(url.rstrip("/"), token, reconnect_s)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled pool becomes a new connection to the server, with no groups or sessions."""
        return self._reopen, ()


class RemoteTransport:
    """Carries a pool's calls to a server."""

    def __init__(self, http: HttpClient) -> None:
        self._http, self.queue = http, RemoteQueue(http)
        self.groups = self.queue.groups
        platforms = [Platform(**each) for each in http.request("GET", "/platforms", patient=False)]
        tasks = http.request("GET", "/tasks", patient=False)
        self._platforms = {str(task["id"]): platforms[int(task["platform"])] for task in tasks}
        self._steppers: weakref.WeakSet[RemoteStepper] = weakref.WeakSet()

    def tasks(self) -> list[str]:
        return list(self._platforms)

    def status(self) -> PoolStatus:
        status = self._http.request("GET", "/status")
        del status["max_sessions"]
        return PoolStatus(**status)

    def task_stats(self) -> dict[str, TaskStats]:
        found = self._http.request("GET", "/task-stats")
        return {task: TaskStats(**stats) for task, stats in found.items()}

    def set_version(self, version: int) -> None:
        self._http.request("PUT", "/policy-version", {"version": version})

    def set_paused(self, is_paused: bool) -> None:
        self._http.request("POST", "/pause" if is_paused else "/resume")

    def submit(self, submission: Submission) -> GroupFuture:
        return self.queue.submit(submission)

    def stepper(
        self, task: str, task_kwargs: dict[str, Any], wait_s: float | None
    ) -> RemoteStepper:
        problem = {"task": task, "task_kwargs": task_kwargs, "wait_s": wait_s}
        self._steppers.add(stepper := RemoteStepper(self._http, problem, self._platform(task)))
        return stepper

    def max_sessions(self, task: str) -> int | None:
        backend = self._platform(task).name
        count: int | None = self._http.request("GET", "/status")["max_sessions"][backend]
        return count

    def close(self) -> None:
        for stepper in list(self._steppers):
            stepper.close()
        self.groups.cancel()
        self.queue.delete()
        self._http.close()
        self.groups.wait_for_callbacks()

    def _platform(self, task: str) -> Platform:
        if task not in self._platforms:
            hint = suggest(str(task), self._platforms)
            raise ConfigError(f"'{task}' is not among the server's `tasks`. {hint}")
        return self._platforms[task]
