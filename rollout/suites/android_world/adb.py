"""Stands where android_env would run the `adb` program."""

from pathlib import Path

from android_env.components.errors import AdbControllerError

from rollout.backends.android.device import Device
from rollout.backends.android.shell import CommandError

#: Its own time-outs are as short as 5 s, and here a time-out gives the device up.
_LEAST_S = 120.0


class Adb:
    def __init__(self, device: Device) -> None:
        self._device = device

    def execute_command(self, args: list[str], timeout: float | None = None) -> bytes:
        try:
            return self._run(args, max(timeout or 0, _LEAST_S)) or b""
        except CommandError as error:
            raise AdbControllerError(error.message) from None

    def _run(self, args: list[str], timeout_s: float) -> bytes | None:
        device = self._device
        match args:
            case ["shell", *words]:  # joined with no quoting, as `adb` does
                result = device.shell(" ".join(words), timeout_s)
                return result.output + result.stderr.encode()
            case ["push", source, target]:
                device.push(Path(source).read_bytes(), target)
            case ["pull", source, target]:
                Path(target).write_bytes(device.pull(source))
            case ["install", *_, apk]:
                device.install(apk, timeout_s)
            case ["uninstall", package]:
                return device.shell(["pm", "uninstall", package], timeout_s).output
            case ["root"]:
                device.root()
            case ["emu", *words]:
                return device.console(" ".join(words)).encode()
            case _:
                raise NotImplementedError(f"`adb {' '.join(args):.100}` cannot be sent to a device")
        return None
