"""`rollout profile`."""

from rollout.cli.display import print_table, printable
from rollout.results.profile import PHASES, Cost, by_time, profile_of
from rollout.store.files.location import Location
from rollout.store.reader import RunReader

_MOST_WAITS, _MOST_MISSES, _MOST_CHARACTERS = 10, 30, 120


def profile_command(run: str) -> None:
    profile = profile_of(RunReader(Location(run)))

    def row(name: str, cost: Cost) -> list[str]:
        share, mean_ms = cost.seconds / profile.seconds, 1000 * cost.seconds / cost.count
        return [name, f"{cost.count}", f"{cost.seconds:.1f}", f"{share:.0%}", f"{mean_ms:.0f}"]

    figures = ["times", "seconds", "share", "mean ms"]
    phases = [row(name, cost) for name in PHASES if (cost := profile.phases[name]).count]
    print_table(["phase", *figures], phases)
    if waits := by_time(profile.waits)[:_MOST_WAITS]:
        print()
        print_table(["settling waited longest for", *figures], [row(*each) for each in waits])
    if misses := profile.misses.most_common(_MOST_MISSES):
        print()
        rows = [[address[:_MOST_CHARACTERS], f"{count}"] for address, count in misses]
        print_table(["not in the recording", "times"], rows)
        if more := len(profile.misses) - len(misses):
            print(f"The steps' `unrecorded` has {more} more addresses.")
    print()
    for line in [*profile.advice()] or ["No setting would save much."]:
        print(printable(line))
