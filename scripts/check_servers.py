"""Starts `rollout view` on the given runs and `rollout serve`, and asks each for something."""

import re
import subprocess
import sys
import urllib.request
from pathlib import Path

from rollout.viewer.runs import Runs

ROLLOUT = Path(sys.executable).with_name("rollout")


def check(arguments: list[str], expected: dict[str, bytes]) -> None:
    with subprocess.Popen([ROLLOUT, *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            found = (re.search(r"http://[\d.]+:\d+(/[\w-]+)?", line) for line in server.stdout)
            url = next(filter(None, found))[0]
            for path, text in expected.items():
                with urllib.request.urlopen(url + path, timeout=60) as reply:
                    assert text in reply.read(), f"{arguments[0]}: {path} lacks {text!r}"
        finally:
            server.terminate()
    print(f"rollout {arguments[0]} works")


run_id = next(iter(Runs(sys.argv[1:]).names))
pages = {"/": b"startViewer", f"/api/episodes?run={run_id}": b"solved"}
check(["view", *sys.argv[1:], "--port=0"], pages)
check(["serve", "serve.port=0"], {"/tasks": b"miniwob.login-user"})
