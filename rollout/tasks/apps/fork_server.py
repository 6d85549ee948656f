"""A program that imports a Python app once, and forks a copy of it for each line that it reads.

It is run as a file, and uses the standard library alone, so that the copies stay small.
"""

import contextlib
import gc
import importlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _run_copy(serve: Callable[[int, Path], object], order: dict[str, Any]) -> None:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
        for descriptor in (1, 2):
            os.dup2(log, descriptor)
        os.chdir(order["state"])
        os.environ.update(order["variables"])
        serve(order["port"], Path(order["state"]))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(1)


def main(target: str, search_path: str) -> None:
    replies = os.dup(1)
    os.dup2(2, 1)  # so that the app may print
    sys.path[:] = json.loads(search_path)
    module, _, name = target.partition(":")
    serve = getattr(importlib.import_module(module), name)
    gc.freeze()  # or a copy's first collection would copy all of the shared memory
    os.write(replies, b"ready\n")
    for line in sys.stdin:
        # A copy stays a zombie until it is closed, so that its group can still be found.
        if pid := (order := json.loads(line)).get("reap"):
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
            continue
        if not (pid := os.fork()):
            os.close(replies)
            _run_copy(serve, order)
        os.write(replies, b"%d\n" % pid)


if __name__ == "__main__":
    main(*sys.argv[1:])
