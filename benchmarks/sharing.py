"""Memory for each further waiting episode, and the rate of 128 that wait on an animated page."""

import contextlib
import time

import gymnasium as gym
import measure
import psutil
from sides import run_side
from waiting import ANIMATED

import rollout
from tasks.oscar.shop import SHOP
from tests.support.model_server import ModelServer
from tests.support.site import Site

FURTHER, EPISODES, CALL_S, SECONDS = 16, 128, 20, 120
SMALL_PAGE = "<h1>Log in</h1><input aria-label=Name><input aria-label=Password><button>Go</button>"


def further_megabytes(url, episodes_per_actor, count):
    """Each has played three episodes, and waits in a fourth."""
    settings = {"task_kwargs": {"start_url": url}, "episodes_per_actor": episodes_per_actor}
    readings = []
    with contextlib.ExitStack() as stack:
        for more in (1, count):
            for _ in range(more):
                env = stack.enter_context(gym.make("rollout/openended", **settings))
                for seed in range(4):
                    env.reset(seed=seed)
                    env.step("scroll(0, 100)")
            time.sleep(CALL_S / 4)
            readings.append(measure.pss_megabytes())
    return (readings[1] - readings[0]) / count


def memory(name, url):
    peer = run_side("browsergym", "steps", {name: (url, [("noop(0)", None)])})[name]["mb"]
    own, shared = further_megabytes(url, 1, 3), further_megabytes(url, FURTHER + 1, FURTHER)
    print(f"{name}: BrowserGym {peer:.0f} MB, a browser each {own:.0f} MB, shared {shared:.0f} MB")


def waiting(url):
    with ModelServer("fill('4', 'text')", delay=CALL_S) as server:
        config = {
            "tasks": [{"id": "openended", "kwargs": {"start_url": url}}],
            "seeds": 10_000,
            "max_steps": 3,
            "output": None,
            "policy": {**server.policy, "inputs": ["screenshot"], "max_concurrent": EPISODES},
            "browser": {"actors": 2, "episodes_per_actor": EPISODES // 2},
        }
        started, played, peak, next_reading = None, 0, 0, 0
        for episode in rollout.run(config):
            assert episode.action_errors == 0 and episode.attempts == 1
            now = time.perf_counter()
            if now > next_reading:
                peak, next_reading = max(peak, measure.pss_megabytes()), now + 60
            played += 1
            if played < EPISODES:  # until then, slots are still starting
                continue
            started = started or (now, len(server.seen))
            if now - started[0] > SECONDS:
                rate = (len(server.seen) - started[1]) / (now - started[0])
                break
    print(f"{server.most_active} calls at once, in {peak:.0f} MB on {psutil.cpu_count()} cores")
    print(f"{rate:.2f} steps/s: {rate * CALL_S / EPISODES:.0%} of the ideal {EPISODES / CALL_S}")


def main():
    measure.adopt_orphans()
    with Site() as site:
        site.pages["/"] = SMALL_PAGE
        memory("a small page", site.url())
        for name in ("a shimmer", "a canvas"):
            site.pages["/"] = SMALL_PAGE + ANIMATED[name]
            print(f"with {name}:")
            waiting(site.url())
    with SHOP.start() as shop:
        memory("the shop's front page", f"{shop.url}/catalogue/")


if __name__ == "__main__":
    main()
