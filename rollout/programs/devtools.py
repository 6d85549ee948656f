"""Passes a program's DevTools messages to its episode's browser, and holds them to its rules."""

import asyncio
import contextlib
import json
import re

from starlette.websockets import WebSocket, WebSocketDisconnect

from rollout.backends.base import DevToolsAccess
from rollout.core.errors import ActionError
from rollout.models.apis.base import Json

MOST_MESSAGE_BYTES = 2**28
#: They would leave the episode's context, get past its guard, or outlast it.
_REFUSED = re.compile(
    r"Browser\.(crash\w*|executeBrowserCommand|addPrivacySandbox\w*)"
    r"|Target\.(\w+BrowserContext|exposeDevToolsProtocol|sendMessageToTarget|setRemoteLocations"
    r"|openDevTools)|Network\.(loadNetworkResource|emulateNetworkConditions\w*)"
    r"|(Extensions|Memory|PWA|Tethering|Tracing)\.\w+"
)
#: Clients send these as they connect. The limits on downloads stay ours.
_IGNORED = re.compile(r"(Browser|Page)\.setDownloadBehavior")
#: Without a context's id, they would act on the browser's default context.
_FOR_A_CONTEXT = re.compile(
    r"Target\.createTarget|Storage\.(get|set|clear)Cookies"
    r"|Browser\.((grant|reset)Permissions|setPermission|cancelDownload)"
)
_INPUT = re.compile(r"Input\.\w+|Page\.(navigate\w*|bringToFront|captureScreenshot)")


class DevToolsBridge:
    """One WebSocket. The program sees a browser session of its own as the root session."""

    def __init__(self, client: WebSocket, access: DevToolsAccess) -> None:
        self._client, self._access = client, access
        self._targets: dict[str, str] = {}

    async def serve(self) -> None:
        reader, self._browser = await asyncio.open_unix_connection(
            self._access.socket_path, limit=MOST_MESSAGE_BYTES
        )
        ended = (asyncio.IncompleteReadError, OSError, WebSocketDisconnect, RuntimeError)
        with contextlib.closing(self._browser), contextlib.suppress(*ended):
            self._send({"id": 0, "method": "Target.attachToBrowserTarget"})
            self._root = (await _receive(reader))["result"]["sessionId"]
            await self._client.accept()
            pumps = [asyncio.create_task(x) for x in (self._to_browser(), self._to_client(reader))]
            try:
                done, _ = await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for pump in pumps:
                    pump.cancel()
        with contextlib.suppress(*ended):
            await self._client.close()

    async def _to_client(self, reader: asyncio.StreamReader) -> None:
        while True:
            message = await _receive(reader)
            if message.get("sessionId") == self._root:
                del message["sessionId"]
            if message.get("method") == "Target.attachedToTarget":
                params = message["params"]
                self._targets[params["sessionId"]] = params["targetInfo"]["targetId"]
            await self._client.send_text(json.dumps(message))

    async def _to_browser(self) -> None:
        while True:
            event = await self._client.receive()
            try:
                message = json.loads(event.get("text") or event.get("bytes") or "")
                method, params = message["method"], dict(message.get("params") or {})
                head = {key: message[key] for key in ("id", "sessionId") if key in message}
                is_ignored = method == "Browser.close" or _IGNORED.fullmatch(method)
                if not is_ignored:
                    self._check(method, params)
            except ActionError as error:
                await self._client.send_json(
                    head | {"error": {"code": -32000, "message": str(error)}}
                )
                continue
            except (ValueError, LookupError, TypeError, RecursionError):
                return  # it has gone, or does not speak the protocol
            if is_ignored:
                await self._client.send_json(head | {"result": {}})
                if method == "Browser.close":  # the episode has yet to be scored in it
                    return
                continue
            self._follow(method, params, str(head.get("sessionId")))
            self._send({"sessionId": self._root, **head, "method": method, "params": params})
            await self._browser.drain()

    def _check(self, method: str, params: Json) -> None:
        if _REFUSED.fullmatch(method) or (method == "Fetch.continueRequest" and "url" in params):
            raise ActionError(f"{method} is not allowed in an episode.")
        if method in ("Page.navigate", "Target.createTarget"):
            self._access.check_url(str(params.get("url") or "about:blank"))
        if _FOR_A_CONTEXT.fullmatch(method):
            params["browserContextId"] = self._access.context_id

    def _follow(self, method: str, params: Json, session: str) -> None:
        if method == "Target.activateTarget":
            self._access.use_tab(str(params.get("targetId")))
        elif _INPUT.fullmatch(method) and session in self._targets:
            self._access.use_tab(self._targets[session])

    def _send(self, message: Json) -> None:
        self._browser.write(json.dumps(message).encode() + b"\0")


async def _receive(reader: asyncio.StreamReader) -> Json:
    return dict(json.loads((await reader.readuntil(b"\0"))[:-1].decode(errors="replace")))
