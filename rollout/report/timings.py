"""Where a run's time went, as `rollout profile` has it."""

from rollout.core.errors import ConfigError
from rollout.results.profile import PHASES, Cost, by_time, profile_of
from rollout.store.reader import Row, RunReader

#: The page has to open quickly, however long the run is. A large episode has a file of its own.
_MOST_EPISODES, _MOST_FILES = 2000, 100
_MOST_WAITS, _MOST_MISSES = 5, 10


def shown_profile(reader: RunReader) -> Row | None:
    """Returns None if no step has timings."""
    try:
        profile = profile_of(reader, _MOST_EPISODES, _MOST_FILES)
    except ConfigError:
        return None

    def row(name: str, cost: Cost) -> Row:
        return {"name": name, "share": cost.seconds / (profile.seconds or 1), **vars(cost)}

    return {
        "episodes": profile.phases["reset"].count,
        "phases": [row(name, cost) for name in PHASES if (cost := profile.phases[name]).count],
        "waits": [row(*each) for each in by_time(profile.waits)[:_MOST_WAITS]],
        "misses": profile.misses.most_common(_MOST_MISSES),
        "advice": list(profile.advice()),
    }
