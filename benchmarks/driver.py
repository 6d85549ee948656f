"""How busy the driver keeps its slots, and its memory, with environments that only wait.

A machine of this size holds no 1,000 actors, so timers stand in for them. The coordinator and the
store are real; the cost of Ray's calls is not in it, and is measured on real actors.
"""

import contextlib
import heapq
import itertools
import pickle
import random
import tempfile
import threading
import time

import psutil

from rollout.api import stream
from rollout.cluster import connection
from rollout.cluster.calls import CallResult, Play
from rollout.episodes.ledger import Ledger
from rollout.episodes.plan import load_plan
from rollout.types import Step
from tests.support import simulated
from tests.support.fake_cluster import FakeCluster, solved

SLOTS = 1000


class Timers(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.due, self.lock, self.order = [], threading.Lock(), itertools.count()

    def after(self, seconds, job):
        with self.lock:
            heapq.heappush(self.due, (time.monotonic() + seconds, next(self.order), job))

    def run(self):
        while True:
            with self.lock:
                ready = self.due and self.due[0][0] <= time.monotonic() and heapq.heappop(self.due)
            ready[2]() if ready else time.sleep(0.001)


class TimerCluster(FakeCluster):
    def __init__(self, episode_s):
        super().__init__(**{f"node-{number}": 100 for number in range(SLOTS // 100)})
        self.episode_s, self.timers = episode_s, Timers()
        self.timers.start()

    def answer(self, actor, call, plan, reply):
        seconds, episode = 0, None
        if isinstance(call, Play):
            seconds, episode = self.episode_s * random.uniform(0.8, 1.2), solved(call.spec)
            episode.started_at, episode.duration_s = time.time(), seconds
            episode.steps = [Step(n, "u", "tree " * 200, action="a", reward=0.2) for n in range(5)]
            episode.final = Step(5)
        result = pickle.loads(pickle.dumps(CallResult(episode)))
        self.timers.after(seconds, lambda: reply(result))


def play(count, actors, settle_s):
    """Past the first `settle_s`, and while there is a queue: busy share, rate, CPU and memory."""
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"seeds={count}", simulated.actors(actors), f"output={folder}"]
        ledger = Ledger(load_plan([simulated.SETTINGS, "policy=random", *settings]), eager=False)
        marks, memory, add, steady = [], {}, ledger.add, None

        def watch(episode):
            nonlocal steady
            add(episode)
            done = ledger.tally.overall.episodes
            if done % (count // 10) == 0:
                memory[done] = round(psutil.Process().memory_info().rss / 2**20)
            steady = steady or time.time() + settle_s
            if time.time() > steady and done < count - actors:
                marks[1:] = [(time.time(), time.process_time(), done)]  # the first and the last

        ledger.add = watch
        with contextlib.closing(ledger):
            for _ in stream.stream([ledger]):
                pass
        starts = ledger.writer.reader.episodes(["started_at", "duration_s"])
        (begin, cpu_begin, first), (end, cpu_end, last) = marks
        busy = sum(
            max(0, min(end, at + row["duration_s"]) - max(begin, at))
            for row in starts
            for at in [row["started_at"].timestamp()]
        )
    seconds, episodes = end - begin, last - first
    return busy / seconds / actors, episodes / seconds, (cpu_end - cpu_begin) / episodes, memory


def main():
    connection.start_embedded()
    _, rate, cpu, _ = play(10_000, 4, 3)
    print(f"4 real actors that never wait: {rate:.0f} episodes/s; the driver takes", end=" ")
    print(f"{1000 * cpu:.2f} ms of CPU for each, so one core serves {1 / cpu:.0f} a second")

    stream.coordinating = TimerCluster(5).coordinating
    busy, rate, _, _ = play(10_000, SLOTS, 6)
    print(f"{SLOTS} slots, episodes of 5 s: {busy:.1%} busy, {rate:.0f} episodes/s")
    stream.coordinating = TimerCluster(0.5).coordinating
    busy, rate, _, memory = play(100_000, SLOTS, 3)
    print(f"{SLOTS} slots, episodes of 0.5 s: {busy:.1%} busy, {rate:.0f} episodes/s")
    print("the driver's MB by episodes:", memory)


if __name__ == "__main__":
    main()
