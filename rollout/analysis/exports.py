"""Stored episodes as JSON Lines for language-model trainers: a line for each step."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rollout.backends.registry import find_backend
from rollout.errors import ConfigError
from rollout.models.client import Messages
from rollout.policies.prompt import PastStep, Prompter, with_screenshot
from rollout.store.reader import Row, RunReader
from rollout.text import as_json
from rollout.types import StopReason, advantages

Trajectories = Iterable[tuple[Row, list[Row]]]
_TOKEN_COLUMNS = ("prompt_token_ids", "response_token_ids", "logprobs", "response")


def write_chat(reader: RunReader, trajectories: Trajectories, folder: Path) -> int:
    """Gives the number of episodes written. Steps whose action failed teach nothing."""
    if reader.config.policy.type == "oracle":
        raise ConfigError("the oracle's one step is no action that a model could take.")
    episodes = (
        [
            {"messages": [*with_screenshot(prompt, step["screenshot"]), _reply(step)]}
            for step, prompt in zip(steps[:-1], _prompts(reader, row, steps), strict=False)
            if not step["action_error"]
        ]
        for row, steps in trajectories
    )
    return _write(episodes, folder / "chat.jsonl")


def write_tokens(reader: RunReader, trajectories: Trajectories, folder: Path) -> int:
    # Over whole groups, also when only the successes are written.
    advantage_of = _advantages(reader)
    episodes = (
        [
            {
                **{key: row[key] for key in ("episode_id", "group_id", "task_id", "total_reward")},
                **{key: step[key] for key in ("step", "policy_version", "reward", *_TOKEN_COLUMNS)},
                "advantage": advantage_of[row["episode_id"]],
                "messages": with_screenshot(json.loads(step["messages"]), step["screenshot"]),
            }
            for step in steps
            if step["messages"] and advantage_of[row["episode_id"]] is not None
        ]
        for row, steps in trajectories
    )
    return _write(episodes, folder / "tokens.jsonl")


def _advantages(reader: RunReader) -> dict[str, float | None]:
    groups: defaultdict[Any, dict[str, tuple[float | None, bool]]] = defaultdict(dict)
    for row in reader.episodes(
        ["episode_id", "group_id", "policy_version", "total_reward", "stop_reason"]
    ):
        member = row["total_reward"], row["stop_reason"] == StopReason.BROKE_ENVIRONMENT
        groups[row["group_id"], row["policy_version"]][row["episode_id"]] = member
    return {
        episode_id: advantage
        for rewards in groups.values()
        for episode_id, advantage in zip(rewards, advantages(list(rewards.values())), strict=True)
    }


def _prompts(reader: RunReader, row: Row, steps: list[Row]) -> Iterator[Messages]:
    """What the model was sent or, for another policy, what the default prompt would be."""
    config = reader.config
    kinds = [kind for kind in ("axtree", "screenshot") if kind in config.observation]
    prompter = Prompter("", kinds[:1], config.policy.history)
    backend = find_backend(row["backend"])
    actions = backend.action_set(config).describe()
    past: list[PastStep] = []
    for step in steps[:-1]:
        if step["messages"]:
            yield json.loads(step["messages"])
        else:
            error = past[-1].error if past else ""
            seen = {**step, "goal": row["goal"], "last_action_error": error}
            yield next(prompter.prompts(seen, past, backend, actions))[0]
        past.append(PastStep(len(past) + 1, step["action"], step["action_error"], ""))


def _reply(step: Row) -> dict[str, str]:
    return {"role": "assistant", "content": step["response"] or f"```\n{step['action']}\n```"}


def _write(episodes: Iterable[list[dict[str, Any]]], path: Path) -> int:
    written = 0
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        for records in episodes:
            file.writelines(f"{as_json(record)}\n" for record in records)
            written += bool(records)
    return written
