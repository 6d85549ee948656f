"""One emulator process, from launch to the removal of its files."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from rollout.backends.android import claims, sdk
from rollout.backends.watchdog import ProcessGuard
from rollout.config.schema import AndroidConfig

_HEADLESS = "-no-window -no-audio -no-boot-anim -no-snapshot-save -gpu swiftshader_indirect"
_CONSOLE_TIMEOUT_S = 120


class Emulator:
    def __init__(self, config: AndroidConfig) -> None:
        self._config = config
        self._process_guard = ProcessGuard()
        self._process: subprocess.Popen[bytes] | None = None
        self._claim: socket.socket | None = None

    def launch(self) -> int:
        """Start it, without waiting for Android. Returns the adb port."""
        config = self._config
        program, (name, avd_folder) = sdk.find_emulator(config), sdk.find_avd(config)
        self._scratch = Path(tempfile.mkdtemp(prefix="rollout-emulator-"))
        self._process_guard.add(folders=[str(self._scratch)])
        self._port, self._claim = claims.claim_ports()
        command = [str(program), "-avd", name, "-ports", f"{self._port},{self._port + 1}"]
        # It is given no adb program and no server to report to, as either would connect to it.
        command += [*_HEADLESS.split(), "-adb-path", shutil.which("true") or "/bin/true"]
        environment = {"ANDROID_ADB_SERVER_PORT": "1", "ANDROID_TMP": str(self._scratch)}
        if config.reset == "snapshot":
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
        return self._port + 1

    def exit_cause(self) -> str | None:
        if self._process is None or self._process.poll() is None:
            return None
        log = self._scratch / "log"
        last_words = log.read_text(errors="replace")[-400:].strip() if log.exists() else ""
        return f"the emulator exited with {self._process.returncode}. {last_words}".strip()

    def snapshot(self, verb: str, name: str) -> None:
        """`verb` is save or load."""
        with (
            socket.create_connection(("127.0.0.1", self._port), _CONSOLE_TIMEOUT_S) as console,
            console.makefile("r", errors="replace") as replies,
        ):

            def exchange(command: str | None) -> str:
                if command:
                    console.sendall(f"{command}\n".encode())
                said = ""
                for line in replies:
                    if line.startswith("OK"):
                        return said
                    said += line
                    if line.startswith("KO"):
                        break
                raise OSError(f"snapshot {verb}: the emulator's console said {said.strip()!r}")

            # The greeting names the file in which the emulator keeps its console's token.
            if token_file := re.search(r"'(.*\.emulator_console_auth_token)'", exchange(None)):
                exchange(f"auth {Path(token_file[1]).read_text().strip()}")
            exchange(f"avd snapshot {verb} {name}")

    def stop(self) -> None:
        """From any thread. Nothing in it is worth saving."""
        self._process_guard.destroy()
        if self._process:
            self._process.wait(30)
        if self._claim:
            self._claim.close()

    def _copy_avd(self, name: str, source: Path) -> Path:
        home = self._scratch / "avd"
        copy = home / f"{name}.avd"
        copy.mkdir(parents=True)
        files = [str(each) for each in source.iterdir() if each.suffix != ".lock"]
        # cp, since disk images are sparse and many file systems can share their blocks.
        subprocess.run(["cp", "-a", "--reflink=auto", *files, str(copy)], check=True)
        (home / f"{name}.ini").write_text(f"avd.ini.encoding=UTF-8\npath={copy}\n")
        return home
