"""Starts the process of one copy, from a command or from a fork server, and ends it."""

import contextlib
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

import psutil

from rollout.backends.commands import with_our_python, words_of
from rollout.backends.watchdog import ProcessGuard
from rollout.tasks.apps import fork_server
from rollout.tasks.apps.ports import claim_port

_GRACE_S = 2.0
_LOG_BYTES = 1500


class StartError(Exception):
    """It says why a copy did not start."""


class CopyProcess:
    """A copy of the state, a port, and the process that serves the one on the other."""

    def __init__(self, url: str, state: Path | None) -> None:
        self._claim, self._guard = claim_port(), ProcessGuard()
        self._guard.add(folders=[folder := tempfile.mkdtemp(prefix="app-")])
        self.port: int = self._claim.getsockname()[1]
        self.state, self._log = Path(folder, "state"), Path(folder, "log")
        self._variables = {"HOST": "127.0.0.1", "PORT": str(self.port), "APP_URL": url}
        self._variables["TMPDIR"] = folder
        self._original = state
        self._reap: Callable[[], object] = lambda: None
        self._process: psutil.Process | None = None

    def run(self, command: str | Sequence[str]) -> None:
        self._copy_state()
        values = {"{port}": str(self.port), "{state}": str(self.state)}
        words = words_of(command)
        for name, value in values.items():
            text = shlex.quote(value) if isinstance(command, str) else value
            words = [word.replace(name, text) for word in words]
        with self._log.open("ab") as log:
            child = subprocess.Popen(
                words,
                cwd=self.state,
                env=with_our_python(os.environ | self._variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._reap = child.wait
        self._adopt(child.pid)

    def fork(self, server: "ForkServer") -> None:
        self._copy_state()
        self._log.touch()
        order = {"port": self.port, "state": str(self.state), "log": str(self._log)}
        pid = server.fork(order | {"variables": self._variables})
        self._reap = lambda: server.reap(pid)
        self._adopt(pid)

    @property
    def has_ended(self) -> bool:
        try:
            process = self._process
            return (
                not (process and process.is_running()) or process.status() == psutil.STATUS_ZOMBIE
            )
        except psutil.Error:
            return True

    def output(self) -> str:
        with self._log.open("rb") as log:
            return _tail(log)

    def close(self) -> None:
        """Asks it to end, and then kills whatever is left of it."""
        if process := self._process:
            self._guard.add([process.pid])  # with the children that it has by now
            with contextlib.suppress(OSError):
                if not self.has_ended:
                    os.killpg(process.pid, signal.SIGTERM)
            deadline = time.monotonic() + _GRACE_S
            while not self.has_ended and time.monotonic() < deadline:
                time.sleep(0.002)
        self._guard.destroy()
        self._reap()
        self._process = None
        self._claim.close()

    def _adopt(self, pid: int) -> None:
        with contextlib.suppress(psutil.Error):  # it has ended at once
            self._process = psutil.Process(pid)
        self._guard.add([pid])

    def _copy_state(self) -> None:
        if not (original := self._original):
            self.state.mkdir()
            return
        shutil.copytree(original, self.state, symlinks=True)
        for link in [each for each in self.state.rglob("*") if each.is_symlink()]:
            target = (original / link.relative_to(self.state)).resolve()
            # Through a link to the outside, all copies would write to one file.
            if target.is_relative_to(original):
                link.unlink()
                link.symlink_to(self.state / target.relative_to(original))
            elif target.is_dir():
                link.unlink()
                shutil.copytree(target, link, ignore_dangling_symlinks=True)
            elif not target.exists():
                raise StartError(
                    f"its link {link.name} leads to {target}, which all copies would share."
                )
            elif target.is_file() and not _is_program(target):
                link.unlink()
                shutil.copy2(target, link)


class ForkServer:
    """The process that has imported a Python app. A fork starts it if it is not running."""

    def __init__(self, target: str, start_s: float) -> None:
        self._target, self._start_s = target, start_s
        self._lock, self._guard = threading.Lock(), ProcessGuard()
        self._process: subprocess.Popen[bytes] | None = None

    def fork(self, order: dict[str, object]) -> int:
        with self._lock:
            if not self._process or self._process.poll() is not None:
                self._start()
            assert self._process and self._process.stdin
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            return int(self._reply())

    def reap(self, pid: int) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._process and self._process.stdin:
                self._process.stdin.write(b'{"reap": %d}\n' % pid)

    def close(self) -> None:
        self._guard.destroy()
        if process := self._process:
            with process:  # which closes its pipes, and waits for it
                self._process = None
            self._log.close()

    def _start(self) -> None:
        self.close()
        search_path = json.dumps([os.path.abspath(each) for each in sys.path])
        self._guard.add(folders=[folder := tempfile.mkdtemp(prefix="app-")])
        self._log = Path(folder, "log").open("ab+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", fork_server.__file__, self._target, search_path],
            env=os.environ | {"TMPDIR": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
            bufsize=0,
        )
        self._guard.add([self._process.pid])
        self._reply()

    def _reply(self) -> bytes:
        assert self._process and self._process.stdout
        (poller := select.poll()).register(self._process.stdout, select.POLLIN)
        is_in_time = poller.poll(1000 * self._start_s)
        if line := is_in_time and self._process.stdout.readline():
            return line
        said = _tail(self._log)
        self.close()
        if is_in_time:
            raise StartError(f"its import failed. {said}")
        raise TimeoutError(f"its import took more than start_s={self._start_s:g}. {said}")


def _is_program(path: Path) -> bool:
    """A program finds its libraries from where it really is, so it cannot be copied."""
    with path.open("rb") as file:
        return file.read(4).startswith((b"\x7fELF", b"#!", b"\xcf\xfa"))


def _tail(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    text = os.pread(log.fileno(), _LOG_BYTES, max(0, size - _LOG_BYTES)).decode(errors="replace")
    return f"Its output ends:\n{text.strip()}" if text.strip() else "It printed nothing."
