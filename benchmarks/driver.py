"""How busy the driver keeps its slots, and its memory, with environments that only wait.

A machine of this size holds no 1,000 actors, so timers stand in for them. The scheduler, the fleet
and the store are real; the cost of Ray's calls is not in it, and is measured on real actors.
"""

import contextlib
import heapq
import itertools
import pickle
import random
import tempfile
import threading
import time
from concurrent.futures import Future

import psutil
from rollout.cluster.driver import stream

from rollout.cluster import connection
from rollout.cluster.actor import CallResult
from rollout.cluster.fleet import Fleet
from rollout.cluster.handle import ActorHandle
from rollout.episodes.ledger import Ledger
from rollout.episodes.plan import load_plan
from rollout.types import Episode, Status, Step
from tests.support.simulated import SETTINGS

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


def waiting_worker(episode_s):
    timers = Timers()
    timers.start()

    class WaitingWorker(ActorHandle):
        def call(self, errand, deadline_s, method, *arguments):
            self.errand, self.deadline = errand, time.monotonic() + deadline_s
            seconds, value = 0, (self.node, 1)
            if method == "play":
                seconds, value = episode_s * random.uniform(0.8, 1.2), Episode.of(arguments[1])
                value.status, value.success, value.total_reward = Status.TERMINATED, True, 1.0
                value.started_at, value.duration_s = time.time(), seconds
                value.steps = [
                    Step(n, "u", "tree " * 200, action="a", reward=0.2) for n in range(5)
                ]
                value.final = Step(5)
            future = Future()
            future.set_result(pickle.loads(pickle.dumps(CallResult(value))))
            timers.after(seconds, lambda: self._inbox.put((self, future)))

        def start(self, *options):
            self.ready = False

        kill = start

    return WaitingWorker


def play(count, actors, settle_s):
    """Past the first `settle_s`, and while there is a queue: busy share, rate, CPU and memory."""
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"seeds={count}", f"browser.actors={actors}", f"output={folder}"]
        ledger = Ledger(load_plan([SETTINGS, "policy=random", *settings]), eager=False)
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
            for _ in stream([ledger]):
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

    Fleet.close = lambda fleet: None
    Fleet.new_worker = waiting_worker(5)
    busy, rate, _, _ = play(10_000, SLOTS, 6)
    print(f"{SLOTS} slots, episodes of 5 s: {busy:.1%} busy, {rate:.0f} episodes/s")
    Fleet.new_worker = waiting_worker(0.5)
    busy, rate, _, memory = play(100_000, SLOTS, 3)
    print(f"{SLOTS} slots, episodes of 0.5 s: {busy:.1%} busy, {rate:.0f} episodes/s")
    print("the driver's MB by episodes:", memory)


if __name__ == "__main__":
    main()
