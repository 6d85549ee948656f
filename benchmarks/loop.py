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
    if job["side"] == "floor":
        from floor import Floor
        from ordinary_tasks import TASKS

        return Floor(TASKS[task_id], **job["arguments"])
    import gymnasium as gym

    import rollout  # noqa: F401

    return gym.make(f"rollout/{task_id}", disable_env_checker=True, **job["arguments"])


def play(env, seed, actions):
    env.reset(seed=seed)
    return sum(env.step(action)[1] for action in actions) > 0


def play_by_patterns(env, seed, actions):
    seen, total = env.reset(seed=seed)[0], 0
    for action, pattern in actions:
        seen, reward, *_ = env.step(aimed(action, pattern, seen))
        total += reward
    return total > 0


def aimed(action, pattern, seen):
    """With the bid of the first line of the tree that matches."""
    return action.format(bid_of(pattern, seen)) if pattern else action


def bid_of(pattern, seen):
    found = re.search(rf"\[(\w+)\] {pattern}", seen["axtree_txt"])
    assert found, f"no {pattern} in {seen['axtree_txt']:.1500}"
    return found[1]


def by_coordinates(job):
    """The first episode's actions as an agent that sees only screenshots would take them."""
    import ordinary_tasks  # noqa: F401

    [(task_id, [(seed, actions), *_])] = job["episodes"].items()
    with make_env(job, task_id) as env:
        seen, calls = env.reset(seed=seed)[0], []
        for action, pattern in actions:
            element = seen["extra_element_properties"][bid_of(pattern, seen)]
            left, top, width, height = element["bbox"]
            call = f"mouse_click({left + width / 2:.0f}, {top + height / 2:.0f})"
            if action.startswith("fill"):
                call += f"\nkeyboard_insert_text({action.partition(', ')[2]}"
            calls.append((call, None))
            seen = env.step(call)[0]
    return calls


def cost(job, play=play):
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


def ordinary_cost(job):
    import ordinary_tasks  # noqa: F401

    return cost(job, play_by_patterns)


def steps(job):
    """The median step on each page. An action names its element by a pattern for the tree."""
    results = {}
    for name, (url, actions) in job["episodes"].items():
        env = open_page(job, url)
        seen, times = env.reset(seed=0)[0], []
        for action, pattern in actions:
            call, started = aimed(action, pattern, seen), time.perf_counter()
            seen = env.step(call)[0]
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
    measures = {x.__name__: x for x in (cost, ordinary_cost, by_coordinates, steps, first_views)}
    print(json.dumps(measures[job["measure"]](job)))
