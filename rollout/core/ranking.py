"""How the episodes of a group rank against each other. Pools, exports and adapters share this."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

#: Rewards that differ by less are equal but for rounding.
NO_SPREAD = 1e-9


class Outcome(NamedTuple):
    """What decides an episode's rank."""

    #: Its total reward, or None if it has none.
    reward: float | None
    success: bool = False
    #: Whether its own actions broke its environment.
    broke: bool = False

    @property
    def is_judged(self) -> bool:
        """It counts towards success, since no fault has taken it."""
        return self.reward is not None or self.broke

    @property
    def is_solved(self) -> bool:
        return self.success and not self.broke


def ranked_rewards(group: Sequence[Outcome]) -> list[float | None]:
    """The rewards to train on, with None for an episode that cannot be ranked.

    An episode that broke its environment gets no more than the worst of the others, and less than
    any that succeeded. It keeps its own reward if that is already low enough.
    """
    intact = [(x.reward, x.success) for x in group if x.reward is not None and not x.broke]
    if not intact:
        return [each.reward for each in group]
    worst = min(reward for reward, _ in intact)
    is_solved = any(success and reward < worst + NO_SPREAD for reward, success in intact)
    ceiling = worst - max(1.0, abs(worst)) if is_solved else worst

    def lowered(reward: float | None) -> float:
        return reward if reward is not None and reward < worst - NO_SPREAD else ceiling

    return [lowered(each.reward) if each.broke else each.reward for each in group]


def advantages(group: Sequence[Outcome]) -> list[float | None]:
    """Each ranked reward's distance from their mean, in standard deviations."""
    rewards = ranked_rewards(group)
    scored = [each for each in rewards if each is not None]
    if not scored:
        return rewards
    mean, spread = statistics.fmean(scored), statistics.pstdev(scored)
    if spread < NO_SPREAD:
        return [None if each is None else 0.0 for each in rewards]
    return [None if each is None else (each - mean) / spread for each in rewards]


def pass_at(k: int, problems: Iterable[Sequence[Outcome]]) -> float | None:
    """Returns the chance that one of `k` tries solves a problem, by the unbiased estimate.

    It is the mean over the problems that have `k` judged episodes or more, or None if none has.
    """
    chances = []
    for outcomes in problems:
        if (tries := sum(each.is_judged for each in outcomes)) >= k:
            unsolved = tries - sum(each.is_solved for each in outcomes)
            chances.append(1 - math.comb(unsolved, k) / math.comb(tries, k))
    return statistics.fmean(chances) if chances else None


class WorstSoFar:
    """The worst episode seen so far, which stands in for the group where a trainer shows none."""

    def __init__(self, *assumed: Outcome) -> None:
        self._worst = list(assumed)

    def note(self, outcome: Outcome) -> None:
        if outcome.reward is not None and not outcome.broke:
            self._worst = [min([*self._worst, outcome], key=_order)]

    def ranked_reward(self, outcome: Outcome) -> float | None:
        return ranked_rewards([*self._worst, outcome])[-1]


class WorstByTask(dict[str, WorstSoFar]):
    """Each task's worst episode in this process. One elsewhere may be unsolved and paid 0."""

    def __missing__(self, task: str) -> WorstSoFar:
        return self.setdefault(task, WorstSoFar(Outcome(0.0)))


def _order(outcome: Outcome) -> tuple[float | None, bool]:
    # Of two equal rewards, the success is the one that a broken episode has to stay below.
    return outcome.reward, not outcome.success
