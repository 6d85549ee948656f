"""`rollout tasks`."""

import contextlib
import itertools
import sys
from collections.abc import Sequence

from rollout.cli.display import print_table
from rollout.config import imports
from rollout.config.choices import TaskChoice
from rollout.config.load import merge
from rollout.config.schema import RunConfig
from rollout.core.errors import ConfigError
from rollout.planning.plan import load_plan, make_plan
from rollout.suites.lookup import expand, find_tasks
from rollout.tasks.entry import TaskEntry

_MOST_LISTED = 2000


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The settings, and the patterns of tasks."""
    settings = [each for each in arguments if "=" in each or each.endswith((".yaml", ".yml"))]
    return settings, [each for each in arguments if each not in settings]


def tasks_command(arguments: Sequence[str]) -> int:
    settings, patterns = _split(arguments)
    merged = merge(settings)
    config = merged.resolve(RunConfig)
    for name in config.imports:
        imports.import_tree(name)
    found: dict[str, TaskEntry] = {}
    left_out: dict[str, str] = {}
    status = 0
    if not patterns and "tasks" in config.model_fields_set:
        patterns = [each.id for each in config.tasks if isinstance(each, TaskChoice)]
        if sets := [each for each in config.tasks if not isinstance(each, TaskChoice)]:
            plan = make_plan(config.model_copy(update={"tasks": sets}), merged.place, False)
            found = {task_id: plan.task(task_id).entry for task_id in plan.task_ids}
            left_out = plan.left_out
    # One bad name does not hide what is wrong, or right, with the others.
    for pattern in itertools.chain(*map(expand, patterns if patterns or found else ["*"])):
        try:
            found.update({entry.id: entry for entry in find_tasks(pattern)})
        except ConfigError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 2
    for entry in dict.fromkeys(found.values()):
        for warning in filter(None, [*entry.missing_files(), entry.never_pays(config)]):
            print(f"warning: {warning}", file=sys.stderr)
    if found:
        rows = [
            (task_id, each.backend.name, "yes" if each.can_cheat else "no")
            for task_id, each in itertools.islice(found.items(), _MOST_LISTED)
        ]
        print_table(["task", "back end", "cheat"], rows, left=3)
        shown = f", of which the first {len(rows)} are shown" * (len(rows) < len(found))
        print(f"{len(found)} task{'s' * (len(found) != 1)}{shown}")
    if left_out:
        print()
        print_table(["left out", "why"], [*left_out.items()][:_MOST_LISTED], left=2)
    return status


def check_command(arguments: Sequence[str], probes: Sequence[str]) -> int:
    """Exits with 1 if a task has a finding."""
    from rollout.cli.run import INTERRUPTED, play
    from rollout.offline.check import TaskCheck

    settings, patterns = _split(arguments)
    chosen = {"tasks": patterns} if patterns else None
    plan = load_plan([*settings, chosen, "output=null"], with_policy=False)
    with contextlib.closing(TaskCheck(plan, probes)) as check:
        status, _ = play(check.open_runs)
        findings = check.findings()
        if findings:
            print_table(["task", "finding", "evidence"], findings, left=3)
        faulty = len({task for task, _, _ in findings})
        print(f"{faulty} of {len(check.played)} tasks have findings.")
        if check.without_oracle:
            print(
                f"{check.without_oracle} have no cheat(), so they may be unsolvable all the same."
            )
    return status if status == INTERRUPTED else int(bool(status or findings))
