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
from tasks.oscar.shop import Shop


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def starts():
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, ROLLOUT_CACHE=cache):
        for name in ("building the first database", "with the database cached"):
            with closing(Shop()) as shop:
                copy, seconds = timed(shop.copy, 2)
                copy.close()
            print(f"starting the server, {name}: {seconds:.1f} s", flush=True)


def copies(count=100):
    times = {"copying the file": [], "reading its start": [], "comparing after a write": []}
    with closing(Shop()) as shop:
        shop.copy(2).close()
        for _ in range(count):
            copy, copying = timed(shop.copy, 2)
            with closing(copy):
                start, reading = timed(Start, copy)
                copy.rows("UPDATE partner_stockrecord SET price = 1 WHERE id = 1")
                changes, comparing = timed(start.changes)
                assert len(changes) == 2
            for each, seconds in zip(times.values(), (copying, reading, comparing), strict=True):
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
