"""A run's episodes as one small table, which can follow a run that is still going."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rollout.core.errors import BROKE
from rollout.core.grouping import EVALUATION_TAG, SUBMISSION_TAG, group_name, has_signal
from rollout.core.ranking import Outcome
from rollout.core.types import StopReason
from rollout.report.kinds import error_kinds, failure_kinds
from rollout.store import schema
from rollout.store.files.threads import in_threads
from rollout.store.reader import Row, RunReader

_KEPT = (
    "episode_id group_id seed policy_version success total_reward steps action_errors attempts "
    "stop_reason tags started_at duration_s reset_s policy_s env_s"
).split()
_READ = [*_KEPT, "task_id", "task_kwargs", "goal", "failures", "error_examples", "unrecorded"]
_PARTS_AT_ONCE, _THREADS = 200, 8
_LONGEST_TEXT = 300
_KINDS = {"error": error_kinds, "cause": failure_kinds}
#: The ways to choose episodes. An episode may have several values of one, or none.
FACETS = tuple("task outcome stop version tag error cause signal group recording".split())


class Episodes:
    """The episodes at one moment. It never changes, so any thread may use it."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table.combine_chunks()
        self._facets: dict[str, pa.Table] = {}

    def facet(self, name: str) -> pa.Table:
        """A line for each `row` and `value`, with a `label` that spells the value out."""
        if name not in self._facets:
            rows, labels = self._labelled(name)
            values = _KINDS[name](labels) if name in _KINDS else labels
            found = pa.table({"row": rows, "value": values, "label": labels})
            if name == "tag":
                found = found.filter(pc.invert(pc.starts_with(values, f"{SUBMISSION_TAG}=")))
            elif name == "error":  # a break is among the failures
                found = found.filter(pc.invert(pc.starts_with(labels, BROKE)))
            self._facets[name] = found.filter(pc.is_valid(found["value"]))
        return self._facets[name]

    def rows_with(self, filters: Mapping[str, str]) -> pa.Table:
        """`filters` has a value for any facets, and words to look for under `q`."""
        wanted = np.ones(self.table.num_rows, bool)
        for name in filter(filters.get, FACETS):
            facet = self.facet(name)
            rows = facet.filter(pc.equal(facet["value"], filters[name]))["row"].to_numpy()
            wanted &= np.isin(np.arange(len(wanted)), rows)
        if words := filters.get("q"):
            has_words = np.zeros(len(wanted), bool)
            for column in ("task", "goal", "episode_id"):
                has_words |= _holds(self.table[column], words)
            tags = self.facet("tag")
            has_words[tags["row"].to_numpy()[_holds(tags["value"], words)]] = True
            wanted &= has_words
        return self.table.append_column("row", pa.array(np.arange(len(wanted)))).filter(wanted)

    def find(self, episode_id: str) -> Row | None:
        found = pc.index(self.table["episode_id"], episode_id).as_py()
        return self.table.slice(found, 1).to_pylist()[0] | {"row": found} if found >= 0 else None

    def values_of(self, row: int) -> dict[str, list[str]]:
        facets = ((name, self.facet(name)) for name in FACETS)
        return {x: y.filter(pc.equal(y["row"], row))["value"].to_pylist() for x, y in facets}

    @cached_property
    def groups(self) -> pa.Table:
        """Those of several episodes, each with whether any of its advantages is not 0."""
        members = defaultdict(list)
        for group, outcome in zip(
            self.table["group"].to_pylist(), outcomes(self.table), strict=True
        ):
            members[group].append(outcome)
        signals = {name: has_signal(each) for name, each in members.items() if len(each) > 1}
        signal = pc.if_else(pa.array(signals.values(), pa.bool_()), "some", "none")
        return pa.table({"group": pa.array(list(signals), pa.string()), "signal": signal})

    def _labelled(self, name: str) -> tuple[pa.Array, pa.Array]:
        if name in ("tag", "error", "cause"):
            lists = self.table[name].combine_chunks()
            return pc.list_parent_indices(lists), pc.list_flatten(lists)
        rows = pa.array(np.arange(self.table.num_rows))
        if name == "signal":
            places = pc.index_in(self.table["group"], self.groups["group"].combine_chunks())
            return rows, pc.take(self.groups["signal"], places)
        return rows, self.table[name]


