"""CPU time for a step through Ray, a vision format and storage, beside the bare environment's.

The agent logs in to Django's admin from screenshots. Its model is a script behind a real server.
"""

import itertools
import json
import os
import re
import sys
import tempfile
from statistics import median

import measure
import psutil
from ordinary import ACTIONS, cost, sites
from sides import run_side

import rollout
from tests.support.model_server import ModelServer

ROUNDS, EPISODES = 3, 12


def reply(action, arguments):
    call = {"name": "computer_use", "arguments": {"action": action, **arguments}}
    return f"Action: Go on.\n<tool_call>\n{json.dumps(call)}\n</tool_call>"


def one_call_a_step(steps):
    """Gives each call as ours, and as Qwen3-VL writes it."""
    for call in itertools.chain.from_iterable(each.splitlines() for each, _ in steps):
        if place := re.findall(r"\d+", call):
            x, y = map(int, place)
            yield call, reply("left_click", {"coordinate": [round(x / 1.28), round(y / 0.72)]})
        else:
            yield "keyboard_type('admin')", reply("type", {"text": "admin"})


def through_ray(replies):
    """Gives the milliseconds for an episode, less those of the site and the model's server."""
    script = itertools.cycle(replies)
    with ModelServer(lambda request: next(script)) as server, tempfile.TemporaryDirectory() as out:
        config = {
            "imports": ["ordinary_tasks"],
            "tasks": ["admin"],
            "seeds": EPISODES + 3,
            "observation": ["screenshot"],
            "max_steps": len(replies),
            "output": f"{out}/run",
            "policy": {**server.policy, "format": "qwen3-vl"},
            "browser": {"actors": 1},
        }
        children, readings = psutil.Process().children(), []
        for episode in rollout.run(config):
            assert episode.success
            not_ours = sum(map(measure.cpu_seconds, children))
            readings.append(measure.cpu_seconds() - not_ours)
    return 1000 * (readings[EPISODES + 1] - readings[1]) / EPISODES


def main():
    measure.adopt_orphans()
    with sites():
        os.environ["PYTHONPATH"] += os.pathsep + sys.path[0]
        steps = run_side("rollout", "by_coordinates", {"admin": [(0, ACTIONS["admin"])]})
        calls, replies = zip(*one_call_a_step(steps), strict=True)
        bare = ("rollout", "admin", [(each, None) for each in calls], EPISODES)
        rounds = [
            (cost(*bare, observation=["screenshot"]), through_ray(replies)) for _ in range(ROUNDS)
        ]
    alone, whole = (median(each) / len(calls) for each in zip(*rounds, strict=True))
    print(f"a step: {alone:.0f} ms bare, and {whole:.0f} ms in a run: {whole / alone:.2f}x")
    print("by round:", *(f"{y / x:.2f}x" for x, y in rounds))


if __name__ == "__main__":
    main()
