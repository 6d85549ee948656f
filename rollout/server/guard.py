"""Decides who may talk to the server."""

import asyncio
import hmac
import ipaddress
import re
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rollout.programs.peers import is_own_user
from rollout.remote.wire import TOKEN_VARIABLE

MAX_BODY_BYTES = 2**20
#: These hold nothing of a run, so a browser or a probe may read them with no token.
_OPEN = ("/health", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """It comes before every route, the WebSocket's too."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._expected = app, token and f"Bearer {token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] != "lifespan" and await self._refusal(scope)
        if not refusal:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})  # which answers 403
        else:
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)

    async def _refusal(self, scope: Any) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A page can point a name of its own at 127.0.0.1, but it cannot know a token.
        if not self._expected and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return 403, f"Use localhost as the host, or give the server a {TOKEN_VARIABLE}."
        if scope.get("method") == "GET" and scope["path"] in _OPEN:
            return None
        # Some WebSocket libraries send the server's own origin. Browsers send one of these two.
        is_foreign = headers.get("origin", f"//{host}").partition("//")[2] != host
        if is_foreign or "sec-fetch-site" in headers:
            return 403, "Web pages may not use this server."
        given = headers.get("authorization", "").encode()
        if self._expected and not hmac.compare_digest(given, self._expected.encode()):
            return 401, f"Send the server's {TOKEN_VARIABLE} as `Authorization: Bearer ...`."
        if not self._expected and not await asyncio.to_thread(
            is_own_user, scope["client"], scope["server"]
        ):
            return 403, f"Another user runs this server. To share it, it needs a {TOKEN_VARIABLE}."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"A request needs a Content-Length of at most {MAX_BODY_BYTES:,} bytes."
        return None
