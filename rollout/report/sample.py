"""Chooses the episodes that report.html holds, and keeps them within its size."""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rollout.core.errors import ConfigError
from rollout.report.episode import StoredEpisode, members_of
from rollout.report.index import Episodes, RunIndex
from rollout.report.pictures import shown_picture, stored_with
from rollout.report.steps import COLUMNS, outlined, shown_step
from rollout.store.reader import Row

MOST_EPISODES = 200
MOST_BYTES = 30 * 2**20
#: The rest is for the figures, the page's own code, and what JSON adds.
_SHARE_OF_EPISODES = 0.85
#: No episode takes more than its part among this many.
_FEWEST_EPISODES = 10
_SCREEN_SIDE, _GIVEN_SIDE = 1280, 400
_OUTCOMES = ("unsolved", "solved", "failed")
_MOST_EXAMPLES, _MOST_GROUPS, _MOST_MEMBERS = 20, 6, 16


def sample_episodes(index: RunIndex, wanted: Collection[str]) -> list[Row]:
    episodes, named = index.episodes, {name: index.episodes.find(name) for name in wanted}
    if missing := [name for name, row in named.items() if row is None]:
        raise ConfigError(f"{index.reader.location.label} has no episode '{missing[0]}'.")
    first = [row["row"] for row in named.values() if row]
    chosen = list(dict.fromkeys([*first, *_worth_showing(episodes)]))[: len(first) + MOST_EPISODES]
    room = _SHARE_OF_EPISODES * MOST_BYTES
    most_each = room / max(len(first), min(len(chosen), _FEWEST_EPISODES), 1)
    held = []
    for at, row in zip(chosen, episodes.table.take(np.array(chosen, int)).to_pylist(), strict=True):
        if room < most_each / 2 and at not in first:
            break
        stored = StoredEpisode(index.reader, row)
        episode = stored.described(episodes) | {"facets": episodes.values_of(at)}
        each_play = min(room, most_each) / max(1, len(stored.plays))
        episode["plays"] = {x: _within(each_play, stored.steps(x, COLUMNS)) for x in stored.plays}
        held.append(episode)
        room -= len(json.dumps(episode))
    return held


def _worth_showing(episodes: Episodes) -> Iterator[int]:
    """A few whole groups, an example of each thing that went wrong, and then in turn one of each
    task and outcome, from the weakest task on."""
    kinds = episodes.rows_with({}).group_by(["task", "outcome"]).aggregate([("row", "list")])
    solved = pc.equal(episodes.table["outcome"], "solved")
    rates = pa.table({"task": episodes.table["task"], "rate": solved})
    rates = rates.group_by("task").aggregate([("rate", "mean")])
    places = pc.index_in(kinds["task"], rates["task"].combine_chunks())
    kinds = kinds.append_column("rate", rates["rate_mean"].take(places))
    kinds = kinds.sort_by([("rate", "ascending"), ("task", "ascending")])
    by_outcome = (
        kinds.filter(pc.equal(kinds["outcome"], x))["row_list"][:MOST_EPISODES] for x in _OUTCOMES
    )
    lists = (
        each for each in itertools.chain(*itertools.zip_longest(*by_outcome)) if each is not None
    )
    alike = [_spread(each.values.to_numpy()) for each in lists]
    in_turn = [x for x in itertools.chain(*itertools.zip_longest(*alike)) if x is not None]
    yield from in_turn[:1]
    for row in episodes.table.take(np.array(in_turn[:_MOST_GROUPS], int)).to_pylist():
        yield from (each["row"] for each in members_of(episodes, row)[:_MOST_MEMBERS])
    for name in ("cause", "error", "stop", "signal"):
        values = (
            episodes.facet(name).group_by("value").aggregate([("row", "min"), ("row", "count")])
        )
        yield from values.sort_by([("row_count", "descending")])["row_min"][
            :_MOST_EXAMPLES
        ].to_pylist()
    yield from in_turn


def _spread(rows: np.ndarray) -> list[int]:
    """From across the run."""
    rows = np.sort(rows)
    return list(map(int, rows[:: max(1, len(rows) // MOST_EPISODES)][:MOST_EPISODES]))


def _within(room: float, rows: Iterable[Row]) -> list[Row]:
    """Pictures may take three quarters of the room. Past the rest, a step has only its outline."""
    steps, for_pictures = [], 0.75 * room
    for row, following in itertools.pairwise(itertools.chain(rows, [{}])):
        step = shown_step(row, following.get("axtree_txt")) if room > 0 else {}
        if row["screenshot"] and for_pictures > 0 and step:
            picture = shown_picture(row["screenshot"], _SCREEN_SIDE)
            for_pictures -= len(picture.get("screenshot", ""))
            step |= picture if for_pictures > 0 else {}
        if for_pictures > 0 and step:
            step["pictures"] = {x: shown_picture(y, _GIVEN_SIDE) for x, y in stored_with(row)}
            for_pictures -= len(json.dumps(step["pictures"]))
        if (room := room - len(json.dumps(step))) < 0 or not step:
            step = outlined(row)
        steps.append(
            step | {"isPartial": bool(room < 0 or (row["screenshot"] and "size" not in step))}
        )
    return steps
