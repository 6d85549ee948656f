"""A run's totals: overall, and by task, tag, version, stop reason, error and cause."""

import json
import math
from collections import defaultdict
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rollout.config.schema import RunConfig
from rollout.core.secrets import without_secrets
from rollout.core.types import StopReason
from rollout.report.index import Episodes, RunIndex, finite
from rollout.report.timings import shown_profile
from rollout.results.intervals import ProblemSums
from rollout.results.tally import Totals
from rollout.store.reader import CONFIG, VERSIONS, Row

_BARS = 60
#: Of each table. The rest is counted.
_MOST_ROWS = {
    **dict.fromkeys(("task", "tag", "version"), 1000),
    **dict.fromkeys(("stop", "error", "cause", "recording"), 30),
}
_LONGEST_CONFIG, _LONGEST_SETTING = 200_000, 120


def figures(index: RunIndex) -> dict[str, Any]:
    reader, episodes = index.reader, index.episodes
    table, counts = episodes.table, _counts(episodes.table)
    seconds = {
        x: pc.sum(table[f"{x}_s"]).as_py() or 0 for x in ("duration", "reset", "policy", "env")
    }
    signals = episodes.groups["signal"].to_pylist()
    return {
        "name": reader.location.path.rpartition("/")[2],
        # A session's time is not counted, since a trainer or a person chooses its actions.
        "setup": _setup(reader.config, has_policy=bool(seconds["policy"])),
        "overall": _overall(counts),
        "by": {name: _split(episodes, counts, name) for name in _MOST_ROWS},
        "groups": {"count": len(signals), "withoutSignal": signals.count("none")},
        "throughput": _throughput(table),
        "time": {
            "Reset": seconds["reset"],
            "Policy": seconds["policy"],
            "Steps": seconds["env"],
            "Teardown and waiting": max(0, 2 * seconds["duration"] - sum(seconds.values())),
        },
        "profile": shown_profile(reader),
        "config": (reader.location.read(CONFIG) or b"").decode(errors="replace")[:_LONGEST_CONFIG],
        "versions": json.loads(reader.location.read(VERSIONS) or "[]"),
    }


def _setup(config: RunConfig, has_policy: bool) -> dict[str, str]:
    """The settings that someone asks for first."""
    policy, limits, seeds = config.policy, config.limits, config.seeds
    of_the_policy = {
        "policy": policy.target or policy.command or policy.checkpoint or policy.type,
        "model": policy.model,
        "format": policy.type == "openai" and policy.format,
        "options": policy.options and json.dumps(without_secrets(policy.options)),
    }
    listed = f"0 to {seeds - 1}" if isinstance(seeds, int) else ", ".join(map(str, seeds[:100]))
    found = (of_the_policy if has_policy else {"policy": "the caller's"}) | {
        "seeds": listed,
        "group_size": config.group_size,
        "max_steps": config.max_steps or "the task's",
        "step_s": f"{limits.step_s:g}",
        "episode_s": f"{limits.episode_s:g}",
        "observation": ", ".join(config.observation),
    }
    return {name: str(value)[:_LONGEST_SETTING] for name, value in found.items() if value}


def totals_by_task(episodes: Episodes) -> dict[str, Row]:
    sums = _sums(episodes.facet("task"), _counts(episodes.table))
    return {row["value"]: _totals(row) for row in sums.to_pylist()}


def _counts(table: pa.Table) -> pa.Table:
    """What each episode adds to the fields of `Totals`, with the id of its problem."""
    is_failed = pc.is_null(table["total_reward"])
    is_scored = pc.invert(is_failed)

    def failed_as(reason: StopReason) -> pa.Array:
        return pc.and_(is_failed, pc.fill_null(pc.equal(table["stop"], reason.value), False))

    return pa.table(
        {
            "group_id": table["group_id"],
            "scored": is_scored,
            "failed": is_failed,
            "broke": failed_as(StopReason.BROKE_ENVIRONMENT),
            "unexplained": failed_as(StopReason.UNKNOWN_FAULT),
            "successes": pc.equal(table["outcome"], "solved"),
            "retries": pc.subtract(table["attempts"], 1),
            "steps": table["steps"],
            "reward": pc.fill_null(table["total_reward"], 0.0),
        }
    )


