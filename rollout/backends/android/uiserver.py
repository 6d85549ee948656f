"""The client of the `uiautomator2` package's server, which stays running on the device."""

import http.client
import io
import json
import time
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rollout.backends.android.shell import DeviceShell

_PORT, _MAIN = 9008, "com.wetest.uia2.Main"
_JAR, _PID, _LOG = (f"/data/local/tmp/rollout-u2.{kind}" for kind in ("jar", "pid", "log"))
# The server calls itself the shell's package, which Android refuses the clipboard under root.
_AS_SHELL = '$([ "$(whoami)" = root ] && echo su shell)'
# Detached, since a stream that stayed open would block the one connection.
_START = (
    f"trap '' HUP; rm -f {_LOG} {_PID}; CLASSPATH={_JAR} {_AS_SHELL} app_process / {_MAIN} "
    f"-p {_PORT} >{_LOG} 2>&1 </dev/null & echo $! >{_PID}"
)
_IS_OURS = f"grep -qs {_MAIN} /proc/$(cat {_PID} 2>/dev/null)/cmdline"
_DONT_SUPPRESS_ACCESSIBILITY_SERVICES = 1
#: The server drops what is deeper, without a mark. Views that only lay others out count.
_DEPTH = 1000
#: The server logs the clipboard and the screen under these, and so what an agent has typed.
LOG_TAGS = ("UIAutomatorStub", "uidumper")
_POLL_S = 0.1


class ServerError(Exception):
    """The server is absent, too slow, or has refused a call. The device itself may be well."""


class UiServer:
    def __init__(self, device: DeviceShell) -> None:
        self._device = device
        self._has_jar = False

    def start(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        self.stop()
        if not self._has_jar:
            self._device.push(_jar().read_bytes(), _JAR)
            self._has_jar = True
        self._device.shell(_START, check=False)
        while True:
            try:
                flags = {"uiAutomationFlags": _DONT_SUPPRESS_ACCESSIBILITY_SERVICES}
                self.call("setConfigurator", flags, timeout_s=deadline - time.monotonic())
                break
            except ServerError as error:
                time.sleep(_POLL_S)
                if time.monotonic() > deadline or self._device.try_shell(_IS_OURS, 5) is None:
                    said = self._device.shell(["cat", _LOG], check=False).stdout.strip()[-300:]
                    raise ServerError(f"it did not start: {said or error}") from None
        self.dump(deadline - time.monotonic())  # the flags take effect with the next read

    def stop(self) -> None:
        """Stops the server if we started it. While it runs, `uiautomator dump` cannot."""
        self._device.try_shell(f"{_IS_OURS} && kill -9 $(cat {_PID})", 5)

    def dump(self, timeout_s: float) -> str:
        # The active window alone, as `uiautomator dump` gives. Others come in no fixed order.
        return str(self.call("dumpWindowHierarchy", False, _DEPTH, True, timeout_s=timeout_s) or "")

    def call(self, method: str, *params: object, timeout_s: float) -> Any:
        # In ASCII, since the server decodes a body by the device's default charset.
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        request = (
            "POST /jsonrpc/0 HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        received = self._device.try_port(_PORT, request.encode(), timeout_s)
        if not received:
            raise ServerError(f"{method} got no answer")
        source: Any = SimpleNamespace(makefile=lambda mode: io.BytesIO(received))
        try:
            response = http.client.HTTPResponse(source)
            response.begin()
            reply = dict(json.loads(response.read()))
        except (http.client.HTTPException, TypeError, ValueError) as error:
            raise ServerError(f"{method} got no JSON-RPC reply: {error!r:.200}") from None
        if "result" not in reply:
            raise ServerError(f"{method} was refused: {reply.get('error')!s:.200}")
        return reply["result"]


def _jar() -> Path:
    try:
        package = metadata.distribution("uiautomator2")
    except metadata.PackageNotFoundError:
        raise ServerError("uiautomator2 is not installed. Install the 'android' extra") from None
    return Path(str(package.locate_file("uiautomator2/assets/u2.jar")))
