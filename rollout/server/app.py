"""The server's routes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Path, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.routing import Route

from rollout.config.choices import folded
from rollout.config.validation import dotted
from rollout.core.errors import ConfigError
from rollout.core.text import as_json, storable
from rollout.programs.tools import Tools
from rollout.remote import wire
from rollout.server.episodes import ToolSessions
from rollout.server.guard import Guard
from rollout.server.messages import Action, NewVersion, Poll, Reset, SubmissionBody
from rollout.server.metrics import Metrics
from rollout.server.pool import ServedPool
from rollout.server.queues import Queues
from rollout.server.sessions import NO_MCP, SocketSession
from rollout.server.versions import VersionKeeper

Name = Annotated[str, Path(pattern=r"^[\w.-]{1,128}$")]
_DESCRIPTION = (
    "Browser and Android episodes. Sessions speak OpenEnv's protocol on the WebSocket /ws."
)
_TEXTS = ("goal", "url", "axtree_txt", "last_action", "last_action_error", "episode_id", "task_id")
_SCHEMAS = {
    "action": Action.model_json_schema(),
    "observation": {
        "type": "object",
        "properties": {
            **{key: {"type": "string"} for key in _TEXTS},
            **{key: {"type": "integer"} for key in ("seed", "step")},
            "screenshot": {
                "type": "string",
                "contentEncoding": "base64",
                "description": "A PNG, unless browser.screenshot_format names another format.",
            },
        },
    },
    "state": {
        "type": "object",
        "properties": {
            "episode_id": {"type": ["string", "null"]},
            "step_count": {"type": "integer"},
        },
    },
}


def make_app(pool: ServedPool, token: str) -> FastAPI:
    metrics = Metrics()
    queues, episodes = Queues(pool, metrics), ToolSessions(pool, metrics)
    tools = Tools(lambda request: episodes.find(request.path_params["name"]))

    @contextlib.asynccontextmanager
    async def tidying(app: FastAPI) -> AsyncIterator[None]:
        async def tidy() -> None:
            while True:
                await asyncio.sleep(min(60, pool.settings.keep_s, pool.settings.lease_s / 10))
                queues.delete_abandoned()
                await episodes.end_abandoned()

        task = asyncio.create_task(tidy())
        async with tools.session_manager.run():
            yield
        task.cancel()

    about = {"title": "gui-rollout", "description": _DESCRIPTION, "version": version("gui-rollout")}
    app = FastAPI(lifespan=tidying, redoc_url=None, **about)  # type: ignore[arg-type]
    app.add_middleware(VersionKeeper, pool=pool)
    app.add_middleware(Guard, token=token)  # the last to be added is the first to run
    for kind in (ConfigError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    _add_sessions(app, pool, metrics)
    _add_tools(app, episodes, tools)
    _add_groups(app, queues)
    _add_pool(app, pool)
    metrics.groups.set_function(lambda: queues.open_groups)
    metrics.actors.set_function(lambda: pool.coordinator.fleet.ready)
    metrics.version.set_function(lambda: pool.status().policy_version)
    metrics.paused.set_function(lambda: pool.status().is_paused)

    @app.get("/metrics")
    async def prometheus_metrics() -> Response:
        metrics.show_tasks(pool.recorder.recent)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _add_sessions(app: FastAPI, pool: ServedPool, metrics: Metrics) -> None:
    connected: set[WebSocket] = set()
    metrics.connections.set_function(lambda: len(connected))

    @app.websocket("/ws")
    async def session(socket: WebSocket) -> None:
        await socket.accept()
        if len(connected) >= (most := pool.settings.max_connections):
            full = TimeoutError(f"{most} clients are connected. Raise serve.max_connections.")
            await socket.send_json({"type": "error", "data": wire.write_error(full)})
            await socket.close()
            return
        connected.add(socket)
        try:
            await SocketSession(socket, pool, metrics).serve()
        finally:
            connected.remove(socket)

    @app.get("/metadata")
    async def metadata() -> dict[str, str]:
        return {"name": app.title, "description": app.description, "version": app.version}

    @app.get("/schema")
    async def schema() -> dict[str, Any]:
        """Of a session's actions, observations and state."""
        return _SCHEMAS

    @app.post("/mcp")
    async def mcp() -> dict[str, Any]:
        """OpenEnv expects this route. The tools are at /episodes/{id}/mcp."""
        return NO_MCP


