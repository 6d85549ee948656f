"""The shell of an Android device, on which everything else about the device is built."""

import contextlib
import shlex
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from rollout.backends.android import outputs
from rollout.backends.android.connection import (
    AdbConnection,
    ConnectionLost,
    PushRefused,
    ShellResult,
)
from rollout.core.errors import ConfigError, EpisodeFailure, FailureKind

_BOOTED = (
    '[ "$(getprop sys.boot_completed)" = 1 ] && for each in activity package window; do '
    'service check $each | grep -q ": found" || exit 1; done'
)
# `sys.boot_completed` is set before this. Old versions do not know the command.
_USER_STATE = "am get-started-user-state 0"
ACTIVITIES = "dumpsys activity activities"
_POLL_S = 0.1
_Result = TypeVar("_Result")


class CommandError(EpisodeFailure):
    """The device answered, and said no."""


def refused(message: str) -> CommandError:
    return CommandError(FailureKind.DEVICE, message)


def wait_for(condition: Callable[[], object], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)
    return True


class DeviceShell:
    """Runs commands on one device, and notices when the device is lost."""

    def __init__(self, host: str, port: int, key_files: Sequence[str], timeout_s: float) -> None:
        self.address = f"{host}:{port}"
        self.timeout_s = timeout_s
        #: Why it was given up on. This stays, even if a task swallows the exception.
        self.fault: str | None = None
        #: It is gone or has restarted.
        self.is_gone = False
        self._connection = AdbConnection(host, port, key_files)
        self._boot_id: bytes | None = None
        self.tapped_at = 0.0

    def shell(
        self,
        command: str | Sequence[str],
        timeout_s: float | None = None,
        check: bool = True,
        repeatable: bool = False,
    ) -> ShellResult:
        """Runs a line of shell, or a list of words that are quoted for you.

        `timeout_s` is its deadline. With `check`, an exit code other than 0 raises. If the reply is
        lost, the command is sent again only if it is `repeatable`.

        The result has `stdout`, `stderr`, `exit_code` and `output`, which is bytes.
        """
        line = command if isinstance(command, str) else shlex.join(command)
        if "\0" in line:
            raise ValueError("a command cannot hold a NUL character")
        result = self._send(
            line, lambda: self._connection.shell(line, timeout_s or self.timeout_s), repeatable
        )
        assert result
        if check and result.exit_code:
            said = (result.stderr or result.stdout).strip()
            raise refused(f"`{line:.200}` exited with {result.exit_code}: {said:.300}")
        return result

    def read(self, command: str | Sequence[str]) -> str:
        """Returns the output of a command that changes nothing."""
        return self.shell(command, repeatable=True).stdout

    def try_shell(self, command: str, timeout_s: float) -> ShellResult | None:
        """Returns None if the command fails or takes too long. The device is not given up."""
        result = self._try(command, lambda: self._connection.shell(command, timeout_s))
        return result if result and not result.exit_code else None

    def try_port(self, port: int, request: bytes, timeout_s: float) -> bytes | None:
        """Returns the answer of a server on the device, if it gives one in time."""
        return self._try(
            f"port {port}", lambda: self._connection.exchange(f"tcp:{port}", request, timeout_s)
        )

    def push(self, content: bytes, path: str, timeout_s: float | None = None) -> None:
        """Writes `content` to the file at `path`."""
        seconds = timeout_s or self.timeout_s + len(content) / 1e6
        try:
            self._send(f"push {path}", lambda: self._connection.push(content, path, seconds), True)
        except PushRefused as error:
            raise refused(f"{path} cannot be written: {error}") from None

    def root(self) -> bool:
        """Makes adbd run as root, and returns whether that has restarted it."""
        if self._is_root():
            return False
        said = self._send("root", lambda: self._connection.exchange("root:", b"", 10), True) or b""
        if b"root" not in said or b"cannot" in said:
            cause = said.decode(errors="replace").strip() or "no reply"
            raise ConfigError(
                f"{self.address} gives no root: {cause}. "
                "Use a system image without Google Play, such as google_apis."
            )
        self.disconnect()
        if not wait_for(lambda: not self.try_to_connect() and self._is_root(), self.timeout_s):
            raise self._lost(f"{self.address} did not come back as root")
        return True

    def tap(self, x: float, y: float) -> None:
        """Touches a point of the screen."""
        self.shell(f"input tap {round(x)} {round(y)}")
        self.tapped_at = time.monotonic()

    def press_keys(self, *keycodes: str) -> None:
        """Presses keys such as `KEYCODE_HOME`."""
        self.shell(["input", "keyevent", *keycodes])

    def try_to_connect(self, needs_launcher: bool = False) -> str | None:
        """Returns None once the device is connected and booted, or else what is in the way."""
        try:
            if not self._connection.is_open():
                self._connection.open(5)
            if self._connection.shell(_BOOTED, self.timeout_s).exit_code:
                return "Android has not finished booting"
            state = self._connection.shell(_USER_STATE, self.timeout_s).stdout
            if any(each in state for each in ("BOOTING", "RUNNING_LOCKED", "RUNNING_UNLOCKING")):
                return "the user is not unlocked"
            activities = self._connection.shell(ACTIVITIES, self.timeout_s).stdout
            shown = outputs.foreground_activity(activities) or ""  # none on a sleeping phone
            if shown.endswith(".FallbackHome") or (needs_launcher and not shown):
                return "the launcher is not up"
            self._boot_id = self._read_boot_id()
        except (ConnectionLost, TimeoutError) as error:
            return str(error)
        return None

    def disconnect(self) -> None:
        self._connection.close()

    def _is_root(self) -> bool:
        return self.read("whoami").strip() == "root"

    def _try(self, what: str, exchange: Callable[[], _Result]) -> _Result | None:
        def or_nothing() -> _Result | None:
            with contextlib.suppress(TimeoutError):
                return exchange()
            self._reconnect()  # which tells a slow command from a frozen device
            return None

        return self._send(what, or_nothing, repeatable=True)

    def _send(self, what: str, exchange: Callable[[], _Result], repeatable: bool) -> _Result | None:
        if self.fault:
            raise self._lost(self.fault)
        try:
            for last_try in (not repeatable, True):
                if not self._connection.is_open():
                    self._reconnect()
                try:
                    return exchange()
                except ConnectionLost:
                    if last_try:
                        raise
        except (ConnectionLost, TimeoutError) as error:
            self.is_gone = isinstance(error, ConnectionLost)
            raise self._lost(f"{self.address} is lost at `{what:.100}`: {error}") from error
        return None

    def _reconnect(self) -> None:
        for attempts_left in reversed(range(10)):
            try:
                self._connection.open(5)
                break
            except ConnectionLost:
                if not attempts_left or self.fault:
                    raise
                time.sleep(_POLL_S)
        if self._read_boot_id() != self._boot_id:
            raise ConnectionLost("it has restarted")

    def _read_boot_id(self) -> bytes:
        return self._connection.shell("cat /proc/sys/kernel/random/boot_id", self.timeout_s).output

    def _lost(self, cause: str) -> EpisodeFailure:
        self.fault = cause
        return EpisodeFailure(FailureKind.DEVICE, cause)
