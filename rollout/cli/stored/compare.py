"""`rollout compare`."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rollout.cli.display import figure, print_table, printable
from rollout.core.errors import ConfigError
from rollout.offline.compare import difference, figures_of, problems_in, rows_to_compare, split_by
from rollout.offline.where import check_names, selection_of
from rollout.store.files.location import Location
from rollout.store.reader import Row, RunReader

Json = dict[str, Any]


def compare_command(
    runs: Sequence[str], k: str, by: str | None, where: Sequence[str], as_json: bool
) -> None:
    if not re.fullmatch(r"\s*[1-9]\d{0,5}(\s*,\s*[1-9]\d{0,5})*\s*", k):
        raise ConfigError(f"--k {k!r:.80}: give counts of tries, such as 1,4.")
    ks, readers = sorted({*map(int, k.split(","))}), [RunReader(Location(run)) for run in runs]
    check_names("--by", [by] if by else [], readers)
    selection = selection_of(where, readers)
    rows = [rows_to_compare(reader, selection) for reader in readers]
    if not all(rows):
        run = runs[rows.index([])]
        raise ConfigError(f"{run} has no episode{' that --where chooses' if where else ''}.")
    result = _compared(runs, rows, ks)
    if by:
        parts = [split_by(by, each) for each in rows]
        values = sorted({value for each in parts for value in each})
        result["by"] = {x: _compared(runs, [each.get(x, []) for each in parts], ks) for x in values}
    if as_json:
        print(json.dumps(result, indent=2))
        return
    _print(result, ks)
    for value, part in result.get("by", {}).items():
        print(f"\n{printable(by)}={printable(value)}")
        _print(part, ks)


def _compared(runs: Sequence[str], rows: Sequence[list[Row]], ks: Sequence[int]) -> Json:
    both = zip(runs, rows, strict=True)
    figures = [{"run": run, **asdict(figures_of(each, ks))} for run, each in both]
    gain = asdict(difference(problems_in(rows[0]), problems_in(rows[-1]))) if rows[1:] else None
    return {"runs": figures, "difference": gain}


def _print(result: Json, ks: Sequence[int]) -> None:
    def cells(run: Json) -> list[str]:
        counts = [str(run[key]) for key in ("run", "problems", "episodes", "lost")]
        rates = [figure(each, ".1%") for each in (run["success"], *run["pass_at"].values())]
        tokens = [figure(run[key], ",.0f") for key in ("prompt_tokens", "completion_tokens")]
        return [*counts, *rates, figure(run["steps"], ".1f"), *tokens]

    counts, means = ["run", "problems", "episodes", "lost"], ["steps", "tokens in", "tokens out"]
    headings = [*counts, "success", *(f"pass@{k}" for k in ks), *means]
    print_table(headings, map(cells, result["runs"]))
    if not (gain := result["difference"]):
        return
    if gain["value"] is None:
        print("The first and the last run share no problem. Play both on the same tasks and seeds.")
        return
    ends = " to ".join(f"{100 * end:+.1f}" for end in gain["interval"] or ())
    print(
        f"The last less the first: {100 * gain['value']:+.1f} points of success over "
        f"{gain['problems']} shared problems{f' (95% interval: {ends})' if ends else ''}."
    )
