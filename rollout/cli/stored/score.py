"""`rollout score`."""

from collections.abc import Sequence

from rollout.cli.run import print_by_task
from rollout.offline.score import score_run, scoring_config
from rollout.report import write_report
from rollout.results.tally import Tally
from rollout.store.damage import check_whole
from rollout.store.files.location import Location
from rollout.store.reader import RunReader


def score_command(run: str, settings: Sequence[str]) -> int:
    check_whole(source := RunReader(Location(run)))
    output = score_run(source, scoring_config(source, settings))
    scored, tally = RunReader(Location(output)), Tally()
    for row in scored.episodes(Tally.COLUMNS):
        tally.add(row)
    write_report(scored)
    print_by_task(tally, {}, 0)
    print(f"Stored in {scored.location.label}, with report.html")
    return 0
