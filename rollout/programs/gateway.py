"""The server that one attempt's program talks to. It has a port and a secret of its own."""

import asyncio
import contextlib
import hmac
import secrets
import socket
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from rollout.backends.base import DevToolsAccess
from rollout.core.errors import ActionError, RequestRefused
from rollout.models.apis.base import Completion, Json
from rollout.models.client import PromptTooLong
from rollout.programs.completions import read_request, refusal, reply_to
from rollout.programs.devtools import MOST_MESSAGE_BYTES, DevToolsBridge
from rollout.programs.peers import is_own_user
from rollout.programs.tools import ToolEpisode, Tools


class ServedEpisode(ToolEpisode, Protocol):
    async def complete(self, request: Json, is_wanted: Callable[[], bool]) -> Completion: ...


class Gateway:
    def __init__(self, episode: ServedEpisode, model: str, access: DevToolsAccess | None) -> None:
        self._episode, self._model, self._access = episode, model, access
        #: The program has had the browser in its own hands.
        self.has_bridged = False
        self.was_called = False
        self._secret, self._tools = secrets.token_urlsafe(24), Tools(lambda request: episode)
        listener = socket.create_server(("127.0.0.1", 0))
        self._host = f"127.0.0.1:{listener.getsockname()[1]}"
        devtools = [
            WebSocketRoute("/cdp", self._bridge),
            Route("/cdp/json/version{slash:path}", self._version),
        ]
        routes = [
            Route("/v1/chat/completions", self._complete, methods=["POST"]),
            Route("/v1/models", self._models),
            Mount("/{secret}", routes=[Route("/mcp", self._tools), *(devtools if access else ())]),
        ]
        self._app = Starlette(routes=routes, lifespan=self._lifespan)
        config = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ws_max_size=MOST_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=None,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    @property
    def variables(self) -> dict[str, str]:
        """What the program finds in its environment."""
        devtools = {"ROLLOUT_CDP_URL": self._devtools_url} if self._access else {}
        return devtools | {
            "OPENAI_BASE_URL": f"http://{self._host}/v1",
            "OPENAI_API_KEY": self._secret,
            "ROLLOUT_MCP_URL": f"http://{self._host}/{self._secret}/mcp",
        }

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(5)

    @property
    def _devtools_url(self) -> str:
        return f"ws://{self._host}/{self._secret}/cdp"

    @contextlib.asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with self._tools.session_manager.run():
            yield

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or await self._admits(scope):
            self.was_called |= scope["type"] != "lifespan"
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            message = "Use the OPENAI_API_KEY and the addresses in this attempt's environment."
            await refusal(401, message, "invalid_api_key")(scope, receive, send)

    async def _admits(self, scope: Any) -> bool:
        """The user is checked too, since an address on a command line is shown to all users."""
        given = scope["raw_path"].split(b"/")[1:2] or [b""]
        if given == [b"v1"]:
            given = [dict(scope["headers"]).get(b"authorization", b"").removeprefix(b"Bearer ")]
        if not hmac.compare_digest(given[0], self._secret.encode()):
            return False
        return await asyncio.to_thread(is_own_user, scope["client"], scope["server"])

    async def _complete(self, request: Request) -> Response:
        try:
            asked = read_request(await request.body())
        except ValueError as error:
            return refusal(400, str(error))
        hung_up = asyncio.ensure_future(request.receive())  # all that can follow the body
        try:
            return reply_to(asked, await self._episode.complete(asked, lambda: not hung_up.done()))
        except PromptTooLong as error:
            return refusal(400, str(error), "context_length_exceeded")
        except (ActionError, RequestRefused) as error:
            return refusal(400, str(error))
        finally:
            hung_up.cancel()

    async def _models(self, request: Request) -> Response:
        model = {"id": self._model, "object": "model", "created": 0, "owned_by": "gui-rollout"}
        return JSONResponse({"object": "list", "data": [model]})

    async def _version(self, request: Request) -> Response:
        return JSONResponse({"Protocol-Version": "1.3", "webSocketDebuggerUrl": self._devtools_url})

    async def _bridge(self, client: WebSocket) -> None:
        assert self._access
        self.has_bridged = True
        await DevToolsBridge(client, self._access).serve()
