"""The suite's options and tasks."""

import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rollout.archives.limits import check_file
from rollout.config.textfile import read_text
from rollout.config.validation import dotted, validate
from rollout.core.errors import ConfigError
from rollout.suites.checkout import checkout_of
from rollout.suites.warc_bench.flaws import flaw_of
from rollout.suites.warc_bench.task import Definition, WarcBenchTask
from rollout.tasks.suite import Suite

_PACKAGE = "src/orby/subtask_benchmark"
#: Each split's file, and how its ids begin. The first file repeats the tasks of `dev`.
_SPLITS = {
    "train": ("benchmark.json", "online_train."),
    "dev": ("benchmark_dev.json", ""),
    "test": ("benchmark_test.json", ""),
}


class _TaskFile(BaseModel):
    tasks: list[Definition]


class WarcBench(Suite, name="warc-bench"):
    """The tasks of `checkout`. Those with no archive there, and flawed ones, are left out."""

    def __init__(self, checkout: Any = None) -> None:
        package = checkout_of(checkout, "WARC-Bench", _PACKAGE) / _PACKAGE
        obstacle_of = cache(_obstacle_of)
        for split, (file, prefix) in _SPLITS.items():
            seen: Counter[str] = Counter()
            for task in _read(package / "environments" / file):
                if not task.task_id.startswith(prefix):
                    continue
                seen[task.task_id] += 1
                repeat = f"-{count}" if (count := seen[task.task_id]) > 1 else ""
                archive = package / task.env.data_path
                self.add_task(
                    f"warc-bench.{split}.{task.task_id.removeprefix(prefix)}{repeat}",
                    WarcBenchTask,
                    {"definition": task, "archive": archive},
                    splits=split,
                    tags={"archive": archive.stem, "verifier": task.eval.eval_type},
                    left_out=obstacle_of(archive) or flaw_of(task),
                )


def _read(path: Path) -> list[Definition]:
    try:
        tasks = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not JSON: {error}. Check the file out again.") from None
    return validate(_TaskFile, {"tasks": tasks}, lambda key: f"{path}: {dotted(key)}").tasks


def _obstacle_of(archive: Path) -> str | None:
    if not archive.is_file():
        return f"the archive {archive.name} is missing"
    try:
        check_file(archive)
    except ConfigError:
        return f"the archive {archive.name} is damaged"
    return None
