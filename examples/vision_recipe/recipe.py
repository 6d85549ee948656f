"""Teaches SmolVLM-256M two MiniWoB++ tasks from screenshots on a CPU: a warm start, then GRPO.

python examples/vision_recipe/recipe.py runs/vision
"""

import argparse
import io
import itertools
import json
import math
import random
import re
import time
from pathlib import Path

import small_model
import torch
from model_server import Sampler, serving
from PIL import Image
from torch.optim.lr_scheduler import LambdaLR

import rollout
from rollout.integrations.tensors import to_tensors

TASKS = ["miniwob.identify-shape", "miniwob.count-sides"]
SCREEN = {"width": 166, "height": 214}
BUTTONS = 5
MICRO_BATCH = 16
#: Above 1, so that a model that is sure of a wrong answer still tries the others.
TEMPERATURE = 1.3
FIRST_GRPO_SEED, FIRST_UNSEEN_SEED = 10**3, 10**6
#: Without it, a first click that missed would be paid in full for the second one's hit.
STEP_COST = {"type": "action-penalty", "weight": 0.3}


class Cells(rollout.ReplyFormat):
    """A reply such as `3,6` clicks a cell of a 10 by 10 grid. Every token costs CPU time."""

    grid = 10
    screenshots = 2

    def system_prompt(self):
        return ""

    def parse(self, reply):
        if not re.fullmatch(r"\d,\d", reply):
            raise ValueError("Write x,y.")
        x, y = self.point(int(reply[0]) + 0.5, int(reply[2]) + 0.5)
        return f"mouse_click({x}, {y})"


def oracle(obs):
    """Each member of a group presses another of the tree's buttons, so one of them is right."""
    buttons = re.findall(r"\[(\w+)\] button", obs["axtree_txt"])
    return f"click('{buttons[int(obs['episode_id'].rpartition('-')[2])]}')"


def oracle_episodes(count):
    """Returns `count` successes for each task and button. GRPO would never try one left out."""
    config = {"tasks": TASKS, "max_steps": 1, "policy": {"target": oracle}}
    solved = []
    with rollout.Pool(config | {"browser": {"viewport": SCREEN}}) as pool:
        for task in TASKS:
            missing, seeds = [count] * BUTTONS, itertools.count()
            while any(missing):
                for episode in pool.submit(task, next(seeds), BUTTONS).result().episodes:
                    if episode.success and missing[episode.group_index]:
                        missing[episode.group_index] -= 1
                        solved.append(episode)
    return solved


def demonstration(sampler, episode):
    """Returns an oracle's episode as a trajectory, in the prompt that the model will get."""
    step = episode.steps[0]
    seen = {"goal": episode.goal, "url": step.url, "screenshot": step.screenshot}
    messages = rollout.Conversation(Cells).messages(seen | {"last_action_error": ""})
    left, top, width, height = step.target_box
    across, down = Image.open(io.BytesIO(step.screenshot)).size
    reply = f" {int(10 * (left + width / 2) / across)},{int(10 * (top + height / 2) / down)}"
    step.model_calls = [
        rollout.ModelCall(
            messages=messages,
            prompt_token_ids=sampler.prompts([messages])["input_ids"][0].tolist(),
            response_token_ids=sampler.processor.tokenizer.encode(f"{reply}<end_of_utterance>"),
        )
    ]
    return episode.trajectories(advantage=1.0)[0]


