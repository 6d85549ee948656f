"""Finds the tasks that a config names: registered ids, patterns, and task files."""

import glob
import os
from pathlib import Path

from rollout.config.extras import require
from rollout.errors import ConfigError
from rollout.tasks import registry
from rollout.tasks.registry import TaskEntry

_SUFFIXES = (".textproto", ".pbtxt", ".txtpb")


def register_android_task(path: str | os.PathLike[str], id: str | None = None) -> str:
    """Register an android_env `.textproto` file. Returns the id: the file's own, or its name."""
    require("android")
    from rollout.tasks.textproto.task import FileTask
    from rollout.tasks.textproto.taskfile import load_task_file

    file = load_task_file(Path(path).expanduser())
    task_id = id or file.task_id
    for other in registry.entries():
        if (
            other.id == task_id
            and getattr(other.frozen_kwargs.get("file"), "path", None) != file.path
        ):
            raise ConfigError(
                f"{path}: another task has the id '{task_id}'. Give this one its own."
            )
    registry.register_task(task_id, FileTask, task_kwargs={"file": file})
    return task_id


def expand(pattern: str) -> list[str]:
    """A folder or a pattern of task files as the files; anything else as it is."""
    if "/" in pattern and os.path.isdir(pattern):
        files = (str(x) for x in Path(pattern).iterdir() if x.name.lower().endswith(_SUFFIXES))
        return sorted(files) or [pattern]
    if not pattern.lower().endswith(_SUFFIXES) or os.path.exists(pattern):
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True)) or [pattern]


def find_tasks(pattern: str) -> list[TaskEntry]:
    paths = expand(pattern)
    if paths[0].lower().endswith(_SUFFIXES):
        return [registry.find(register_android_task(path))[0] for path in paths]
    return registry.find(pattern)


def missing_files(entry: TaskEntry) -> list[str]:
    file = entry.frozen_kwargs.get("file") if entry.backend == "android" else None
    return list(file.missing_files()) if file and hasattr(file, "missing_files") else []
