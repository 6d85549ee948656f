"""Episodes a second through `rollout run`, and what Ray and the store add to their CPU time."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import measure
import pandas as pd
from sides import TASKS, run_side, scripted_episodes

SEEDS, ROUNDS = 90, 3


def through_the_command(seeds):
    """Seconds and CPU seconds from start to exit, and the share that was solved."""
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"tasks={TASKS}", f"seeds={seeds}", "observation=[axtree,screenshot,dom]"]
        command = [sys.executable, "-m", "rollout", "run", *settings, f"output={folder}"]
        started = time.perf_counter()
        cpu = measure.cpu_seconds_of(command)
        seconds = time.perf_counter() - started
        return seconds, cpu, pd.read_parquet(Path(folder, "episodes")).success.mean()


def side_by_side(count, side, episodes):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: run_side(side, "cost", episodes), range(count)))


def main():
    measure.adopt_orphans()
    episodes = scripted_episodes(SEEDS // 3)
    few = {task: played[:4] for task, played in episodes.items()}
    rounds = []
    for _ in range(ROUNDS):
        peer, bare = side_by_side(2, "browsergym", few), side_by_side(3, "rollout", episodes)
        # A short run is taken off a long one, which leaves out the start on this side too.
        (short_s, short_cpu, _), (seconds, cpu, success) = map(through_the_command, (3, SEEDS))
        count = len(TASKS) * (SEEDS - 3)
        rounds.append(
            {
                "BrowserGym, two processes, episodes/s": sum(1000 / x["wall_ms"] for x in peer),
                "BrowserGym, success": median(x["success"] for x in peer),
                "rollout run, episodes/s": count / (seconds - short_s),
                "rollout run, episodes/s with its start": len(TASKS) * SEEDS / seconds,
                "rollout run, success": success,
                "three bare loops, CPU ms an episode": median(x["cpu_ms"] for x in bare),
                "rollout run, CPU ms an episode": 1000 * (cpu - short_cpu) / count,
            }
        )
    found = {name: median(each[name] for each in rounds) for name in rounds[0]}
    for name, value in found.items():
        print(f"{name:<42}{value:>8.2f}", *(f"{each[name]:.2f}" for each in rounds), sep="  ")
    theirs, _, ours, whole, _, bare_ms, run_ms = found.values()
    print(f"{ours / theirs:.1f}x the episodes a second, {whole / theirs:.1f}x with the start")
    print(f"Ray and the store add {run_ms / bare_ms - 1:.0%}")


if __name__ == "__main__":
    main()
