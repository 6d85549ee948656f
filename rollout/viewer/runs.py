"""What the page of `rollout view` can ask about the runs."""

import hashlib
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from rollout.report.episode import StoredEpisode, listed
from rollout.report.figures import figures
from rollout.report.index import Episodes, RunIndex
from rollout.report.pictures import given_to, shown_picture, stored_with
from rollout.report.steps import COLUMNS, OUTLINE, outlined, shown_step
from rollout.store.files.location import Location
from rollout.store.reader import Row, RunReader
from rollout.viewer.compare import compare
from rollout.viewer.server import Routes

Query = dict[str, Any]
_MOST_LISTED = 1000


class Runs:
    """A run's id is a digest of its place. So a link outlives a change of the list, and no request
    can name a file."""

    def __init__(self, addresses: Sequence[str]) -> None:
        # In an outage the page shows the error, and asks again.
        locations = [Location(address).without_waiting() for address in addresses]
        self._indexes = {_id_of(each): RunIndex(RunReader(each)) for each in locations}
        self._refreshing = threading.Lock()
        self._figures = lru_cache(len(addresses))(lambda index, version: figures(index))
        self._compared = lru_cache(4)(lambda pair, versions: compare(*pair))
        self._stored = lru_cache(64)(_stored)
        names = ("versions", "summary", "episodes", "episode", "step", "compare")
        self.routes: Routes = {("GET", name): getattr(self, f"_{name}") for name in names}

    @property
    def names(self) -> dict[str, str]:
        """By id, and as short as still tells them apart."""
        paths = [index.reader.location.path.split("/") for index in self._indexes.values()]
        for depth in range(1, max(map(len, paths)) + 1):
            names = ["/".join(each[-depth:]) for each in paths]
            if len(set(names)) == len(names):
                break
        return dict(zip(self._indexes, names, strict=True))

    def _versions(self, query: Query) -> list[int]:
        with self._refreshing:
            for index in self._indexes.values():
                before = index.version
                index.refresh()
                if index.version != before:  # or it would keep each earlier table
                    self._stored.cache_clear()
        return [index.version for index in self._indexes.values()]

    def _summary(self, query: Query) -> Row:
        index = self._indexes[query["run"]]
        return self._figures(index, index.version)

    def _episodes(self, query: Query) -> Row:
        found = self._indexes[query["run"]].episodes.rows_with(query)
        first, count = (
            int(query.get("from", 0)),
            min(int(query.get("count", _MOST_LISTED)), _MOST_LISTED),
        )
        rows = found.slice(max(0, first), max(0, count)).to_pylist()
        return {"total": found.num_rows, "rows": list(map(listed, rows))}

    def _episode(self, query: Query) -> Row | None:
        index = self._indexes[query["run"]]
        if not (stored := self._stored(index.reader, index.episodes, query["id"])):
            return None
        plays = {x: list(map(outlined, stored.steps(x, OUTLINE))) for x in stored.plays}
        return stored.described(index.episodes) | {"plays": plays}

    def _step(self, query: Query) -> Row | None:
        index = self._indexes[query["run"]]
        stored = self._stored(index.reader, index.episodes, query["id"])
        play, number = int(query["play"]), int(query["step"])
        if not (stored and (row := next(stored.steps(play, COLUMNS, number), None))):
            return None
        following = next(stored.steps(play, ["axtree_txt"], number + 1), {})
        picture = shown_picture(row["screenshot"]) if row["screenshot"] else {}
        step = shown_step(row, following.get("axtree_txt"))
        return step | picture | {"pictures": _pictures_given(stored, play, row)}

    def _compare(self, query: Query) -> Row:
        pair = self._indexes[query["a"]], self._indexes[query["b"]]
        return self._compared(pair, tuple(index.version for index in pair))


def _id_of(location: Location) -> str:
    return hashlib.sha256(location.path.encode(errors="replace")).hexdigest()[:10]


def _pictures_given(stored: StoredEpisode, play: int, row: Row) -> Row:
    wanted = {address for call in row["model_calls"] or () for address in given_to(call)}
    found = dict(stored_with(row))
    for number in reversed(range(row["step"])):  # a picture is with the first step that showed it
        if wanted <= found.keys():
            break
        for earlier in stored.steps(play, ("screenshot", "model_calls"), number):
            found |= {address: x for address, x in stored_with(earlier) if address in wanted}
    return {address: shown_picture(content) for address, content in found.items()}


def _stored(reader: RunReader, episodes: Episodes, episode_id: str) -> StoredEpisode | None:
    row = episodes.find(episode_id)
    return StoredEpisode(reader, row) if row else None
