"""The process of an agent's program, and the end of what it prints."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from rollout.backends.commands import with_our_python, words_of
from rollout.programs import keeper

_KEPT_BYTES, _KEPT_LINES = 2**16, 40
_END_S = 10.0


class Tail:
    """Reads a pipe to its end, so that the writer never waits, and keeps the last of it."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._kept = b""
        self._reader = threading.Thread(target=self._read, args=(pipe,), daemon=True)
        self._reader.start()

    def lines(self) -> list[str]:
        self._reader.join(1)
        text = self._kept.decode(errors="replace")
        return [*filter(None, map(str.strip, text.splitlines()))][-_KEPT_LINES:]

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while piece := pipe.read(_KEPT_BYTES):
                self._kept = (self._kept + piece)[-_KEPT_BYTES:]


class Program:
    def __init__(
        self,
        command: str | Sequence[str],
        folder: str,
        variables: Mapping[str, str],
        on_exit: Callable[[], None],
    ) -> None:
        """`variables` is its whole environment. `on_exit` is called once nothing of it is left."""
        scratch = tempfile.mkdtemp(prefix="agent-")
        self._process = process = subprocess.Popen(
            [sys.executable, "-I", "-S", keeper.__file__, scratch, *words_of(command)],
            cwd=folder if os.path.isdir(folder) else None,
            env=with_our_python(variables) | {"TMPDIR": scratch},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            bufsize=0,
        )
        assert process.stdout and process.stderr
        self.stdout, self.stderr = Tail(process.stdout), Tail(process.stderr)
        threading.Thread(target=self._watch, args=(on_exit,), daemon=True).start()

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_END_S)

    def _watch(self, on_exit: Callable[[], None]) -> None:
        self._process.wait()
        on_exit()
