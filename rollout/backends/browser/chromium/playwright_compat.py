"""Every private name of Playwright's that we use. A test says which an upgrade took."""

import asyncio
import json
import re
import subprocess
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from playwright._impl import out_of_process, transport
from playwright._impl._driver import compute_driver_executable, get_driver_env
from playwright._impl.isomorphic.url_match import glob_to_regex_pattern
from playwright._impl.transport import PipeTransport, Transport
from playwright._impl.utils.tasks import wait_for_next_task
from playwright.sync_api import Playwright, sync_playwright

Message = dict[str, Any]
_starting = threading.Lock()


def has_news(playwright: Playwright) -> bool:
    """Returns whether the client has a message to read, a handler to go on with or a time-out."""
    loop: Any = playwright._loop
    is_due = loop._scheduled and loop._scheduled[0].when() <= loop.time()
    return bool(loop._ready or is_due or loop._selector.select(0))


def run_handlers(playwright: Playwright) -> None:
    """Lets Playwright deliver its events. Its public API cannot without a round trip."""
    playwright._sync(asyncio.sleep(0.0005))


def watch_calls(playwright: Playwright, note: Callable[[Message], None]) -> None:
    """Has `note` see each message on its way to the driver."""
    connection = playwright._impl_obj._connection
    send = connection.onmessage

    def noted(message: Message) -> None:
        note(message)
        send(message)

    connection.onmessage = noted


def url_pattern(globs: Iterable[str]) -> re.Pattern[str]:
    """Returns what matches the addresses that any of the globs would match in `page.route`."""
    return re.compile("|".join(map(glob_to_regex_pattern, globs)) or "(?!)")


def start_driver() -> "subprocess.Popen[bytes]":
    command = [*compute_driver_executable(), "run-driver"]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_driver_environment()
    )


def start_client_and_driver() -> Playwright:
    """Starts a client for the calling thread, with a driver of its own."""
    return _start_with(transport, "get_driver_env", _driver_environment)


def _driver_environment() -> dict[str, str]:
    environment = get_driver_env()
    relay = json.dumps(str(Path(__file__).parents[1] / "js/relay.js"), ensure_ascii=False)
    options = f"{environment.get('NODE_OPTIONS', '')} --require {relay}"
    return environment | {"NODE_OPTIONS": options}


def _start_with(module: object, name: str, replacement: object) -> Playwright:
    with _starting:
        original = getattr(module, name)
        setattr(module, name, replacement)
        try:
            return sync_playwright().start()
        finally:
            setattr(module, name, original)


class Channel(Transport):
    """Stands where a Playwright client has its pipe to a driver of its own."""

    def __init__(self, forward: Callable[["Channel", Message, bytes], None]) -> None:
        self._forward = forward
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self.is_closed = False

    def start_client(self) -> Playwright:
        """Starts a client for the calling thread, which talks through this channel."""
        thread = threading.current_thread()

        def transport_for(loop: asyncio.AbstractEventLoop) -> Transport:
            if threading.current_thread() is not thread:  # a user's own Playwright
                return PipeTransport(loop)
            Transport.__init__(self, loop)
            return self

        return _start_with(out_of_process, "PipeTransport", transport_for)

    def deliver(self, message: Message | None) -> None:
        """Hands the client a message, from any thread. None ends it, and its calls then raise."""
        if not self.is_closed:
            self.is_closed = message is None
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    async def run(self) -> None:
        while message := await self._inbox.get():
            self.on_message(message)
            await wait_for_next_task()

    def send(self, message: Message) -> None:
        self._forward(self, message, self.serialize_message(message))

    def request_stop(self) -> None:
        self.deliver(None)

    async def connect(self) -> None:
        pass

    async def wait_until_stopped(self) -> None:
        pass
