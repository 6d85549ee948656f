"""An emulator's console, which listens on the port below its adb port."""

import contextlib
import re
import socket
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def open_console(port: int, timeout_s: float) -> Iterator[Callable[[str], str]]:
    """Gives a function that sends a command and returns the reply. A refusal is an OSError."""
    with (
        socket.create_connection(("127.0.0.1", port), timeout_s) as console,
        console.makefile("r", errors="replace") as replies,
    ):

        def read() -> str:
            said = ""
            for line in replies:
                if line.startswith("OK"):
                    return said
                said += line
                if line.startswith("KO"):
                    break
            raise OSError(f"the emulator's console said {said.strip()!r}")

        def ask(command: str) -> str:
            if {"\r", "\n"} & {*command}:
                raise ValueError("a console command cannot hold a line break")
            console.sendall(f"{command}\n".encode())
            return read()

        # The greeting names the file in which the emulator keeps its console's token.
        if token_file := re.search(r"'(.*\.emulator_console_auth_token)'", read()):
            ask(f"auth {Path(token_file[1]).read_text().strip()}")
        yield ask
