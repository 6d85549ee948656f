"""The columns of the two data sets, and the rows that an episode becomes."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from rollout.store.secrets import without_secrets
from rollout.types import Episode

_FAILURE = pa.struct(
    [
        ("kind", pa.string()),
        ("message", pa.string()),
        ("attempt", pa.int32()),
        ("actor", pa.string()),
        ("node", pa.string()),
    ]
)
EPISODES = pa.schema(
    [
        ("episode_id", pa.string()),
        ("group_id", pa.string()),
        ("group_index", pa.int32()),
        ("task_id", pa.string()),
        ("task_kwargs", pa.string()),
        ("seed", pa.int64()),
        ("policy_version", pa.int64()),
        ("backend", pa.string()),
        ("goal", pa.string()),
        ("status", pa.string()),
        ("success", pa.bool_()),
        ("total_reward", pa.float64()),
        ("steps", pa.int32()),
        ("action_errors", pa.int32()),
        ("unrecorded", pa.int32()),
        ("attempts", pa.int32()),
        ("failure", pa.string()),
        ("failures", pa.list_(_FAILURE)),
        ("actor", pa.string()),
        ("node", pa.string()),
        ("started_at", pa.timestamp("ms", "UTC")),
        ("duration_s", pa.float64()),
        ("reset_s", pa.float64()),
        ("policy_s", pa.float64()),
        ("env_s", pa.float64()),
    ]
)
STEPS = pa.schema(
    [
        ("episode_id", pa.string()),
        ("step", pa.int32()),
        ("url", pa.string()),
        ("axtree_txt", pa.string()),
        ("screenshot", pa.binary()),
        ("action", pa.string()),
        ("action_error", pa.string()),
        ("target_box", pa.list_(pa.float32())),
        ("reward", pa.float64()),
        ("reward_components", pa.map_(pa.string(), pa.float64())),
        ("reward_info", pa.string()),
        ("unrecorded", pa.list_(pa.string())),
        ("messages", pa.string()),
        ("response", pa.string()),
        ("prompt_token_ids", pa.list_(pa.int32())),
        ("response_token_ids", pa.list_(pa.int32())),
        ("logprobs", pa.list_(pa.float64())),
        ("prompt_shortened", pa.string()),
        ("policy_version", pa.int64()),
    ]
)


def episode_row(episode: Episode) -> dict[str, Any]:
    return {
        **vars(episode),
        "task_kwargs": json.dumps(
            without_secrets(episode.task_kwargs), sort_keys=True, ensure_ascii=False
        ),
        "steps": len(episode.steps),
        "action_errors": episode.action_errors,
        "unrecorded": episode.unrecorded,
        "failure": episode.failure,
        "failures": [asdict(each) for each in episode.failures],
        "started_at": int(1000 * episode.started_at) or None,
    }


def episodes_table(episodes: Sequence[Episode]) -> pa.Table:
    return pa.Table.from_pylist([episode_row(each) for each in episodes], EPISODES)


def steps_table(episodes: Sequence[Episode]) -> pa.Table:
    rows = [
        {"episode_id": episode.episode_id, **vars(step)}
        for episode in episodes
        for step in (*episode.steps, episode.final)
        if step
    ]
    return pa.Table.from_pylist(rows, STEPS)
