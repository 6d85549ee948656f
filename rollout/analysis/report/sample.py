"""Chooses the episodes that the report's viewer holds."""

import base64
import itertools
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from rollout.episodes.tally import task_label
from rollout.errors import ConfigError
from rollout.store.reader import FAILED, Row, RunReader

MOST_EPISODES = 200
MOST_BYTES = 30 * 2**20
_MOST_PARTS = 12
_LONGEST_TEXT = 50_000
_OF_A_STEP = (
    "url axtree_txt screenshot action action_error target_box reward reward_components "
    "reward_info response prompt_shortened unrecorded task_info policy_info model_calls"
).split()
_OF_A_CALL = ("messages", "reasoning", "response", "usage")
_OF_AN_EPISODE = "episode_id seed goal status success total_reward failure stop_reason tags".split()


def sample_episodes(reader: RunReader, wanted: Collection[str]) -> list[dict[str, Any]]:
    """`wanted`, and then in turn one of each task and outcome, from parts across the run."""
    parts = reader.parts()
    spread = _spread(reader, parts)
    named: list[Row] = []
    kinds: defaultdict[Any, list[Row]] = defaultdict(list)
    for part in parts if wanted else sorted(spread):
        table = reader.table(
            "episodes", part, [*_OF_AN_EPISODE, "task_id", "task_kwargs", "failures"]
        )
        for row in table.to_pylist():
            alike = kinds[row["task_id"], row["success"]]
            if row["episode_id"] in wanted:
                named.append(row | {"part": part})
            elif part in spread and len(alike) < MOST_EPISODES:
                alike.append(row | {"part": part})
    for name in sorted(set(wanted) - {row["episode_id"] for row in named}):
        raise ConfigError(f"{reader.location.label} has no episode '{name}'.")
    scored_first = (kinds[x] for x in sorted(kinds, key=lambda x: (x[1] is None, x[0])))
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*scored_first)))
    chosen = [*named, *itertools.islice(in_turn, MOST_EPISODES)]

    steps: dict[str, list[Row]] = {}
    for part in {row["part"] for row in chosen}:
        ids = [row["episode_id"] for row in chosen if row["part"] == part]
        steps |= (
            reader.last_attempts(part, ids, _OF_A_STEP)
            if part.endswith(FAILED)
            else reader.steps(part, ids, _OF_A_STEP)
        )
    episodes: list[dict[str, Any]] = []
    size = 0
    for row in chosen:
        shown = [_step(each) for each in steps.get(row["episode_id"], ())]
        texts = [*shown, *(call for step in shown for call in step.get("calls", ()))]
        size += sum(len(x) for each in texts for x in each.values() if isinstance(x, str))
        if size > MOST_BYTES and episodes and row["episode_id"] not in wanted:
            break
        episodes.append(
            {
                **{key: row[key] for key in _OF_AN_EPISODE},
                "task": task_label(row),
                "steps": shown,
                "traceback": row["failure"] and row["failures"][-1]["traceback"],
            }
        )
    return episodes


def _spread(reader: RunReader, parts: list[str]) -> set[str]:
    """Parts from across the run: a few, or all of a run whose parts are small."""
    few = parts[:: -(-len(parts) // _MOST_PARTS) or 1]
    rows = sum(reader.table("episodes", part, ["seed"]).num_rows for part in few)
    return set(few if rows >= MOST_EPISODES else parts[:: -(-len(parts) // MOST_EPISODES) or 1])


def _cut_short(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _LONGEST_TEXT
    return f"{value[:_LONGEST_TEXT]}\n(cut short)" if is_long else value


def _step(row: Row) -> Row:
    shown = {k: _cut_short(v) for k, v in row.items() if v is not None and k != "episode_id"}
    if calls := shown.pop("model_calls", None):
        shown.pop("response", None)
        shown["calls"] = [{key: _cut_short(call[key]) for key in _OF_A_CALL} for call in calls]
    if "screenshot" in shown:
        shown["screenshot"] = base64.b64encode(row["screenshot"]).decode()
    return shown
