"""The Ray actor."""

import contextlib
import sys
import tempfile
from typing import Any, TextIO

import ray

from rollout.backends.watchdog import ProcessGuard
from rollout.cluster.calls import ActorState, Call, CallResult, Value
from rollout.cluster.shipping import PackedPlan
from rollout.episodes.log import EpisodeLog
from rollout.episodes.plan import Plan
from rollout.errors import EpisodeFailure


class EnvActor:
    """Owns one browser or device, and runs the driver's calls on it."""

    def __init__(self) -> None:
        # So that the temporary files of tasks go with the actor too.
        tempfile.tempdir = tempfile.mkdtemp(prefix="rollout-")
        self._process_guard = ProcessGuard()
        self._process_guard.add(folders=[tempfile.tempdir])
        self._state = ActorState()
        sys.stderr = _LoggedStream(sys.stderr, self._state.runner.log)
        self._plans: dict[str, Plan] = {}

    def node(self) -> CallResult[str]:
        return CallResult(ray.get_runtime_context().get_node_id())

    def run(self, call: Call[Value], plan_id: str, packed: PackedPlan | None) -> CallResult[Value]:
        """The first call for each plan brings it along."""
        if packed:
            opened = self._state.attempt(packed.open)
            if not opened.ok:
                return CallResult(None, opened.failure, opened.fatal, tainted=True)
            self._plans[plan_id] = opened.get()
        return self._state.attempt(lambda: call.run(self._state, self._plans[plan_id]))

    def close(self) -> None:
        with contextlib.suppress(EpisodeFailure):
            self._state.runner.close()


class _LoggedStream:
    """Warnings, logged errors and threads' tracebacks all end up on standard error."""

    def __init__(self, stream: TextIO, log: EpisodeLog) -> None:
        self._stream, self._log = stream, log

    def write(self, text: str) -> int:
        if text.strip():
            self._log.add(f"actor: {text.rstrip()}")
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
