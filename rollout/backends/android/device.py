"""An Android device as tasks see it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rollout.backends.android import outputs, uitree
from rollout.backends.android.console import open_console
from rollout.backends.android.keyboard import Keyboard
from rollout.backends.android.screen import TreeReader
from rollout.backends.android.shell import ACTIVITIES, DeviceShell, refused
from rollout.core.errors import ConfigError

_APK = "/data/local/tmp/rollout.apk"
#: From here up, an exit code says that the command is missing or was killed.
_NOT_RUN = 126


class Device(DeviceShell):
    def __init__(
        self,
        host: str,
        port: int,
        key_files: Sequence[str],
        timeout_s: float,
        ui_server: bool = True,
    ) -> None:
        super().__init__(host, port, key_files, timeout_s)
        self.tree = TreeReader(self, ui_server)
        #: The last screenshot was refused, and is black.
        self.is_secure = False

    def root(self) -> bool:
        """Restarts adbd as root, unless it is root already, and returns whether it did.

        An image with Google Play refuses.
        """
        if has_restarted := super().root():
            self.tree.restart_server()  # Android ends what the old adbd had started
        return has_restarted

    def console(self, command: str) -> str:
        """Sends one line, such as `sms send 5551234 Hello`, to the emulator's console.

        The emulator has to be on this machine.
        """
        host, _, port = self.address.rpartition(":")
        if host != "127.0.0.1":
            raise ConfigError(f"{self.address} has no console: it is no emulator of this machine.")
        try:
            with open_console(int(port) - 1, self.timeout_s) as ask:
                return ask(command)
        except OSError as error:
            raise refused(f"the console did not take `{command:.100}`: {error}") from None

    def pull(self, path: str) -> bytes:
        """Returns the content of the file at `path`."""
        return self.shell(["cat", "--", path], repeatable=True).output

    def install(self, apk: bytes | str | Path, timeout_s: float | None = None) -> None:
        """Installs an `apk`, given as a path or as bytes."""
        self.push(apk if isinstance(apk, bytes) else Path(apk).read_bytes(), _APK, timeout_s)
        result = self.shell(f"pm install -r -t -g {_APK}; rm -f {_APK}", timeout_s or 120)
        if "Success" not in result.stdout:
            raise refused(
                f"the APK was not installed: {(result.stdout + result.stderr).strip():.300}"
            )

    def am(self, arguments: str, timeout_s: float | None = None) -> None:
        result = self.shell(f"am {arguments}", timeout_s)
        if error := outputs.am_error(f"{result.stdout}\n{result.stderr}"):
            raise refused(f"`am {arguments:.200}`: {error}")

    def start_activity(self, activity: str, force_stop: bool = False) -> None:
        """Starts `activity`. With `force_stop`, its app is ended first."""
        self.am(f"start {'-S ' if force_stop else ''}-W -n {shlex.quote(activity)}")

    def launcher_activity(self, package: str) -> str | None:
        intent = "-a android.intent.action.MAIN -c android.intent.category.LAUNCHER"
        found = self.read(f"cmd package resolve-activity --brief {intent} {shlex.quote(package)}")
        return next((word for word in found.split() if word.startswith(f"{package}/")), None)

    def package_named(self, name: str) -> str | None:
        """Finds an app by a word of its package name, since adb does not tell apps' labels."""
        word = name.lower().replace(" ", "")
        packages = self.read("pm list packages").replace("package:", "").split()
        fitting = sorted((each for each in packages if word in each.lower()), key=len)
        fitting.sort(key=lambda each: word not in each.lower().split("."))
        return next(filter(self.launcher_activity, fitting[:5]), None)

    def swipe(self, start: Sequence[float], end: Sequence[float], duration_ms: float) -> None:
        """Moves a finger from the point `start` to `end`."""
        self.shell(["input", "swipe", *(str(round(each)) for each in (*start, *end, duration_ms))])

    def type_text(self, text: str) -> None:
        """Raises ValueError, before anything is typed, for text that cannot be typed exactly."""
        Keyboard(self, self.tree, lambda seconds: None).type(text)

    def activity(self) -> str:
        """Returns the foreground activity in its long form, or "" between two activities."""
        return outputs.foreground_activity(self.read(ACTIVITIES)) or ""

    def framework_pid(self) -> str:
        """Returns the framework's process id. It changes in a crash that adbd outlives."""
        return self.shell("pidof system_server", check=False, repeatable=True).stdout.strip()

    def screen_size(self) -> tuple[int, int]:
        """Returns the width and the height."""
        output = self.read("wm size")
        if size := outputs.screen_size(output):
            return size
        raise refused(f"`wm size` gave no size: {output:.200}")

    def screenshot(self) -> NDArray[np.uint8]:
        """Returns the screen's pixels, which are black if a window forbids screenshots."""
        result = self.shell("screencap", check=False, repeatable=True)
        self.is_secure = not result.output and result.exit_code < _NOT_RUN
        if self.is_secure:
            width, height = self.screen_size()
            return np.zeros((height, width, 3), np.uint8)
        try:
            return outputs.frame_pixels(result.output)
        except ValueError as error:
            raise refused(f"screencap gave {error}") from None

    def views(self) -> list[uitree.View]:
        """Returns the views on the screen, or none if the screen gives no tree.

        Each has `bid`, `role`, `text`, `description` and `bounds`.
        """
        return self.tree.views()
