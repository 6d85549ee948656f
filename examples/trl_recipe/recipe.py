"""Teaches SmolLM2-135M-Instruct two MiniWoB++ tasks on a CPU: a warm start, and then GRPO.

python examples/trl_recipe/recipe.py runs/recipe
"""

import argparse
import json
import time
from pathlib import Path

import torch
from datasets import Dataset
from matplotlib.figure import Figure
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import rollout
from rollout.integrations.trl import RolloutFunc, rows

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = ["miniwob.click-button", "miniwob.enter-text"]
TEMPLATE = str(Path(__file__).with_name("prompt.jinja"))
CONFIG = {"tasks": TASKS, "observation": ["axtree"], "max_steps": 2, "browser": {"actors": 8}}
REPLY_TOKENS = 14
FROZEN_LAYERS = 10
ON_A_CPU = {"use_cpu": True, "bf16": False, "activation_checkpointing": False}
QUIET = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "logging_steps": 1}


def collect(pool, count, folder):
    """The heuristic's successes, as conversations in the prompt that the model will get."""
    for task in TASKS:
        for seed in range(count):
            pool.submit(task, seed, 1)
    examples = []
    for episode in (each for group in pool.groups() for each in group.episodes if each.success):
        conversation = rollout.Conversation(context="append", template=TEMPLATE)
        for step in episode.steps:
            seen = {"goal": episode.goal, "url": step.url, "axtree_txt": step.axtree_txt}
            prompt = conversation.messages(seen | {"last_action_error": ""})
            conversation.action(step.action)
            examples.append(
                {"prompt": prompt, "completion": [{"role": "assistant", "content": step.action}]}
            )
    examples.sort(key=json.dumps)  # they finish in any order
    (folder / "warm_start.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in examples))
    return Dataset.from_list(examples)


def evaluate(rollouts, model, tokenizer, count):
    """Success on unseen seeds, with the likeliest token each time. A failed episode is unsolved."""

    def generate(prompts):
        batch = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        ids = model.generate(**batch, max_new_tokens=REPLY_TOKENS, do_sample=False, use_cache=True)
        replies = ids[:, batch["input_ids"].shape[1] :].tolist()
        end = tokenizer.eos_token_id
        return [each[: each.index(end) + 1] if end in each else each for each in replies], None

    model.eval()
    rates = {}
    for task in TASKS:
        played = rollouts.play([(task, 10**6 + n) for n in range(count)], tokenizer, generate)
        rates[task] = sum(bool(each.episode and each.episode.success) for each in played) / count
    return rates


def warm_start(model, tokenizer, examples, folder):
    config = SFTConfig(
        folder,
        num_train_epochs=2,
        per_device_train_batch_size=4,
        learning_rate=1e-4,
        **ON_A_CPU,
        **QUIET,
    )
    SFTTrainer(model, config, train_dataset=examples, processing_class=tokenizer).train()


def grpo(rollouts, model, tokenizer, steps, folder):
    """Gives the mean reward of each step."""
    config = GRPOConfig(
        folder,
        max_steps=steps,
        num_generations=4,
        per_device_train_batch_size=16,
        max_completion_length=REPLY_TOKENS,
        learning_rate=2e-5,
        lr_scheduler_type="constant",
        generation_kwargs={"use_cache": True},
        **ON_A_CPU,
        **QUIET,
    )
    # The typing task needs less practice, so it gets one group in four.
    seeds = range(1000, 1000 + 4 * steps)
    data = rows(TASKS[:1], seeds) + rows(TASKS[1:], seeds[::3])
    trainer = GRPOTrainer(
        model,
        reward_funcs=rollouts.reward,
        args=config,
        train_dataset=Dataset.from_list(data),
        processing_class=tokenizer,
        rollout_func=rollouts,
    )
    trainer.train()
    return [each["reward"] for each in trainer.state.log_history if "reward" in each]


def draw(curve, path):
    figure = Figure(figsize=(6, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(curve) + 1), curve, color="#2f66d8")
    axes.set(xlabel="GRPO step, of 16 episodes", ylabel="Success while sampling", ylim=(0, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--examples", type=int, default=3, help="episodes of each task to imitate")
    parser.add_argument("--steps", type=int, default=26, help="steps of GRPO")
    parser.add_argument("--seeds", type=int, default=100, help="unseen seeds of each task")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # the tiny gradients of a confident model are very slow
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for part in (model.get_input_embeddings(), *model.model.layers[:FROZEN_LAYERS]):
        part.requires_grad_(False)

    def report(stage):
        rates = evaluate(rollouts, model, tokenizer, args.seeds)
        print(f"{stage}, at {time.monotonic() - started:.0f} s: {rates}", flush=True)

    with rollout.Pool(CONFIG, "policy=heuristic") as pool:
        rollouts = RolloutFunc(pool, template=TEMPLATE)
        report("Before training")
        warm_start(model, tokenizer, collect(pool, args.examples, args.folder), str(args.folder))
        report("After the warm start")
        curve = grpo(rollouts, model, tokenizer, args.steps, str(args.folder))
        report("After GRPO")
    draw(curve, args.folder / "curve.png")
    model.save_pretrained(args.folder / "model")
    tokenizer.save_pretrained(args.folder / "model")


if __name__ == "__main__":
    main()