class RunIndex:
    def __init__(self, reader: RunReader) -> None:
        self.reader = reader
        self._parts: set[str] = set()
        self._empty = self._prepare([("", schema.EPISODES.empty_table().select(_READ))])
        self.episodes = Episodes(self._empty)
        #: It rises whenever `episodes` is replaced.
        self.version = 0
        self.refresh()

    def refresh(self) -> None:
        """Read the parts that have been stored since the last time."""
        parts = set(self.reader.parts())
        if parts == self._parts:
            return
        is_extended = parts >= self._parts  # `retry_failed` deletes parts
        tables = [self.episodes.table if is_extended else self._empty]
        unread = sorted(parts - self._parts if is_extended else parts)
        for start in range(0, len(unread), _PARTS_AT_ONCE):
            names = unread[start : start + _PARTS_AT_ONCE]
            read = in_threads(self._read, names, _THREADS)
            tables.append(self._prepare(list(zip(names, read, strict=True))))
        self.episodes, self._parts = Episodes(pa.concat_tables(tables)), parts
        self.version += 1

    def _read(self, part: str) -> pa.Table:
        table = self.reader.table("episodes", part, _READ).select(_READ)
        return table.cast(pa.schema(map(schema.EPISODES.field, _READ)))

    def _prepare(self, parts: Sequence[tuple[str, pa.Table]]) -> pa.Table:
        table = pa.concat_tables([each for _, each in parts]).combine_chunks()
        column = {name: table[name].combine_chunks() for name in table.column_names}
        names = np.repeat([name for name, _ in parts], [each.num_rows for _, each in parts])
        with_kwargs = _joined(column["task_id"], column["task_kwargs"], " ")
        failures, tags = column["failures"], column["tags"]
        first_lines = pc.replace_substring_regex(failures.values.field("message"), r"(?s)\n.*", "")
        blamed = pc.fill_null(failures.values.field("cause"), "unknown")
        kinds = _joined(failures.values.field("kind"), blamed, ", cause ")
        causes = _joined(kinds, _shortened(first_lines), ": ")
        versions = column["policy_version"].cast(pa.string())
        is_evaluation = pc.is_valid(pc.map_lookup(tags, EVALUATION_TAG, "first"))
        judged = pc.if_else(pc.fill_null(column["success"], False), "solved", "unsolved")
        submissions = pc.map_lookup(tags, SUBMISSION_TAG, "first")
        keys = (x.to_pylist() for x in (column["group_id"], column["policy_version"], submissions))
        return pa.table(
            {
                **{name: column[name] for name in _KEPT if name != "tags"},
                "part": pa.array(names, pa.string()),
                "task": pc.if_else(
                    pc.equal(column["task_kwargs"], "{}"), column["task_id"], with_kwargs
                ),
                "goal": _shortened(column["goal"]),
                "outcome": pc.if_else(pc.is_null(column["total_reward"]), "failed", judged),
                "stop": column["stop_reason"],
                "version": pc.if_else(
                    is_evaluation, _joined(versions, "evaluation", " "), versions
                ),
                "recording": pc.if_else(pc.greater(column["unrecorded"], 0), "has gaps", None),
                "group": pa.array(map(group_name, *keys), pa.string()),
                "tag": pa.ListArray.from_arrays(tags.offsets, _joined(tags.keys, tags.items, "=")),
                "error": column["error_examples"],
                "cause": pa.ListArray.from_arrays(failures.offsets, causes),
            }
        )


def outcomes(episodes: pa.Table) -> list[Outcome]:
    """`episodes` holds rows of the table of `Episodes`."""
    columns = (episodes[name].to_pylist() for name in ("total_reward", "success", "stop"))
    return [
        Outcome(finite(reward), bool(success), stop == StopReason.BROKE_ENVIRONMENT)
        for reward, success, stop in zip(*columns, strict=True)
    ]


def finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _joined(first: pa.Array, second: pa.Array, between: str) -> pa.Array:
    return pc.binary_join_element_wise(first, second, between)


def _shortened(texts: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(texts, 0, _LONGEST_TEXT)


def _holds(texts: pa.Array, words: str) -> np.ndarray:
    found = pc.fill_null(pc.match_substring(texts, words, ignore_case=True), False)
    return np.asarray(found, bool)
