"""MobileGym from a built checkout: `mobilegym.py CHECKOUT [idle] [verdicts] [cost]`."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import gymnasium as gym
import measure
from mobilegym_scripts import SCRIPTS, moves_for, spoilt

import rollout
from rollout.config.choices import SuiteChoice
from rollout.suites.mobilegym.task import MobileGymTask
from rollout.tasks.suite import load_suite

SIDE = Path(__file__).with_name("mobilegym_side.py")
TIMED = ("wechat.OpenBlacklist", "notes.CreateNewNote", "clock.CountAlarms")


def entries_of(checkout):
    entries, _ = load_suite(SuiteChoice(suite="mobilegym", options={"checkout": checkout}))
    return {each.id.removeprefix("mobilegym."): each for each in entries}


def one_env(entries, names):
    """The seed chooses the task, which gets the seed 0. A pixel is one of the page's."""
    rollout.register_task(
        "any", lambda seed: MobileGymTask(0, **entries[names[seed]].frozen_kwargs)
    )
    return gym.make("rollout/any", observation=["screenshot"], screenshot_scale=1 / 3)


def idle(checkout):
    """Each task is started, and the agent at once says that it is done."""
    entries = entries_of(checkout)
    names = [name for name, each in entries.items() if "data" not in (each.left_out or "")]
    paid = failed = 0
    with one_env(entries, names) as env:
        for seed, name in enumerate(names):
            try:
                env.reset(seed=seed)
                paid += env.step("end_episode('success')")[1]
            except rollout.EpisodeFailure as error:
                failed += 1
                print(name, f"{error!s:.200}", flush=True)
    print(f"{len(names)} of {len(entries)} have their data: {failed} failed, {paid:g} were paid")


def solutions(checkout, names):
    """Plays each script, and returns its moves as points, which either side can repeat."""
    found = {}
    with one_env(entries_of(checkout), names) as env:
        for seed, name in enumerate(names):
            env.reset(seed=seed)
            found[name] = moves_for(env, SCRIPTS[name])
    return found


def run_side(side, checkout, episodes, **options):
    job = json.dumps({"side": side, "checkout": checkout, "episodes": episodes, **options})
    done = subprocess.run(
        [sys.executable, SIDE], input=job, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def verdicts(checkout):
    solved = solutions(checkout, list(SCRIPTS))
    episodes = [*solved.items(), *((x, spoilt(y, n)) for n, (x, y) in enumerate(solved.items()))]
    ours, theirs = (
        run_side(x, checkout, episodes, scale=1)["verdicts"] for x in ("ours", "theirs")
    )
    for (name, _), own, other in zip(episodes, ours, theirs, strict=True):
        print(name, own, *([] if own == other else ["BUT THEIRS", other]))
    apps = {name.partition(".")[0] for name in solved}
    count, successes = len(solved), [each[0] for each in ours]
    print(f"{sum(successes[:count])} of {count} solved, in {len(apps)} apps")
    print(f"{sum(successes[count:])} spoilt ones paid")
    print(f"{sum(x == y for x, y in zip(ours, theirs, strict=True))} of {len(ours)} verdicts agree")


def cost(checkout):
    """Its harness always takes 1080 by 2400 pixels, and a smaller picture is scaled from that."""
    episodes = list(solutions(checkout, TIMED).items())
    for scale in (3, 1.5):
        rounds = [
            [run_side(side, checkout, episodes, scale=scale) for side in ("theirs", "ours")]
            for _ in range(3)
        ]
        assert all(each[0] for pair in rounds for side in pair for each in side["verdicts"])
        theirs, ours = (median(pair[side]["cpu_ms"] for pair in rounds) for side in (0, 1))
        print(
            f"{360 * scale:.0f} wide: theirs {theirs:.0f} ms, ours {ours / theirs:.2f} of that",
            flush=True,
        )
    for side in ("theirs", "ours"):
        further = run_side(side, checkout, episodes[:1], scale=3, further=4)["further_mb"]
        print(f"{side}: a further waiting episode takes {further:.0f} MB")


if __name__ == "__main__":
    measure.adopt_orphans()
    for part in sys.argv[2:] or ("idle", "verdicts", "cost"):
        globals()[part](sys.argv[1])
