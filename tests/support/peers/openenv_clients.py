"""Runs in OpenEnv's venv: many stock clients at once, or one that stops in mid-episode."""

import asyncio
import json
import sys

from openenv.core.generic_client import GenericEnvClient


async def play(url, seed, task="miniwob.click-test"):
    async with GenericEnvClient(base_url=url, message_timeout_s=200) as env:
        first = await env.reset(task=task, seed=seed)
        if task == "test.faulty":
            try:
                return (await env.step({"action_str": "noop(0)"})).reward
            except RuntimeError as error:
                return str(error)
        last = await env.step({"action_str": "click('13')"})
        await everyone.wait()  # still connected, so the others need the actor that this gave back
        return [
            first.observation["seed"],
            first.observation["screenshot"][:5],
            last.reward,
            last.done,
        ]


async def hold(url):
    clients = [GenericEnvClient(base_url=url) for _ in range(4)]
    for each in clients:
        await each.reset(task_name="click-test")
    print("holding", flush=True)
    await asyncio.sleep(300)


async def main(what, url):
    if what == "hold":
        await hold(url)
    elif what == "fault":
        print(json.dumps(await play(url, 0, "test.faulty")))
    else:
        print(json.dumps(await asyncio.gather(*(play(url, seed) for seed in range(64)))))


everyone = asyncio.Barrier(64)
asyncio.run(main(*sys.argv[1:]))
