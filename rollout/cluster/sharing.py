"""A job's part of a cluster. What others have reserved is theirs, and our jobs split the rest."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rollout.cluster.placement import Node

#: Ray's figures and the other jobs' lag by a few reviews, which must not cost a warm actor.
_REVIEWS_KEPT = 8


@dataclass(frozen=True)
class Claim:
    """What a job tells the others, by resource."""

    wanted: Mapping[str, float]
    held: Mapping[str, float]


class Sharing:
    def __init__(self) -> None:
        self._quotas = {name: deque[float](maxlen=_REVIEWS_KEPT) for name in ("cpus", "kvm")}

    def own_part(
        self,
        nodes: Sequence[Node],
        reserved: Mapping[str, Mapping[str, float]],
        own: Claim,
        others: Sequence[Claim],
    ) -> list[Node]:
        """The nodes, with only what this job may use. `reserved` is by resource and node."""
        cpus, kvm = (self._room(x, nodes, reserved[x], own, others) for x in ("cpus", "kvm"))
        return [
            replace(
                node,
                cpus=cpus[node.id],
                kvm=round(kvm[node.id]),
                memory=node.memory * min(1.0, max(1.0, cpus[node.id]) / (node.cpus or 1.0)),
            )
            for node in nodes
        ]

    def _room(
        self,
        name: str,
        nodes: Sequence[Node],
        reserved: Mapping[str, float],
        own: Claim,
        others: Sequence[Claim],
    ) -> dict[str, float]:
        total = {node.id: getattr(node, name) for node in nodes}
        free = {node.id: node.free.get(name, total[node.id]) for node in nodes}
        pool = sum(free.values()) + sum(each.held[name] for each in (own, *others))
        rivals = [each.wanted[name] for each in others if each.wanted[name]]
        self._quotas[name].append(fair_share(min(pool, sum(total.values())), rivals))
        left = max(self._quotas[name]) if rivals else math.inf
        if name == "kvm" and rivals:
            left = max(1, math.floor(left))
        room = dict.fromkeys(total, 0.0)
        # What it has comes first, so that its actors stay where they are.
        for source in (reserved, free):
            for node in sorted(total):
                more = min(source.get(node, 0.0), total[node] - room[node], left)
                room[node], left = room[node] + more, left - more
        return room


def fair_share(pool: float, rivals: Sequence[float]) -> float:
    """An even part, and an even part of what those that want less leave."""
    takers = len(rivals) + 1
    for wanted in sorted(rivals):
        pool -= min(wanted, pool / takers)
        takers -= 1
    return pool
