"""The result of `pool.evaluate`."""

from collections import defaultdict
from dataclasses import dataclass, field

from rollout.core.ranking import Outcome, pass_at
from rollout.core.types import Group


@dataclass
class Evaluation:
    """Held-out groups, and how often they were solved. Each problem has the same weight.

    An episode that a fault took is left out, and one that broke its environment is unsolved. A
    figure is None if no episode is left for it.

        result = pool.evaluate(["miniwob.click-test"], seeds=range(1000, 1050), size=4)
        print(result.success, result.pass_at(4), result.by_task)
    """

    groups: list[Group] = field(repr=False)

    @property
    def success(self) -> float | None:
        return self.pass_at(1)

    @property
    def by_task(self) -> dict[str, float | None]:
        """The success of each task."""
        problems: defaultdict[str, list[list[Outcome]]] = defaultdict(list)
        for group in self.groups:
            problems[group.task_id].append(_outcomes(group))
        return {task: pass_at(1, each) for task, each in problems.items()}

    def pass_at(self, k: int) -> float | None:
        """Returns the chance that at least one of `k` tries solves a problem."""
        return pass_at(k, map(_outcomes, self.groups))


def _outcomes(group: Group) -> list[Outcome]:
    return [each.outcome() for each in group.episodes]
