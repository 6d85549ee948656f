"""Episodes that an MCP client plays. Each has an address of its own, with its tools alone."""

import asyncio
import contextlib
import secrets
import time

from fastapi import HTTPException

from rollout.actions.sets import ActionSet
from rollout.api.stepping import SessionRequest
from rollout.core.errors import ActionError, EpisodeFailure
from rollout.core.types import Decision, Transition
from rollout.programs.tools import OVER
from rollout.remote import wire
from rollout.server.messages import Reset
from rollout.server.metrics import Metrics
from rollout.server.pool import ServedPool


class ToolSession:
    def __init__(self, session: SessionRequest, first: Transition) -> None:
        self.session, self.last, self.used_at = session, first, time.monotonic()
        self._turn, self._has_broken = asyncio.Lock(), False
        task = session.plan.task(session.task)
        platform = first.info.get("platform") or vars(session.plan.platform_of(session.task))
        self.action_set: ActionSet = task.entry.backend.action_set(
            task.config, platform["is_phone"]
        )

    async def observe(self) -> Transition:
        self.session.keep_lease()
        return self.last

    async def act(self, action: str, is_overdue: bool = False) -> Transition:
        async with self._turn:
            if self.last.over or self._has_broken:
                raise ActionError(OVER)
            try:
                self.last = await asyncio.shield(
                    asyncio.wrap_future(self.session.act(Decision(action), is_overdue))
                )
            except (EpisodeFailure, RuntimeError, TimeoutError):
                self._has_broken = True
                raise ActionError(OVER) from None
            return self.last


class ToolSessions:
    def __init__(self, pool: ServedPool, metrics: Metrics) -> None:
        self._pool, self._metrics = pool, metrics
        self._open: dict[str, ToolSession] = {}

    async def begin(self, asked: Reset) -> wire.Json:
        session = self._pool.session(asked.task, asked.task_kwargs, asked.wait_s)
        try:
            first = await asyncio.wrap_future(session.begin(asked.seed))
        except BaseException as error:
            session.close()
            if isinstance(error, EpisodeFailure | TimeoutError):
                raise HTTPException(503, str(error)) from None
            raise
        self._open[name := secrets.token_urlsafe(16)] = ToolSession(session, first)
        return {"id": name, "goal": first.observation["goal"], "mcp": f"/episodes/{name}/mcp"}

    def find(self, name: str) -> ToolSession:
        if name not in self._open:
            raise HTTPException(404, "There is no such episode. Begin one with POST /episodes.")
        self._open[name].used_at = time.monotonic()
        return self._open[name]

    async def end(self, name: str, answer: str) -> wire.Json:
        """Ends it as the agent would, so that an episode which is left still gets its score."""
        found = self.find(name)
        del self._open[name]
        try:
            await found.act(f"end_episode('success', {answer!r})")
        except ActionError:
            pass  # it was over
        finally:
            found.session.close()
        if episode := found.session.episode:
            self._metrics.episode(episode)
        return {"episode": episode and wire.write_episode(episode)}

    async def end_abandoned(self) -> None:
        """Scores each before its lease ends, or an agent could void its episode by going quiet."""
        settings = self._pool.settings
        longest_s = min(0.8 * settings.lease_s, settings.keep_s)
        for name, each in list(self._open.items()):
            if self._pool.status().is_paused:
                each.used_at = time.monotonic()
            quiet_s = time.monotonic() - each.used_at
            if quiet_s > longest_s:
                with contextlib.suppress(ActionError):
                    await each.act("noop(0)", is_overdue=True)
            if quiet_s > settings.keep_s and name in self._open:
                del self._open[name]
                each.session.close()