def update(sampler, optimizer, samples, temperature=1.0):
    """Takes one step towards the samples' tokens, each weighted by its advantage.

    Returns how far the model's logprobs were from the sampler's, at the most.
    """
    gaps = []
    distinct = sorted(merged(samples), key=lambda sample: len(sample["input_ids"]))
    for start in range(0, len(distinct), MICRO_BATCH):
        batch = to_tensors(distinct[start : start + MICRO_BATCH], sampler.processor)
        with sampler.precision():
            logprobs = batch.logprobs_under(sampler.model, temperature)
        (-(batch.advantages[:, None] * logprobs).sum() / len(samples)).backward()
        gaps.append((logprobs - batch.logprobs).abs().max().item())
    torch.nn.utils.clip_grad_norm_(sampler.model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return max(gaps)


def merged(samples):
    """Members of a group often give one reply to one prompt, and one pass then serves them all."""
    distinct = {}
    for sample in samples:
        key = (*sample["input_ids"], *sample["images"], *sample["steps"])
        distinct.setdefault(key, sample | {"advantage": 0.0})["advantage"] += sample["advantage"]
    return distinct.values()


def adam(model, rate, steps):
    """Returns an optimiser whose rate rises for five steps, and then falls to a tenth."""
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.Adam(trained, rate, fused=True)
    schedule = LambdaLR(optimizer, lambda step: min((step + 1) / 5, 1.1 - step / steps))
    optimizer.register_step_post_hook(lambda *others: schedule.step())
    return optimizer


def warm_start(sampler, samples, epochs):
    optimizer = adam(sampler.model, 2e-4, epochs * math.ceil(len(samples) / 8))
    for _ in range(epochs):
        random.shuffle(samples)
        for start in range(0, len(samples), 8):
            update(sampler, optimizer, samples[start : start + 8])


def grpo(pool, sampler, steps, groups=8, size=8):
    """Yields the figures of each update. Each is on fresh episodes, so no ratio is clipped."""
    optimizer, seeds = adam(sampler.model, 1.5e-5, steps), itertools.count(FIRST_GRPO_SEED)
    for version in range(steps):
        for task in itertools.islice(itertools.cycle(TASKS), groups):
            pool.submit(task, next(seeds), size, version)
        played = [sample for group in pool.groups() for sample in group.trajectories(by="step")]
        samples = [sample for sample in played if sample["advantage"]]
        yield {
            "step": version + 1,
            "samples": len(samples),
            "windows": sum(len(sample["images"]) > 1 for sample in samples),
            "logprob_gap": update(sampler, optimizer, samples, TEMPERATURE) if samples else None,
            "recent": {task: stats.success for task, stats in pool.task_stats().items()},
        }
        pool.policy_version = version + 1


def pool_config(base_url, folder):
    return {
        "tasks": TASKS,
        "max_steps": 2,
        "observation": ["screenshot"],
        "output": str(folder / "episodes"),
        "browser": {"viewport": SCREEN, "actors": 1, "episodes_per_actor": 16},
        "reward_function": {"reward_components": [{"type": "task"}, STEP_COST]},
        "policy": {
            "model": small_model.MODEL,
            "base_url": base_url,
            "format": Cells,
            "context": "window",
            "options": {"max_tokens": 6, "temperature": TEMPERATURE},
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--examples", type=int, default=5, help="to imitate, for each button")
    parser.add_argument("--epochs", type=int, default=10, help="of the warm start")
    parser.add_argument("--steps", type=int, default=100, help="of GRPO")
    parser.add_argument("--seeds", type=int, default=100, help="unseen ones of each task")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    args = parser.parse_args()
    started = time.monotonic()
    random.seed(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # the tiny gradients of a confident model are very slow
    sampler = Sampler(*small_model.load(args.precision))

    def log(**figures):
        print(json.dumps({"seconds": round(time.monotonic() - started), **figures}), flush=True)

    def evaluate(stage):
        seeds = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + args.seeds)
        greedy = {"temperature": 0}
        result = pool.evaluate(TASKS, seeds, policy_options=greedy, tags={"stage": stage})
        log(stage=stage, success=result.by_task)

    samples = [demonstration(sampler, each) for each in oracle_episodes(args.examples)]
    with serving(sampler) as url, rollout.Pool(pool_config(url, args.folder)) as pool:
        evaluate("untrained")
        warm_start(sampler, samples, args.epochs)
        evaluate("warm start")
        for figures in grpo(pool, sampler, args.steps):
            log(**figures)
        evaluate("grpo")
        sampler.is_blind = True
        evaluate("blank screenshots")
    sampler.model.save_pretrained(args.folder / "model")
    sampler.processor.save_pretrained(args.folder / "model")


if __name__ == "__main__":
    main()
