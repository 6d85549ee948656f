"""Plays every MiniWoB++ task at random, and replays that with pauses while every core is busy."""

import os
import subprocess
import sys
import tempfile
import time

import gymnasium as gym

import rollout  # noqa: F401

COMMAND = [sys.executable, "-m", "rollout"]
BUSY = "import time\nend = time.time() + 1800\nwhile time.time() < end: pass"


def replay(folder, *settings):
    played = ["tasks=miniwob.*", "seeds=2", "max_steps=5", "policy=random", "browser.clock=virtual"]
    run = [*COMMAND, "run", *played, *settings, f"output={folder}"]
    subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
    load = [subprocess.Popen([sys.executable, "-c", BUSY]) for _ in range(os.cpu_count())]
    try:
        subprocess.run([*COMMAND, "replay", folder, "--pause=2", "browser.actors=8"])
    finally:
        for process in load:
            process.kill()


def ten_minutes():
    with gym.make("rollout/miniwob.click-test", clock="virtual") as env:
        for name, chain in {
            "a timer each second": "setTimeout(next, 1000)",
            "every animation frame": "requestAnimationFrame(next)",
        }.items():
            env.reset(seed=0)
            env.unwrapped.page.evaluate(
                f"""const end = Date.now() + 600000; (function next() {{
                document.title = Date.now() < end ? ({chain}, 'waiting') : 'done'; }})()"""
            )
            started = time.perf_counter()
            assert env.step("noop(600000)")[0]["open_pages_titles"] == ("done",)
            print(f"ten minutes of {name}: {time.perf_counter() - started:.2f} s", flush=True)


if __name__ == "__main__":
    ten_minutes()
    with tempfile.TemporaryDirectory() as scratch:
        replay(scratch, *sys.argv[1:])
