"""One WebSocket, speaking OpenEnv's protocol."""

import asyncio
import contextlib
import json
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from rollout.api.stepping import SessionRequest
from rollout.config.validation import validate
from rollout.core.decisions import checked_decision
from rollout.core.errors import ConfigError, EpisodeFailure
from rollout.core.text import as_json
from rollout.core.types import Decision, ModelCall, Transition
from rollout.pool.session import NO_EPISODE
from rollout.remote import wire
from rollout.server.messages import Action, Reset
from rollout.server.metrics import Metrics
from rollout.server.pool import ServedPool

#: Messages that a client may send ahead of their answers.
_MOST_UNANSWERED = 8
NO_MCP = {
    "jsonrpc": "2.0",
    "id": None,
    "error": {"code": -32601, "message": "Begin an episode with POST /episodes to get its tools."},
}


class SocketSession:
    """Each `reset` takes the next free actor, and the episode's end gives it back."""

    def __init__(self, socket: WebSocket, pool: ServedPool, metrics: Metrics) -> None:
        self._socket, self._pool, self._metrics = socket, pool, metrics
        self._session: SessionRequest | None = None
        self._wants_records = False
        self._state: wire.Json = {"episode_id": None, "step_count": 0}

    async def serve(self) -> None:
        """It goes on reading while a call waits, so that a client that has gone is noticed."""
        inbox: asyncio.Queue[str | bytes] = asyncio.Queue(_MOST_UNANSWERED)
        tasks = [asyncio.create_task(each(inbox)) for each in (self._read, self._answer_all)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            self._end()
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # it is closed already
            for task in done:
                task.result()
            await self._socket.close()

    async def _read(self, inbox: "asyncio.Queue[str | bytes]") -> None:
        while (event := await self._socket.receive())["type"] == "websocket.receive":
            if inbox.full():
                await self._socket.close(1008, "Wait for each answer before the next message.")
                return
            inbox.put_nowait(event.get("text") or event.get("bytes") or "")

    async def _answer_all(self, inbox: "asyncio.Queue[str | bytes]") -> None:
        while answer := await self._answer(await inbox.get()):
            await self._socket.send_text(as_json(answer))

    async def _answer(self, text: str | bytes) -> wire.Json | None:
        try:
            message = json.loads(text)
            kind, data = message["type"], message.get("data") or {}
            if message.keys() & {"task", "seed", "action_str"}:
                raise ValueError("they belong in `data`")
        except (ValueError, LookupError, TypeError, RecursionError):
            return _error(
                code="INVALID_JSON", message="Send JSON with `type`, and all else in `data`."
            )
        try:
            match kind:
                case "reset":
                    return await self._reset(validate(Reset, data))
                case "step":
                    return await self._step(validate(Action, data))
                case "state":
                    if self._session:
                        self._session.keep_lease()
                    return {"type": "state", "data": self._state}
                case "mcp":
                    return {"type": "mcp", "data": NO_MCP}
                case "close":
                    return None
        except EpisodeFailure as error:
            return _error(**wire.write_error(error), **self._end())
        except Exception as error:
            return _error(**wire.write_error(error))
        return _error(code="UNKNOWN_TYPE", message="The type is reset, step, state or close.")

    async def _reset(self, asked: Reset) -> wire.Json:
        session = self._pool.session(asked.task, asked.task_kwargs, asked.wait_s)
        self._end()
        self._session, self._wants_records = session, asked.records
        with self._metrics.resetting.track_inprogress():
            try:
                first = await asyncio.wrap_future(session.begin(asked.seed))
            except (ConfigError, TimeoutError):
                self._end()
                raise
        return self._observation(first, reward=None)

    async def _step(self, asked: Action) -> wire.Json:
        if self._session is None:
            raise RuntimeError(NO_EPISODE)
        try:
            calls = [ModelCall(**each) for each in asked.calls]
            decision = checked_decision(Decision(asked.action_str, asked.info, calls))
        except (TypeError, ValueError) as error:
            raise ConfigError(str(error)) from None
        last = await asyncio.wrap_future(self._session.act(decision))
        ending = {"terminated": last.terminated, "truncated": last.truncated}
        record = self._end() if last.over else {}
        return self._observation(last, reward=last.reward, **ending, **record)

    def _observation(self, seen: Transition, **outcome: Any) -> wire.Json:
        observation = wire.write_observation(seen.observation)
        self._state = {"episode_id": observation["episode_id"], "step_count": observation["step"]}
        data = {"observation": observation, "metadata": seen.info, "done": seen.over, **outcome}
        return {"type": "observation", "data": data}

    def _end(self) -> wire.Json:
        """Closes the session. Returns its episode, if there is one and it was asked for."""
        session, self._session = self._session, None
        if session is None:
            return {}
        session.close()
        if session.episode is None:
            return {}
        self._metrics.episode(session.episode)
        return {"episode": wire.write_episode(session.episode)} if self._wants_records else {}


def _error(**data: Any) -> wire.Json:
    return {"type": "error", "data": data}
