"""The shop's tasks: what a copy costs, and the oracle, idling, random actions and a bare claim."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from unittest.mock import patch

from tasks.oscar.changes import Start
from tasks.oscar.shop import SHOP, Copy


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def starts():
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, ROLLOUT_CACHE=cache):
        for name in ("building the first database", "with the database cached"):
            with closing(SHOP):
                shop, seconds = timed(SHOP.start)
                shop.close()
            print(f"starting the server, {name}: {seconds:.1f} s", flush=True)


def copies(count=100):
    times = {"taking a copy": [], "reading its start": [], "ending it": []}
    with closing(SHOP):
        SHOP.start().close()
        for _ in range(count):
            time.sleep(0.1)  # as an episode leaves the next copy time to start
            shop, taking = timed(SHOP.start)
            with closing(Copy(shop, 2)) as copy:
                _, reading = timed(Start, copy)
            _, ending = timed(shop.close)
            for each, seconds in zip(times.values(), (taking, reading, ending), strict=True):
                each.append(1000 * seconds)
    for name, each in times.items():
        print(f"{name}: median {statistics.median(each):.1f} ms, most {max(each):.1f}", flush=True)


def check(settings):
    command = [sys.executable, "-m", "rollout", "tasks", "--check", "conf/oscar.yaml"]
    status = 0
    for probes, seeds in ((["oracle"], 10), (["idle", "random", "claim"], 3)):
        print(f"{', '.join(probes)}, on {seeds} seeds:", flush=True)
        chosen = [f"--probe={each}" for each in probes]
        status |= subprocess.run([*command, f"seeds={seeds}", *settings, *chosen]).returncode
    return status


if __name__ == "__main__":
    starts()
    copies()
    sys.exit(check(sys.argv[1:]))
