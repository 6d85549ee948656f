"""Where a run's time went, as `rollout profile` has it."""

from rollout.core.errors import ConfigError
from rollout.results.profile import PHASES, Cost, by_time, profile_of
from rollout.store.reader import Row, RunReader

#: The page has to open quickly, however long the run is.
_MOST_EPISODES = 2000
_MOST_WAITS = 5


def shown_profile(reader: RunReader) -> Row | None:
    """Returns None if no step has timings."""
    try:
        profile = profile_of(reader, _MOST_EPISODES)
    except ConfigError:
        return None

    def row(name: str, cost: Cost) -> Row:
        return {"name": name, "share": cost.seconds / (profile.seconds or 1), **vars(cost)}

    return {
        "episodes": profile.phases["reset"].count,
        "phases": [row(name, cost) for name in PHASES if (cost := profile.phases[name]).count],
        "waits": [row(*each) for each in by_time(profile.waits)[:_MOST_WAITS]],
        "advice": list(profile.advice()),
    }
