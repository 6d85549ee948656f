"""`rollout tasks`."""

import sys
from collections.abc import Sequence

from rollout.cli.display import print_table
from rollout.config import imports
from rollout.config.load import merge
from rollout.config.schema import RunConfig
from rollout.errors import ConfigError
from rollout.tasks import registry
from rollout.tasks.entry import TaskEntry


def tasks_command(arguments: Sequence[str]) -> int:
    settings = [each for each in arguments if "=" in each or each.endswith((".yaml", ".yml"))]
    patterns = [each for each in arguments if each not in settings]
    config = merge(settings).resolve(RunConfig)
    for name in config.imports:
        imports.import_tree(name)
    if not patterns and "tasks" in config.model_fields_set:
        patterns = [choice.id for choice in config.tasks]
    found: dict[str, TaskEntry] = {}
    status = 0
    # One bad name does not hide what is wrong, or right, with the others.
    for pattern in [each for given in patterns or ["*"] for each in registry.expand(given)]:
        try:
            found.update({entry.id: entry for entry in registry.find(pattern)})
        except ConfigError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
    for entry in found.values():
        for warning in entry.missing_files():
            print(f"warning: {warning}", file=sys.stderr)
    if found:
        rows = [
            (each.id, each.backend.name, "yes" if each.can_cheat else "no")
            for each in found.values()
        ]
        print_table(["task", "back end", "cheat"], rows, left=3)
        print(f"{len(found)} task{'s' * (len(found) != 1)}")
    return status
