"""`rollout run`."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rollout.cli.display import Meter, figure, print_table, printable
from rollout.core.errors import ConfigError, RunAborted
from rollout.planning.plan import load_plan
from rollout.results.tally import Tally, Totals

if TYPE_CHECKING:
    from rollout.results.open_run import OpenRun

INTERRUPTED = 130
_LONGEST_LABEL, _MOST_ROWS = 100, 200


def run_command(settings: Sequence[str]) -> int:
    plan = load_plan(settings)
    from rollout.results.open_run import OpenRun

    others = [task for task in plan.task_ids if not task.startswith("miniwob.")]
    if others and "policy" not in plan.config.model_fields_set:
        print(f"The default policy knows only MiniWoB++ goals. For {others[0]}, set `policy`.")
    with contextlib.closing(OpenRun(plan, eager=False)) as open_run:
        before = {task: totals.episodes for task, totals in open_run.tally.by_task.items()}
        status, seconds = play([open_run])
        print_by_task(open_run.tally, before, seconds)
        print_causes(open_run.tally)
        if open_run.writer:
            report = ", with report.html" * open_run.writer.has_report
            print(f"Stored in {open_run.writer.location.label}{report}")
    return status


def play(open_runs: Sequence["OpenRun"], output: str | None = None) -> tuple[int, float]:
    """Run to the end with progress. Gives the exit status, and the seconds spent on episodes.

    `output` is what resumes it, if that is not the one run's own folder.
    """
    from rollout.api.stream import stream

    requested = sum(open_run.requested for open_run in open_runs)
    resumed = sum(open_run.resumed for open_run in open_runs)
    print(f"{requested} episodes" + (f", {resumed} already stored" if resumed else ""), flush=True)
    meter = Meter(requested, resumed, "episodes")

    def show(actors: int) -> None:
        totals = [open_run.tally.overall for open_run in open_runs]
        solved, failed = sum(x.successes for x in totals), sum(x.failed for x in totals)
        note = f"{solved} solved, {failed} failed, {actors} actors"
        meter.update(sum(each.episodes for each in totals), note, working=actors > 0)

    try:
        with meter, contextlib.closing(stream(open_runs, show)) as episodes:
            for _ in episodes:
                pass
    except (KeyboardInterrupt, RunAborted) as error:
        aborted = isinstance(error, RunAborted)
        print(f"Stopped: {printable(error)}" if aborted else "Interrupted.")
        for open_run in open_runs:
            with contextlib.suppress(ConfigError, OSError):
                open_run.recount()
        if writer := open_runs[0].writer:
            print(
                f"The same command with output={output or writer.location.label} resumes the run."
            )
        return 1 if aborted else INTERRUPTED, meter.seconds
    return int(any(open_run.tally.overall.failed for open_run in open_runs)), meter.seconds


def success_cell(totals: Totals) -> str:
    rate = figure(totals.success, ".0%")
    if totals.success in (None, totals.success_of_all):
        return rate
    return f"{rate} ({totals.success_of_all:.1%} of all)"


def print_by_task(tally: Tally, before: dict[str, int], seconds: float) -> None:
    has_tokens = bool(tally.overall.prompt_tokens or tally.overall.completion_tokens)

    def row(label: str, totals: Totals, earlier: int) -> list[str]:
        return [
            label if len(label) <= _LONGEST_LABEL else f"{label[:_LONGEST_LABEL]}...",
            str(totals.episodes),
            success_cell(totals),
            figure(totals.mean(totals.reward), ".3f"),
            figure(totals.mean(totals.steps), ".1f"),
            str(totals.failed),
            figure((totals.episodes - earlier) / seconds if seconds else None, ".2f"),
            *[f"{totals.prompt_tokens:,}", f"{totals.completion_tokens:,}"] * has_tokens,
        ]

    tasks = sorted(tally.by_task.items())
    if len(tasks) > _MOST_ROWS:
        print(f"{len(tasks):,} tasks. The run's folder and its report have each one's figures.")
        tasks = []
    rows = [row(task, each, before.get(task, 0)) for task, each in tasks]
    rows.append(row("all", tally.overall, sum(before.values())))
    headings = ["task", "episodes", "success", "reward", "steps", "failed", "episodes/s"]
    print_table(headings + ["tokens in", "tokens out"] * has_tokens, rows)


def print_causes(tally: Tally) -> None:
    if errors := tally.overall.action_errors:
        print(f"{errors} of {tally.overall.steps} steps had an action_error.")
    if missed := tally.overall.unrecorded:
        print(f"{missed} requests were not in the recording. `rollout profile` lists them.")
    if tally.overall.retries:
        print(f"{tally.overall.retries} broken attempts were retried.")
    for reason, count in tally.cold_starts.most_common(3):
        print(f"{count} episodes got a new context, which is slower, since {printable(reason)}.")
    for cause, count in tally.causes.most_common(5):
        print(f"{count} failed with {printable(cause):.500}")
    if tally.overall.failed:
        print("Failed episodes have no reward. The tracebacks are in run.log, in the run's folder.")
    if paid := tally.overall.broke_and_paid:
        print(f"{paid} broke their environment, and were paid limits.broken_reward.")
    if broke := tally.overall.broke:
        print(f"{broke} broke their environment, and count as unsolved.")
    if unexplained := tally.overall.unexplained:
        print(f"{unexplained} broke for a cause that could not be told, and got no new attempt.")
    if tally.overall.failed:
        caution = " That is a second try, so mend the task first." * bool(broke or unexplained)
        print(f"Add retry_failed=true to play the failed episodes again.{caution}")
