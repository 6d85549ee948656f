"""Plays scripted episodes in one process and prints what they cost, as JSON.

Both sides run this same file: `python loop.py JOB.json`.
"""

import json
import logging
import re
import statistics
import sys
import time
from pathlib import Path

import measure


def make_env(job, task_id):
    if job["side"] == "browsergym":
        import peer

        return peer.make(task_id, **job["arguments"])
    import gymnasium as gym

    import rollout  # noqa: F401

    return gym.make(f"rollout/{task_id}", disable_env_checker=True, **job["arguments"])


def play(env, seed, actions):
    env.reset(seed=seed)
    return sum(env.step(action)[1] for action in actions) > 0


def cost(job):
    cpu = wall = solved = count = 0
    for task_id, episodes in job["episodes"].items():
        env = make_env(job, task_id)
        play(env, *episodes[0])  # start-up is left out, on both sides
        cpu_before, started = measure.cpu_seconds(), time.perf_counter()
        solved += sum(play(env, *episode) for episode in episodes)
        wall += time.perf_counter() - started
        cpu += measure.cpu_seconds() - cpu_before
        count += len(episodes)
        env.close()
    return {"cpu_ms": 1000 * cpu / count, "wall_ms": 1000 * wall / count, "success": solved / count}


def steps(job):
    """The median step on each page. An action names its element by a pattern for the tree."""
    results = {}
    for name, (url, actions) in job["episodes"].items():
        env = open_page(job, url)
        seen, times = env.reset(seed=0)[0], []
        for action, pattern in actions:
            found = re.search(rf"\[(\w+)\] {pattern}", seen["axtree_txt"])
            assert found or not pattern, f"no {pattern} in {seen['axtree_txt']:.1500}"
            bid = found and found[1]
            started = time.perf_counter()
            seen = env.step(action.format(bid))[0]
            times.append(1000 * (time.perf_counter() - started))
            assert not seen["last_action_error"], seen["last_action_error"]
        documents = seen["dom_object"]["documents"] if "dom_object" in seen else []
        results[name] = {
            "ms": statistics.median(times),
            "mb": measure.pss_megabytes(),
            "nodes": sum(len(x["nodes"]["nodeName"]) for x in documents),
        }
        env.close()
    return results


def open_page(job, url):
    job = {**job, "arguments": {**job["arguments"], "task_kwargs": {"start_url": url}}}
    return make_env(job, "openended")


def first_views(job):
    views = {}
    for task_id, episodes in job["episodes"].items():
        env = make_env(job, task_id)
        for seed, _ in episodes:
            seen = env.reset(seed=seed)[0]
            views[f"{task_id} {seed}"] = {
                "goal": seen["goal"],
                "tree": seen["axtree_txt"],
                "elements": tags_by_bid(seen["dom_object"]),
            }
        env.close()
    return views


def tags_by_bid(snapshot):
    strings, tags = snapshot["strings"], {}
    for document in snapshot["documents"]:
        nodes = document["nodes"]
        for name, attributes in zip(nodes["nodeName"], nodes["attributes"], strict=True):
            for key, value in zip(attributes[::2], attributes[1::2], strict=True):
                if strings[key] == "bid":
                    tags[strings[value]] = strings[name]
    return tags


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    measure.adopt_orphans()
    job = json.loads(Path(sys.argv[1]).read_text())
    print(
        json.dumps({"cost": cost, "steps": steps, "first_views": first_views}[job["measure"]](job))
    )
