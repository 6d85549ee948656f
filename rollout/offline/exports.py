"""Stored episodes as JSON Lines for language-model trainers."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rollout.backends.registry import find_backend
from rollout.backends.screenshot import Screenshot
from rollout.config.schema import PromptConfig
from rollout.core.errors import ConfigError
from rollout.core.grouping import group_key, outcome_of
from rollout.core.messages import Messages
from rollout.core.ranking import Outcome, advantages
from rollout.core.text import as_json
from rollout.core.trajectory import Trajectory, Unit, trajectories
from rollout.models.conversation import CONTEXT_FULL, Conversation
from rollout.models.prompter import Prompter
from rollout.store.calls import restored_calls
from rollout.store.reader import Row, RunReader

Trajectories = Iterable[tuple[Row, list[Row]]]
_BY_COORDINATES = re.compile(r"\b(mouse_\w+|tap|swipe|scroll_at)\(")
_OF_A_PHONE = re.compile(r"^(tap|swipe|long_press|go_home|open_app)\(", re.MULTILINE)
_TOKEN_FIELDS = ("prompt_token_ids", "response_token_ids", "logprobs", "response")


def write_chat(reader: RunReader, stored: Trajectories, folder: Path) -> int:
    """Gives the number of episodes written. Steps whose action failed teach nothing."""
    if reader.config.policy.type == "oracle":
        raise ConfigError("the oracle's one step is no action that a model could take.")
    episodes = (
        [
            {"messages": [*prompt, _reply(step)]}
            for step, prompt in zip(steps[:-1], _prompts(reader, row, steps), strict=False)
            if not step["action_error"] and step["action"] != CONTEXT_FULL
        ]
        for row, steps in stored
    )
    return _write(episodes, folder / "chat.jsonl")


def write_tokens(reader: RunReader, stored: Trajectories, folder: Path) -> int:
    # Over whole groups, also when only the successes are written.
    advantage_of = _advantages(reader)
    episodes = (
        [
            {
                **{key: row[key] for key in ("episode_id", "group_id", "task_id", "total_reward")},
                **{key: step[key] for key in ("step", "policy_version", "reward")},
                **{key: getattr(call, key) for key in _TOKEN_FIELDS},
                "advantage": advantage_of[row["episode_id"]],
                "messages": call.messages,
            }
            for step, calls in zip(steps, restored_calls(steps), strict=True)
            for call in calls
            if advantage_of[row["episode_id"]] is not None
        ]
        for row, steps in stored
    )
    return _write(episodes, folder / "tokens.jsonl")


def write_trajectories(reader: RunReader, stored: Trajectories, folder: Path, by: Unit) -> int:
    advantage_of = _advantages(reader)

    def lines(row: Row, steps: list[Row]) -> list[Trajectory]:
        advantage = advantage_of[row["episode_id"]]
        both = zip(steps, restored_calls(steps), strict=True)
        calls = ((step["step"], step["policy_version"], calls) for step, calls in both)
        return [] if advantage is None else trajectories(row, calls, advantage, by)

    return _write(itertools.starmap(lines, stored), folder / "trajectories.jsonl")


def _advantages(reader: RunReader) -> dict[str, float | None]:
    groups: defaultdict[Hashable, dict[str, Outcome]] = defaultdict(dict)
    columns = "episode_id group_id policy_version tags total_reward success stop_reason".split()
    for row in reader.episodes(columns):
        groups[group_key(row)][row["episode_id"]] = outcome_of(row)
    return {
        episode_id: advantage
        for group in groups.values()
        for episode_id, advantage in zip(group, advantages(list(group.values())), strict=True)
    }


def _prompts(reader: RunReader, row: Row, steps: list[Row]) -> Iterator[Messages]:
    """What the model was sent or, for another policy, what the default prompt would be."""
    config = reader.config
    kinds: list[Any] = [kind for kind in ("axtree", "screenshot") if kind in config.observation]
    if any(_BY_COORDINATES.search(step["action"] or "") for step in steps):
        kinds.reverse()  # a point cannot be learned from the tree
    prompter = Prompter.of(PromptConfig(inputs=kinds[:1], history=config.policy.history))
    is_phone = any(_OF_A_PHONE.search(step["action"] or "") for step in steps)
    task = SimpleNamespace(emulate={"has_touch": is_phone})
    conversation = Conversation._of(prompter, find_backend(row["backend"]).platform(config, task))
    error = ""
    for step, calls in zip(steps[:-1], restored_calls(steps), strict=False):
        seen = {"goal": row["goal"], "last_action_error": error, "chat_messages": ()}
        seen["screenshot"] = step["screenshot"] and Screenshot(step["screenshot"])
        default = conversation.messages(step | seen)
        conversation.action(step["action"])
        error = step["action_error"]
        yield (calls[-1].messages if calls else None) or default


def _reply(step: Row) -> dict[str, str]:
    return {"role": "assistant", "content": step["response"] or f"```\n{step['action']}\n```"}


def _write(episodes: Iterable[list[dict[str, Any]]], path: Path) -> int:
    written = 0
    with open(path, "w", encoding="utf-8", newline="\n") as file:
        for records in episodes:
            file.writelines(f"{as_json(record)}\n" for record in records)
            written += bool(records)
    return written
