"""A run's totals, read part by part so that a long run takes little memory."""

import math
import re
from collections import Counter
from typing import Any

import pyarrow as pa

from rollout.episodes.tally import Tally, Totals
from rollout.store.reader import RunReader

_TIMES = ("duration_s", "reset_s", "policy_s", "env_s")
_BARS = 60
_CAUSES = 30


def figures(reader: RunReader) -> dict[str, Any]:
    tally = Tally()
    seconds: Counter[str] = Counter()
    ended: Counter[int] = Counter()
    causes: dict[tuple[str, str], dict[str, Any]] = {}
    for part in reader.parts():
        table = reader.table("episodes", part, [*Tally.COLUMNS, *_TIMES, "failures", "started_at"])
        starts = table["started_at"].cast(pa.int64()).to_pylist()
        for row, start_ms in zip(table.drop(["started_at"]).to_pylist(), starts, strict=True):
            tally.add(row)
            for name in _TIMES:
                seconds[name] += row[name]
            if start_ms:
                ended[int(start_ms / 1000 + row["duration_s"])] += 1
            for failure in row["failures"]:
                cause = _cause(causes, failure)
                cause["attempts"] += 1
                cause["episodes"] += bool(row["failure"]) and failure is row["failures"][-1]
    policy = reader.config.policy
    return {
        "name": reader.location.path.rpartition("/")[2],
        "policy": policy.model or policy.target or policy.type,
        "overall": _totals("all", tally.overall),
        "tasks": [_totals(name, each) for name, each in sorted(tally.by_task.items())],
        "causes": sorted(causes.values(), key=lambda each: -each["attempts"]),
        "throughput": _throughput(ended),
        "time": {
            "Reset": seconds["reset_s"],
            "Policy": seconds["policy_s"],
            "Steps": seconds["env_s"],
            "Teardown": max(0, seconds["duration_s"] - sum(seconds[x] for x in _TIMES[1:])),
        },
    }


def _cause(causes: dict[tuple[str, str], Any], failure: dict[str, Any]) -> dict[str, Any]:
    """Messages that differ only in their numbers are one cause."""
    kind, message = failure["kind"], failure["message"].partition("\n")[0][:300]
    key = kind, re.sub(r"\b[0-9a-f]*\d[0-9a-f]*\b", "", message)
    if key not in causes and len(causes) >= _CAUSES:
        key, message = (kind, ""), "other causes"
    entry = {"kind": kind, "message": message, "attempts": 0, "episodes": 0}
    return causes.setdefault(key, entry)  # type: ignore[no-any-return]


def _totals(name: str, totals: Totals) -> dict[str, Any]:
    reward = totals.mean(totals.reward)
    return {
        "name": name,
        "episodes": totals.episodes,
        "failed": totals.failed,
        "retries": totals.retries,
        "success": totals.success,
        "ofAll": totals.success_of_all,
        "broke": totals.broke,
        "unexplained": totals.unexplained,
        "interval": totals.success_interval,
        "reward": reward if reward is not None and math.isfinite(reward) else None,
        "steps": totals.mean(totals.steps),
    }


def _throughput(ended: Counter[int]) -> dict[str, Any]:
    first = min(ended, default=0)
    span = max(ended, default=-1) - first + 1
    width = max(1, math.ceil(span / _BARS))
    counts = [0] * math.ceil(span / width)
    for second, count in ended.items():
        counts[(second - first) // width] += count
    rates = [count / min(width, span - index * width) for index, count in enumerate(counts)]
    return {"start": first, "seconds": span, "width": width, "rates": rates}