def _sums(facet: pa.Table, counts: pa.Table) -> pa.Table:
    """By value. An episode that has a value twice counts once, except in `times`."""
    once = facet.group_by(["value", "row"], use_threads=False).aggregate(
        [("label", "first"), ("row", "count")]
    )
    rows = counts.take(once["row"])
    for name, column in {"value": "value", "label": "label_first", "times": "row_count"}.items():
        rows = rows.append_column(name, once[column])
    problems = _with_problem_sums(_summed(rows, ["value", "group_id"]))
    return _summed(problems, ["value"])


def _overall(counts: pa.Table) -> Row:
    problems = _with_problem_sums(_summed(counts, ["group_id"]))
    return _totals({x: pc.sum(problems[x]).as_py() or 0 for x in problems.column_names})


def _summed(table: pa.Table, keys: list[str]) -> pa.Table:
    others = (name for name in table.column_names if name not in keys)
    sums = [(name, "first" if name == "label" else "sum") for name in others]
    found = table.group_by(keys, use_threads=False).aggregate(sums)
    return found.rename_columns(
        [x.removesuffix("_sum").removesuffix("_first") for x in found.column_names]
    )


def _with_problem_sums(problems: pa.Table) -> pa.Table:
    """Adds what each problem adds to the fields of `ProblemSums`, in place of its id."""
    count, total = pc.add(problems["scored"], problems["broke"]), problems["successes"]
    columns = {
        "problems": pc.greater(count, 0),
        "count": count,
        "total": total,
        "count_squares": pc.multiply(count, count),
        "total_squares": pc.multiply(total, total),
        "products": pc.multiply(count, total),
    }
    for name, column in columns.items():
        problems = problems.append_column(name, column)
    return problems.drop_columns("group_id")


def _split(episodes: Episodes, counts: pa.Table, name: str) -> dict[str, Any]:
    """The weakest tasks come first, and otherwise the commonest values."""
    sums = _sums(episodes.facet(name), counts)
    members = pc.add(sums["scored"], sums["failed"])
    rates = pc.divide(sums["successes"].cast(pa.float64()), pc.max_element_wise(sums["count"], 1))
    sums = sums.append_column("members", members).append_column("rate", rates)
    order = [("times" if name == "cause" else "members", "descending"), ("rate", "ascending")]
    sums = sums.sort_by([*(order[::-1] if name == "task" else order), ("value", "ascending")])
    most = _MOST_ROWS[name]
    shown = _spread(sums.to_pylist(), most) if name == "version" else sums[:most].to_pylist()
    rows = [_totals(x) | {key: x[key] for key in ("value", "label", "times")} for x in shown]
    return {"rows": rows, "more": sums.num_rows - len(rows)}


def _spread(versions: list[Row], most: int) -> list[Row]:
    """Evenly from the first to the last, and whatever their success. Evaluations get their half."""
    series = defaultdict(list)
    for row in sorted(versions, key=lambda row: int(row["value"].split()[0])):
        series[row["value"].partition(" ")[2]].append(row)
    return [
        rows[round(place)]
        for rows in series.values()
        for place in np.linspace(0, len(rows) - 1, min(len(rows), most // len(series)))
    ]


def _totals(sums: Row) -> Row:
    totals = Totals(**{x.name: sums[x.name] for x in fields(Totals) if x.name in sums})
    successes = ProblemSums(**{x.name: sums[x.name] for x in fields(ProblemSums)})
    return {
        "episodes": totals.episodes,
        "failed": totals.failed,
        "retries": totals.retries,
        "success": totals.success,
        "ofAll": totals.success_of_all,
        "broke": totals.broke,
        "unexplained": totals.unexplained,
        "interval": successes.rate_interval,
        "reward": finite(totals.mean(totals.reward)),
        "steps": totals.mean(totals.steps),
    }


def _throughput(table: pa.Table) -> dict[str, Any]:
    starts = pc.divide(table["started_at"].cast(pa.int64()), 1000.0)
    ends = pc.drop_null(pc.add(starts, table["duration_s"])).to_numpy().astype(np.int64)
    first = int(ends.min()) if len(ends) else 0
    span = int(ends.max()) - first + 1 if len(ends) else 0
    width = max(1, math.ceil(span / _BARS))
    counts = np.bincount((ends - first) // width).tolist()
    rates = [count / min(width, span - index * width) for index, count in enumerate(counts)]
    return {"start": first, "seconds": span, "width": width, "rates": rates}
