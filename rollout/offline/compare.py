"""The figures by which runs are compared. A problem is the unit, since its episodes end alike."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rollout.config.choices import Selection, column_key, folded
from rollout.core.grouping import is_evaluation, outcome_of
from rollout.core.ranking import Outcome, pass_at
from rollout.offline.where import COLUMNS, labels_of
from rollout.store.reader import Row, RunReader

#: The outcomes of each problem's episodes.
Problems = Mapping[str, Sequence[Outcome]]
_READ = [
    *COLUMNS,
    *"episode_id group_id tags total_reward steps prompt_tokens completion_tokens".split(),
]
_CONFIDENCE = 0.95


@dataclass
class Figures:
    """Those of one run, or of a part of it. A figure is None if no episode counts for it."""

    episodes: int
    #: Further episodes, which a fault took. They count for nothing.
    lost: int
    problems: int
    success: float | None
    pass_at: dict[int, float | None]
    #: These three are means for an episode.
    steps: float | None
    prompt_tokens: float | None
    completion_tokens: float | None


@dataclass
class Difference:
    """The success of one run less that of another, over the problems that both have played."""

    value: float | None
    interval: tuple[float, float] | None
    problems: int


def rows_to_compare(reader: RunReader, selection: Selection) -> list[Row]:
    """Of a training's folder, it returns only the evaluation of the newest policy version."""
    rows = [row for row in reader.episodes(_READ) if selection.selects(labels_of(row))]
    if not (held_out := [row for row in rows if is_evaluation(row["tags"])]):
        return rows
    newest = max(row["policy_version"] or 0 for row in held_out)
    return [row for row in held_out if (row["policy_version"] or 0) == newest]


def split_by(name: str, rows: Iterable[Row]) -> dict[str, list[Row]]:
    parts = defaultdict(list)
    for row in rows:
        parts[folded(labels_of(row).get(column_key(name), ""))].append(row)
    return parts


def problems_in(rows: Iterable[Row]) -> Problems:
    problems = defaultdict(list)
    for row in rows:
        if (outcome := outcome_of(row)).is_judged:
            problems[row["group_id"]].append(outcome)
    return problems


def figures_of(rows: Sequence[Row], ks: Sequence[int]) -> Figures:
    judged, problems = [row for row in rows if outcome_of(row).is_judged], problems_in(rows)

    def mean(column: str) -> float | None:
        return statistics.fmean(row[column] or 0 for row in judged) if judged else None

    return Figures(
        episodes=len(judged),
        lost=len(rows) - len(judged),
        problems=len(problems),
        success=pass_at(1, problems.values()),
        pass_at={k: pass_at(k, problems.values()) for k in ks},
        steps=mean("steps"),
        prompt_tokens=mean("prompt_tokens"),
        completion_tokens=mean("completion_tokens"),
    )


def difference(first: Problems, second: Problems) -> Difference:
    """Returns the second less the first, with the 95% interval of Student's paired test."""
    from scipy import stats

    def success(outcomes: Sequence[Outcome]) -> float:
        return statistics.fmean(each.is_solved for each in outcomes)

    gains = [success(second[name]) - success(first[name]) for name in first if name in second]
    if not gains:
        return Difference(None, None, 0)
    value, count = statistics.fmean(gains), len(gains)
    if count == 1:
        return Difference(value, None, count)
    if error := statistics.stdev(gains) / count**0.5:
        low, high = stats.t.interval(_CONFIDENCE, count - 1, value, error)
    else:  # all have changed alike, but this share of all problems may still be otherwise
        unseen = stats.binomtest(0, count).proportion_ci(_CONFIDENCE).high
        low, high = value - unseen * (1 + value), value + unseen * (1 - value)
    return Difference(value, (max(-1.0, float(low)), min(1.0, float(high))), count)
