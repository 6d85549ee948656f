"""Reads the UI tree: from the on-device server, else by a dump, and else not at all.

An agent can open a screen that gives no tree. That must not fail its episode, so failed reads
share an allowance within each step, and then the tree is empty.
"""

import logging
import time

from rollout.backends.android import uitree
from rollout.backends.android.shell import DeviceShell
from rollout.backends.android.uiserver import ServerError, UiServer

logger = logging.getLogger("rollout")
_DUMP = "/data/local/tmp/rollout-ui.xml"
# A dump that fails exits with 0 and leaves the old file, so that goes first.
_DUMP_COMMAND = f"rm -f {_DUMP}; uiautomator dump {_DUMP} 2>&1; cat {_DUMP}"
_START_S = 20.0
_MOST_FAILED_STARTS = 3
_ATTEMPTS, _PAUSE_S = 3, 0.2


class TreeReader:
    def __init__(self, device: DeviceShell, use_server: bool) -> None:
        self._device, self._use_server = device, use_server
        self.server = UiServer(device)
        self.has_server = False
        self._failed_starts = 0
        #: Why there is no server, and why the last read gave nothing.
        self.server_problem, self.problem = "android.ui_server is false", ""
        self._restarts_left = 0
        self.begin_step()

    def begin_episode(self) -> None:
        self.begin_step()
        if self._failed_starts < _MOST_FAILED_STARTS:
            self.start_server()
            self._failed_starts = 0 if self.has_server else self._failed_starts + 1
        self._restarts_left = _MOST_FAILED_STARTS if self.has_server else 0

    def begin_step(self) -> None:
        self._allowance_s, self._has_restarted = self._device.timeout_s / 4, False

    def start_server(self, timeout_s: float = _START_S) -> None:
        if self.has_server or not self._use_server:
            return
        try:
            self.server.start(timeout_s)
            self.has_server = True
        except ServerError as error:
            self._lose_server(error)
            logger.warning("%s: the UI server is not used: %s", self._device.address, error)

    def restart_server(self) -> None:
        if self.has_server:
            self.has_server = False
            self.start_server()

    def views(self) -> list[uitree.View]:
        for _ in range(_ATTEMPTS):
            if (deadline := time.monotonic() + self._allowance_s) <= time.monotonic():
                break
            if not (self.has_server or self._has_restarted) and self._restarts_left:
                self._has_restarted, self._restarts_left = True, self._restarts_left - 1
                self.start_server(self._allowance_s / 2)
                self._allowance_s = max(_PAUSE_S, deadline - time.monotonic())
            try:
                return uitree.parse_dump(self._from_server() if self.has_server else self._dump())
            except ServerError as error:
                self.problem = str(error)
                self._lose_server(error)
            except ValueError as error:  # also between two windows
                self.problem = str(error)
                time.sleep(_PAUSE_S)
            self._allowance_s = deadline - time.monotonic()
        return []

    def _lose_server(self, error: ServerError) -> None:
        self.has_server, self.server_problem = False, str(error)
        self.server.stop()

    def _from_server(self) -> str:
        return self.server.dump(self._allowance_s / 2)

    def _dump(self) -> str:
        if self._use_server and self._has_accessibility_service():
            raise ValueError("a dump would stop the device's accessibility services")
        result = self._device.try_shell(f"{_DUMP_COMMAND}; true", self._allowance_s)
        late = "the dump did not end in time, as on a screen that never idles"
        return result.stdout if result else late

    def _has_accessibility_service(self) -> bool:
        """Returns whether an accessibility service is on. A task's rewards may come from one."""
        enabled = self._device.read("settings get secure enabled_accessibility_services")
        return "/" in enabled
