"""WebArena-Verified, as the suite `webarena-verified`."""

from rollout.tasks.webarena_verified.suite import WebArenaVerified

__all__ = ["WebArenaVerified"]