def _add_tools(app: FastAPI, episodes: ToolSessions, tools: Tools) -> None:
    app.router.routes.append(Route("/episodes/{name}/mcp", tools))

    @app.post("/episodes")
    async def begin_episode(asked: Reset) -> dict[str, Any]:
        """Begin an episode for an MCP client. Gives its id, its goal and the path of its tools."""
        return await episodes.begin(asked)

    @app.delete("/episodes/{name}")
    async def end_episode(name: Name, answer: str = "") -> Response:
        """End it, with this answer if it is still under way, and give its record."""
        return Response(as_json(await episodes.end(name, answer)), media_type="application/json")


def _add_groups(app: FastAPI, queues: Queues) -> None:
    @app.put("/queues/{queue}/groups/{name}")
    async def submit(
        queue: Name, name: Name, submission: SubmissionBody, create: bool = True
    ) -> dict[str, bool]:
        """Have the server's policy play a group. You choose the names; a repeat does nothing."""
        return {"is_new": queues.submit(queue, name, submission, create)}

    @app.post("/queues/{queue}/results")
    async def results(queue: Name, poll: Poll | None = None) -> Response:
        """The results after a number, as soon as there is one. Those up to it are forgotten."""
        return Response(await queues.results(queue, poll or Poll()), media_type="application/json")

    @app.delete("/queues/{queue}/groups/{name}")
    async def cancel(queue: Name, name: Name) -> None:
        queues.cancel(queue, name)

    @app.delete("/queues/{queue}")
    async def delete_queue(queue: Name) -> None:
        """Cancel its groups, and forget its results."""
        queues.delete(queue)


def _add_pool(app: FastAPI, pool: ServedPool) -> None:
    numbers = {each: number for number, each in enumerate(dict.fromkeys(pool.platforms.values()))}
    a_task_of = {platform.name: task for task, platform in pool.platforms.items()}

    @app.get("/health")
    async def health(response: Response) -> dict[str, str]:
        response.status_code = 503 if pool.error else 200
        return {"status": "unhealthy" if pool.error else "healthy"}

    @app.get("/tasks")
    def tasks() -> list[dict[str, Any]]:
        """Lists each task's id, its tags, and the index of its platform in /platforms."""
        listed = []
        for task, platform in pool.platforms.items():
            tags = pool.plan.tags_of(task)
            split = next((value for name, value in tags.items() if folded(name) == "split"), None)
            listed.append({"id": task, "platform": numbers[platform], "split": split, "tags": tags})
        return listed

    @app.get("/task-stats")
    def task_stats() -> dict[str, dict[str, Any]]:
        """Tells how each task's latest episodes went."""
        return {task: vars(stats) for task, stats in pool.task_stats().items()}

    @app.get("/platforms")
    def platforms() -> list[dict[str, Any]]:
        """Lists what a prompt needs to know of the tasks' back ends and actions."""
        return [vars(each) for each in numbers]

    @app.get("/status")
    def status() -> dict[str, Any]:
        most = {backend: pool.max_sessions(task) for backend, task in a_task_of.items()}
        return {**vars(pool.status()), "max_sessions": most}

    @app.post("/pause")
    def pause() -> None:
        pool.set_paused(True)

    @app.post("/resume")
    def resume() -> None:
        pool.set_paused(False)

    @app.put("/policy-version")
    def set_policy_version(body: NewVersion) -> None:
        pool.has_set_version = True
        pool.set_version(body.version)


def _refuse(request: Request, error: Exception) -> JSONResponse:
    """Without the input that FastAPI would quote, which JSON may not be able to hold."""
    found = error.errors()[:10] if isinstance(error, RequestValidationError) else ()
    if found and "json" not in request.headers.get("content-type", ""):
        return JSONResponse({"detail": "Send JSON, with Content-Type: application/json."}, 422)
    lines = (
        f"{dotted([*x['loc'][1:], *filter(None, [x.get('ctx', {}).get('key')])])}: {x['msg']}"
        for x in found
    )
    return JSONResponse({"detail": storable("; ".join(lines) or str(error))[:2000]}, 422)
