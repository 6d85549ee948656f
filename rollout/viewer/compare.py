"""Two runs overall and by task, and the problems that only one of them solved."""

import pyarrow as pa
import pyarrow.compute as pc

from rollout.config.choices import Selection
from rollout.core.types import StopReason
from rollout.offline.compare import difference, figures_of, problems_in, rows_to_compare
from rollout.report.figures import totals_by_task
from rollout.report.index import Episodes, RunIndex
from rollout.store.reader import Row

_MOST_ROWS = 1000
_TRIES = (2, 4, 8)


def compare(*runs: RunIndex) -> Row:
    rows = [rows_to_compare(run.reader, Selection()) for run in runs]
    first, second = map(_among, runs, rows)
    totals = totals_by_task(first), totals_by_task(second)
    tasks = [
        _task(task, [each.get(task) for each in totals])
        for task in sorted({*totals[0], *totals[1]})
    ]
    tasks.sort(key=lambda each: -abs(each["difference"] or 0))
    theirs = _problems(second).select(["group_id", "outcome", "episode_id"])
    both = _problems(first).join(theirs, "group_id", join_type="inner", right_suffix="_b")
    both = both.filter(pc.not_equal(both["outcome"], both["outcome_b"]))
    only = [both.filter(pc.equal(both[side], "solved")) for side in ("outcome", "outcome_b")]
    return {
        "figures": [figures_of(each, _TRIES) for each in rows],
        "difference": difference(*map(problems_in, rows)),
        "tasks": tasks[:_MOST_ROWS],
        "moreTasks": len(tasks[_MOST_ROWS:]),
        "only": [{"total": each.num_rows, "rows": _listed(each)} for each in only],
    }


def _among(run: RunIndex, rows: list[Row]) -> Episodes:
    table, ids = run.episodes.table, pa.array([row["episode_id"] for row in rows], pa.string())
    return Episodes(table.filter(pc.is_in(table["episode_id"], ids)))


def _task(task: str, totals: list[Row | None]) -> Row:
    before, after = (each["success"] if each else None for each in totals)
    gain = None if before is None or after is None else after - before
    return {"task": task, "totals": totals, "difference": gain}


def _problems(episodes: Episodes) -> pa.Table:
    """One is solved if any of its episodes is. One that had only faults is left out."""
    table = episodes.table
    broke = pc.fill_null(pc.equal(table["stop"], StopReason.BROKE_ENVIRONMENT.value), False)
    judged = table.filter(pc.or_(pc.not_equal(table["outcome"], "failed"), broke))
    outcomes = pc.if_else(pc.equal(judged["outcome"], "solved"), "solved", "unsolved")
    names = ["episode_id", "task", "seed", "outcome"]
    judged = judged.select(["group_id", *names[:-1]]).append_column("outcome", outcomes)
    firsts = [(name, "first") for name in names]
    found = judged.sort_by("outcome").group_by("group_id", use_threads=False).aggregate(firsts)
    return found.rename_columns([name.removesuffix("_first") for name in found.column_names])


def _listed(problems: pa.Table) -> list[Row]:
    rows = problems.sort_by([("task", "ascending"), ("seed", "ascending")]).slice(0, _MOST_ROWS)
    return [
        {"task": x["task"], "seed": x["seed"], "episodes": [x["episode_id"], x["episode_id_b"]]}
        for x in rows.to_pylist()
    ]
