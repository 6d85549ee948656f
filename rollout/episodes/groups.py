"""Groups of episodes on one problem, and how each member compares with the rest."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rollout.types import Episode

#: Rewards that differ by less are equal but for rounding.
_NO_SPREAD = 1e-9


@dataclass
class Group:
    task_id: str
    task_kwargs: dict[str, Any]
    seed: int
    policy_version: int
    episodes: list[Episode] = field(repr=False)

    @property
    def advantages(self) -> list[float | None]:
        """One for each episode: None if it failed."""
        return advantages([each.total_reward for each in self.episodes])


def advantages(rewards: Sequence[float | None]) -> list[float | None]:
    """Each reward's distance from the mean, in standard deviations. None counts for nothing."""
    scored = [each for each in rewards if each is not None]
    spread = statistics.pstdev(scored) if scored else 0.0
    if spread < _NO_SPREAD:
        return [None if each is None else 0.0 for each in rewards]
    mean = statistics.fmean(scored)
    return [None if each is None else (each - mean) / spread for each in rewards]
