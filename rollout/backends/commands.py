"""How a user's command is started, for an app and for an agent alike."""

import os
import sys
from collections.abc import Mapping, Sequence


def words_of(command: str | Sequence[str]) -> list[str]:
    """Text is a line for the shell."""
    return ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)


def with_our_python(variables: Mapping[str, str]) -> dict[str, str]:
    """So that `python` is the one that has the user's packages, in an actor too."""
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return {**variables, "PATH": path, "PYTHONUNBUFFERED": "1"}
