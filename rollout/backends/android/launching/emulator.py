"""One emulator process, from launch to the removal of its files."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from rollout.backends.android.console import open_console
from rollout.backends.android.launching import claims, sdk
from rollout.backends.watchdog import ProcessGuard
from rollout.config.schema import AndroidConfig

_HEADLESS = "-no-window -no-audio -no-boot-anim -no-snapshot-save -gpu swiftshader_indirect"
_CONSOLE_TIMEOUT_S = 120
_LAUNCH_S, _SHUTDOWN_S = 10, 20


class Emulator:
    def __init__(self, config: AndroidConfig) -> None:
        self._config = config
        self._process_guard = ProcessGuard()
        self._process: subprocess.Popen[bytes] | None = None
        self._claim: socket.socket | None = None

    def launch(self, is_first_boot: bool = False) -> int:
        """Starts the emulator, without waiting for Android. Returns the adb port."""
        config = self._config
        program, (name, avd_folder) = sdk.find_emulator(config), sdk.find_avd(config)
        self._scratch = Path(tempfile.mkdtemp(prefix="rollout-emulator-"))
        self._process_guard.add(folders=[str(self._scratch)])
        self._port, self._claim = claims.claim_ports()
        command = [str(program), "-avd", name, "-ports", f"{self._port},{self._port + 1}"]
        # It is given no adb program and no server to report to, as either would connect to it.
        command += [*_HEADLESS.split(), "-adb-path", shutil.which("true") or "/bin/true"]
        environment = {"ANDROID_ADB_SERVER_PORT": "1", "ANDROID_TMP": str(self._scratch)}
        # It prefers these to the folder that it lies in.
        environment |= dict.fromkeys(
            ("ANDROID_HOME", "ANDROID_SDK_ROOT"), str(sdk.root_of(program))
        )
        if is_first_boot:
            sdk.remove_stale_locks(avd_folder)
        elif config.reset == "snapshot":
            command += ["-feature", "-Vulkan"]  # no snapshot is saved once an app has used it
            # -read-only rules snapshots out, so each emulator needs an AVD of its own.
            environment["ANDROID_AVD_HOME"] = str(self._copy_avd(name, avd_folder))
        else:
            sdk.remove_stale_locks(avd_folder)
            command.append("-read-only")
        with open(self._scratch / "log", "wb") as log:
            self._process = subprocess.Popen(
                [*command, *config.emulator_args],
                env={**os.environ, **environment, "TMPDIR": str(self._scratch)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._process_guard.add([self._process.pid])
        self._await_console()
        if self._process.poll() is None:
            self._process_guard.add([self._process.pid])  # now with the helpers that it has started
        return self._port + 1

    @property
    def has_crashed(self) -> bool:
        """Whether the emulator exited with an error, as it does not when Android shuts down."""
        return bool(self._process and self._process.poll())

    def exit_cause(self) -> str | None:
        if self._process is None or self._process.poll() is None:
            return None
        log = self._scratch / "log"
        last_words = log.read_text(errors="replace")[-400:].strip() if log.exists() else ""
        return f"the emulator exited with {self._process.returncode}. {last_words}".strip()

    def snapshot(self, verb: str, name: str) -> None:
        """`verb` is save or load."""
        with open_console(self._port, _CONSOLE_TIMEOUT_S) as ask:
            if verb == "save":
                with contextlib.suppress(OSError):  # there is none
                    ask(f"avd snapshot delete {name}")
            ask(f"avd snapshot {verb} {name}")
            # The console may say OK to a save that it has skipped.
            if verb == "save" and name not in ask("avd snapshot list").split():
                raise OSError("the emulator did not save a snapshot. Set android.reset=steps")

    def shut_down(self) -> None:
        """Ends the emulator in good order, so that its disk images are whole."""
        assert self._process
        with contextlib.suppress(OSError), open_console(self._port, _CONSOLE_TIMEOUT_S) as ask:
            ask("kill")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SHUTDOWN_S)
        self.stop()

    def stop(self) -> None:
        """Kills the emulator, and saves nothing. Any thread may call it."""
        self._process_guard.destroy()
        if self._process:
            self._process.wait(30)
        if self._claim:
            self._claim.close()

    def _await_console(self) -> None:
        """Waits for the console to open, by when the emulator has done writing to the AVD."""
        deadline = time.monotonic() + _LAUNCH_S
        while not self.exit_cause() and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)

    def _copy_avd(self, name: str, source: Path) -> Path:
        home = self._scratch / "avd"
        copy = home / f"{name}.avd"
        copy.mkdir(parents=True)
        files = [str(each) for each in source.iterdir() if each.suffix != ".lock"]
        # cp, since disk images are sparse and many file systems can share their blocks.
        subprocess.run(["cp", "-a", "--reflink=auto", *files, str(copy)], check=True)
        # The other lines stay: without `target`, it would be taken for API 1000.
        lines = (sdk.avd_home() / f"{name}.ini").read_text().splitlines()
        kept = [line for line in lines if not line.startswith("path")]
        (home / f"{name}.ini").write_text("\n".join([*kept, f"path={copy}", ""]))
        return home
