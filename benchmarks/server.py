"""What the server adds to a step, beside a local session, and its memory over many sessions.

The back end only waits, since Chromium's own time would drown the difference.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil
from measure import cpu_seconds

import rollout
from tests.support.served import serve_process

STEPS, ROUNDS, SESSIONS = 1000, 3, 10_000
SETTINGS = [
    "imports=tests.support.simulated",
    "observation=[axtree]",
    "backends.simulated.actors=2",
]


def step_ms(pool, task):
    """CPU time of this process, the server, Ray and the actors together."""
    with pool.session(task) as session:
        session.reset(0)
        before = cpu_seconds()
        for _ in range(STEPS):
            if any(session.step("noop(0)")[2:4]):
                session.reset(0)
        return 1000 * (cpu_seconds() - before) / STEPS


def one_session(pool, seed):
    with pool.session("test.simulated") as session:
        session.reset(seed)
        session.step("click('1')")


def main():
    settings = [*SETTINGS, "tasks=[test.simulated]"]
    with serve_process(*settings) as (process, url), rollout.RemotePool(url) as remote:
        with rollout.Pool(*settings) as local:
            rounds = [
                [step_ms(each, "test.simulated") for each in (local, remote)] for _ in range(ROUNDS)
            ]
        here, served = map(median, zip(*rounds, strict=True))
        print(f"CPU for a step: {here:.2f} ms locally, and {served - here:+.2f} ms when served")
        memory, started = [], time.monotonic()
        with ThreadPoolExecutor(4) as threads:
            for _ in range(5):
                list(threads.map(one_session, [remote] * (SESSIONS // 5), range(SESSIONS // 5)))
                memory.append(round(psutil.Process(process.pid).memory_info().rss / 2**20))
        print(f"The server's MB after each {SESSIONS // 5} sessions: {memory}")
        print(f"{SESSIONS / (time.monotonic() - started):.0f} sessions a second")


if __name__ == "__main__":
    main()
