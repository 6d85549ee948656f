"""How busy the driver keeps its slots, and its memory, with environments that only wait.

A machine of this size holds no 10,000 actors, and cannot write their pictures. So timers stand in
for the actors, and each hands in a hard link to one real file of steps. The coordinator and the
store are real. The cost of Ray's calls is not in that, and is measured on real actors.
"""

import contextlib
import heapq
import itertools
import os
import pickle
import random
import tempfile
import threading
import time

import psutil

from rollout.api import stream
from rollout.api.hosting import hosted_by
from rollout.cluster.calls import CallResult, Play, SlotState
from rollout.cluster.on_ray import connection
from rollout.planning.plan import load_plan
from rollout.programs.playing import play as play_episode
from rollout.results.open_run import OpenRun
from tests.support import simulated
from tests.support.fake_cluster import FakeCluster, solved

SLOTS, STEPS, SIDE = 10_000, 10, 320  # 320 by 320 pixels of noise take 300 KB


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
    def __init__(self, slots, episode_s):
        super().__init__(**{f"node-{number}": 100 for number in range(slots // 100)})
        self.episode_s, self.timers, self.sample = episode_s, Timers(), None
        self.timers.start()

    def answer(self, actor, call, plan, reply):
        if not isinstance(call, Play):
            self.timers.after(0, lambda: reply(CallResult()))
            return
        # The first ones are of any length, so that they do not all end together.
        least = 0.8 if vars(actor).setdefault("has_played", False) else 0
        seconds, actor.has_played = self.episode_s * random.uniform(least, 1.2), True
        started = time.time()
        self.timers.after(seconds, lambda: reply(self.result(call.spec, plan, started)))

    def result(self, spec, plan, started):
        self.sample = self.sample or self.play_for_real(plan)
        steps, file = pickle.loads(self.sample)
        real, file.name = file.name, f"{file.name}-{spec.episode_id}"
        os.link(plan.staging.location.of(real), plan.staging.location.of(file.name))
        episode = solved(spec)
        *episode.steps, episode.final = steps
        episode.started_at, episode.duration_s = started, time.time() - started
        return CallResult(episode, steps_file=file)

    def play_for_real(self, plan):
        state = SlotState()
        result = state.attempt(
            lambda: play_episode(state.runner, plan, next(plan.specs(plan.sources[0])))
        )
        return pickle.dumps(([*result.get().steps, result.get().final], result.steps_file))


def play(count, actors, settle_s):
    """Past the first `settle_s`, and while there is a queue: busy share, rate, CPU and memory."""
    with tempfile.TemporaryDirectory() as folder:
        task = {"id": "test.simulated", "kwargs": {"length": STEPS, "noise": [SIDE, SIDE]}}
        settings = [f"seeds={count}", simulated.actors(actors), f"output={folder}"]
        settings.append({"tasks": [task], "observation": ["axtree", "screenshot"]})
        open_run = OpenRun(load_plan([simulated.SETTINGS, "policy=random", *settings]), eager=False)
        marks, memory, add, steady = [], {}, open_run.add, None

        def watch(episode):
            nonlocal steady
            add(episode)
            done = open_run.tally.overall.episodes
            if done % (count // 10) == 0:
                memory[done] = round(psutil.Process().memory_info().rss / 2**20)
            steady = steady or time.time() + settle_s
            if time.time() > steady and done < count - actors:
                marks[1:] = [(time.time(), time.process_time(), done)]  # the first and the last

        open_run.add = watch
        with contextlib.closing(open_run):
            for _ in stream.stream([open_run]):
                pass
        starts = open_run.writer.reader.episodes(["started_at", "duration_s"])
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
    _, rate, cpu, _ = play(1000, 2, 3)
    print(f"2 real actors: {STEPS * rate:.0f} steps/s; the driver takes", end=" ")
    print(f"{1000 * cpu:.2f} ms of CPU an episode, so a core serves {STEPS / cpu:.0f} steps/s")

    stream.try_to_write_report = lambda writer: None  # every file holds the same episode
    with hosted_by(TimerCluster(SLOTS, 25).host):
        busy, rate, cpu, memory = play(36_000, SLOTS, 15)
    print(f"{SLOTS} slots, episodes of 25 s: {busy:.1%} busy, {STEPS * rate:.0f} steps/s", end="")
    print(f", {1000 * cpu:.2f} ms of CPU an episode")
    print("the driver's MB by episodes:", memory)


if __name__ == "__main__":
    main()
