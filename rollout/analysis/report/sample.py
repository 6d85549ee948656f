"""Chooses the episodes that the report's viewer holds."""

import itertools
import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from rollout.analysis.report.steps import COLUMNS, shown_picture, shown_step
from rollout.episodes.tally import task_label
from rollout.errors import ConfigError
from rollout.store.reader import FAILED, Row, RunReader

MOST_EPISODES = 200
MOST_BYTES = 30 * 2**20
_MOST_PARTS = 12
#: For the figures, the page's own code, and what JSON adds.
_SHARE_OF_EPISODES = 0.85
#: No episode takes more than its part among this many.
_FEWEST_EPISODES = 10
_OF_AN_EPISODE = "episode_id seed goal status success total_reward failure stop_reason tags".split()


def sample_episodes(reader: RunReader, wanted: Collection[str]) -> list[dict[str, Any]]:
    """`wanted`, and then in turn one of each task and outcome, from parts across the run."""
    parts = reader.parts()
    spread = _spread(reader, parts)
    named: list[Row] = []
    kinds: defaultdict[Any, list[Row]] = defaultdict(list)
    for part in parts if wanted else sorted(spread):
        table = reader.table(
            "episodes", part, [*_OF_AN_EPISODE, "task_id", "task_kwargs", "failures", "steps_file"]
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

    episodes: list[dict[str, Any]] = []
    room = _SHARE_OF_EPISODES * MOST_BYTES
    most_each = room / max(len(named), min(len(chosen), _FEWEST_EPISODES), 1)
    for row in chosen:
        if room < most_each / 2 and row["episode_id"] not in wanted:
            break
        episode = {key: row[key] for key in _OF_AN_EPISODE} | {"task": task_label(row)}
        episode["traceback"] = row["failure"] and row["failures"][-1]["traceback"]
        episode["steps"] = _steps_within(min(room, most_each), _stored_steps(reader, row))
        episodes.append(episode)
        room -= len(json.dumps(episode))
    return episodes


def _stored_steps(reader: RunReader, row: Row) -> Iterable[Row]:
    part, episode_id = row["part"], row["episode_id"]
    if part.endswith(FAILED):
        return reader.last_attempts(part, [episode_id], COLUMNS).get(episode_id, ())
    return reader.step_rows(row["steps_file"] or part, [episode_id], COLUMNS)


def _steps_within(room: float, rows: Iterable[Row]) -> list[Row]:
    """Pictures may take three quarters of the room. Past the rest, steps are left out."""
    steps, for_pictures = [], 0.75 * room
    for row in rows:
        step = shown_step(row)
        if row["screenshot"] and for_pictures > 0:
            picture = shown_picture(row["screenshot"], shrink=True)
            for_pictures -= len(picture["screenshot"])
            step |= picture if for_pictures > 0 else {}
        if (room := room - len(json.dumps(step))) < 0:
            break
        steps.append(step)
    return steps


def _spread(reader: RunReader, parts: list[str]) -> set[str]:
    """Parts from across the run: a few, or all of a run whose parts are small."""
    few = parts[:: -(-len(parts) // _MOST_PARTS) or 1]
    rows = sum(reader.table("episodes", part, ["seed"]).num_rows for part in few)
    return set(few if rows >= MOST_EPISODES else parts[:: -(-len(parts) // MOST_EPISODES) or 1])
