"""WebArena-Infinity, as the suite `webarena-infinity`."""

from rollout.tasks.webarena_infinity.suite import WebArenaInfinity

__all__ = ["WebArenaInfinity"]
