"""An Android device as tasks see it."""

import re
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rollout.backends.android import outputs, uitree
from rollout.backends.android.connection import Connection, ConnectionLost, ShellResult
from rollout.errors import EpisodeFailure, FailureKind

_DUMP = "/data/local/tmp/rollout-ui.xml"
_APK = "/data/local/tmp/rollout.apk"
_BOOTED = (
    '[ "$(getprop sys.boot_completed)" = 1 ] && for each in activity package window; do '
    'service check $each | grep -q ": found" || exit 1; done'
)
_READ_ATTEMPTS = 3
_TYPED_AT_ONCE = 100
_POLL_S = 0.1


class CommandError(EpisodeFailure):
    """The device answered, and said no."""


def _refused(message: str) -> CommandError:
    return CommandError(FailureKind.DEVICE, message)


def wait_for(condition: Callable[[], object], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)
    return True


class Device:
    def __init__(self, host: str, port: int, key_files: Sequence[str], timeout_s: float) -> None:
        self.address = f"{host}:{port}"
        self.timeout_s = timeout_s
        #: Why it was given up on. This stays, even if a task swallows the exception.
        self.fault: str | None = None
        #: It is gone or has restarted, which no action on its screen brings about.
        self.is_gone = False
        self._connection = Connection(host, port, key_files)
        self._boot_id: bytes | None = None

    def shell(
        self,
        command: str | Sequence[str],
        timeout_s: float | None = None,
        check: bool = True,
        repeatable: bool = False,
    ) -> ShellResult:
        """Run a line of shell, or a list of words that are quoted for you.

        If the reply is lost, the command is sent again only if it is `repeatable`.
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
            raise _refused(f"`{line:.200}` exited with {result.exit_code}: {said:.300}")
        return result

    def read(self, command: str | Sequence[str]) -> str:
        """The output of a command that changes nothing."""
        return self.shell(command, repeatable=True).stdout

    def push(self, content: bytes, path: str, timeout_s: float | None = None) -> None:
        seconds = timeout_s or self.timeout_s + len(content) / 1e6
        self._send(f"push {path}", lambda: self._connection.push(content, path, seconds), True)

    def pull(self, path: str) -> bytes:
        return self.shell(["cat", "--", path], repeatable=True).output

    def install(self, apk: bytes | str | Path, timeout_s: float | None = None) -> None:
        self.push(apk if isinstance(apk, bytes) else Path(apk).read_bytes(), _APK, timeout_s)
        result = self.shell(f"pm install -r -t -g {_APK}; rm -f {_APK}", timeout_s or 120)
        if "Success" not in result.stdout:
            raise _refused(
                f"the APK was not installed: {(result.stdout + result.stderr).strip():.300}"
            )

    def am(self, arguments: str, timeout_s: float | None = None) -> None:
        result = self.shell(f"am {arguments}", timeout_s)
        if error := outputs.am_error(f"{result.stdout}\n{result.stderr}"):
            raise _refused(f"`am {arguments:.200}`: {error}")

    def start_activity(self, activity: str, force_stop: bool = False) -> None:
        self.am(f"start {'-S ' * force_stop}-W -n {shlex.quote(activity)}")

    def launcher_activity(self, package: str) -> str | None:
        intent = "-a android.intent.action.MAIN -c android.intent.category.LAUNCHER"
        found = self.read(f"cmd package resolve-activity --brief {intent} {shlex.quote(package)}")
        return next((word for word in found.split() if word.startswith(f"{package}/")), None)

    def package_named(self, name: str) -> str | None:
        """adb does not tell apps' labels, so "Settings" is looked for in the packages' names."""
        word = name.lower().replace(" ", "")
        packages = self.read("pm list packages").replace("package:", "").split()
        fitting = sorted((each for each in packages if word in each.lower()), key=len)
        fitting.sort(key=lambda each: word not in each.lower().split("."))
        return next(filter(self.launcher_activity, fitting[:5]), None)

    def tap(self, x: float, y: float) -> None:
        self.shell(f"input tap {round(x)} {round(y)}")

    def swipe(self, start: Sequence[float], end: Sequence[float], duration_ms: float) -> None:
        self.shell(["input", "swipe", *(str(round(each)) for each in (*start, *end, duration_ms))])

    def press_keys(self, *keycodes: str) -> None:
        self.shell(["input", "keyevent", *keycodes])

    def type_text(self, text: str) -> None:
        """Raises ValueError, before anything is typed, for text that cannot be typed exactly."""
        for words in typing_commands(text):
            self.shell(words)

    def activity(self) -> str:
        """The foreground activity in its long form; empty while none is, as between two."""
        return outputs.foreground_activity(self.read("dumpsys activity activities")) or ""

    def framework_pid(self) -> str:
        """Android's framework can crash and come back while the kernel and adbd stay up."""
        return self.shell("pidof system_server", check=False, repeatable=True).stdout.strip()

    def screen_size(self) -> tuple[int, int]:
        output = self.read("wm size")
        if size := outputs.screen_size(output):
            return size
        raise _refused(f"`wm size` gave no size: {output:.200}")

    def screenshot(self) -> NDArray[np.uint8]:
        try:
            return outputs.frame_pixels(self.shell("screencap", repeatable=True).output)
        except ValueError as error:
            raise _refused(f"screencap gave {error}") from None

    def views(self) -> list[uitree.View]:
        # A dump that fails exits with 0 and leaves the old file, so that goes first.
        command = f"rm -f {_DUMP}; uiautomator dump {_DUMP} 2>&1; cat {_DUMP}"
        for _ in range(_READ_ATTEMPTS):
            try:
                return uitree.parse_dump(self.shell(command, check=False, repeatable=True).stdout)
            except ValueError as error:
                cause = f"no UI tree in {_READ_ATTEMPTS} attempts: {error}"
        raise self._lost(cause)

    def try_to_connect(self) -> str | None:
        """What stands in the way, or None once it is connected and has booted."""
        try:
            if not self._connection.is_open():
                self._connection.open(5)
            if self._connection.shell(_BOOTED, self.timeout_s).exit_code:
                return "Android has not finished booting"
            self._boot_id = self._read_boot_id()
        except (ConnectionLost, TimeoutError) as error:
            return str(error)
        return None

    def disconnect(self) -> None:
        self._connection.close()

    def _send(
        self, what: str, exchange: Callable[[], ShellResult | None], repeatable: bool
    ) -> ShellResult | None:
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


def typing_commands(text: str) -> list[list[str]]:
    if odd := re.search(r"[^ -~\n\t]", text):
        raise ValueError(f"{odd[0]!r} cannot be typed: Android's `input` knows only ASCII.")
    commands = []
    # `input text` reads %s as a space, so a literal one is typed in two goes.
    for piece in filter(None, re.split(r"(\n|\t)|(?<=%)(?=s)", text)):
        if piece in "\n\t":
            commands.append(
                ["input", "keyevent", "KEYCODE_ENTER" if piece == "\n" else "KEYCODE_TAB"]
            )
            continue
        for at in range(0, len(piece), _TYPED_AT_ONCE):
            commands.append(["input", "text", piece[at : at + _TYPED_AT_ONCE].replace(" ", "%s")])
    return commands
