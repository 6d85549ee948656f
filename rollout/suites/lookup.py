"""Finds the tasks that a user names, whether they are registered or are Android task files."""

import glob
import os
from dataclasses import replace
from pathlib import Path

from rollout.config.extras import require
from rollout.core.errors import ConfigError
from rollout.tasks import registry
from rollout.tasks.entry import TaskEntry

_FILE_SUFFIXES = (".textproto", ".pbtxt", ".txtpb")


def find_tasks(pattern: str) -> list[TaskEntry]:
    """Returns the tasks that an id, a shell-style pattern or a path names: at least one."""
    paths = expand(pattern)
    if paths[0].lower().endswith(_FILE_SUFFIXES):
        return [registry.ENTRIES[register_android_task(path)] for path in paths]
    return registry.find(pattern)


def expand(pattern: str) -> list[str]:
    """Returns the task files in a folder or of a pattern, and any other name as it is."""
    if "/" in pattern and os.path.isdir(pattern):
        files = (str(x) for x in Path(pattern).iterdir() if x.name.lower().endswith(_FILE_SUFFIXES))
        return sorted(files) or [pattern]
    if not pattern.lower().endswith(_FILE_SUFFIXES) or os.path.exists(pattern):
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True)) or [pattern]


def register_android_task(path: str | os.PathLike[str], id: str | None = None) -> str:
    """Registers the android_env `.textproto` file at `path`. Returns its `id`, which by default
    is the file's own, or its name.
    """
    require("android")
    from rollout.suites.textproto.task import FileTask
    from rollout.suites.textproto.taskfile import load_task_file

    file = load_task_file(Path(path).expanduser())
    task_id = id or file.task_id
    other = registry.ENTRIES.get(task_id)
    if other and not (other.file and other.file.path == file.path):
        raise ConfigError(f"{path}: another task has the id '{task_id}'. Give this one its own.")
    registry.add(replace(registry.make_entry(task_id, FileTask, {"file": file}), file=file))
    return task_id
