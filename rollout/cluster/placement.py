"""How many actors of each kind go on each node. Pure arithmetic, no Ray."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

#: Set aside for each further episode in an actor: three times what the shop's pages take.
_SLOT_MEMORY = 100 * 2**20
MOST_AUTO_SLOTS = 64


@dataclass(frozen=True)
class Node:
    id: str
    cpus: float
    memory: float
    kvm: int = 0
    #: Its `cpus` and `kvm` that nobody has reserved.
    free: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Demand:
    """`count` actors, or as many as fit if it is None; never more than there is `work` for."""

    count: int | None
    work: int
    cpus: float
    memory: float
    needs_kvm: bool = False
    only_node: str | None = None
    #: The nodes that lack something for this kind.
    unfit: frozenset[str] = frozenset()

    @property
    def wanted(self) -> int:
        return min(self.work, self.count or self.work)


@dataclass(frozen=True)
class Share:
    actors: int
    cpus_each: float


def allocate(
    nodes: Sequence[Node], demands: dict[str, Demand], can_grow: bool
) -> dict[str, dict[str, Share]]:
    """For each kind, its share of each node. Emulators choose first, as few nodes can host them."""
    free = {node.id: node for node in nodes}
    without_cpus = {node.id for node in nodes if not node.cpus}
    shares: dict[str, dict[str, Share]] = {}
    for kind in sorted(
        demands, key=lambda kind: not (demands[kind].needs_kvm or demands[kind].only_node)
    ):
        demand = demands[kind]
        hosts = [node for node in free.values() if node.id not in demand.unfit]
        if demand.unfit:  # a head that offers no CPU is no stand-in for the nodes that are left out
            hosts = [node for node in hosts if node.id not in without_cpus]
        counts = _spread(demand.wanted, _room(hosts, demand, can_grow))
        shares[kind] = {}
        for node_id, count in counts.items():
            node = free[node_id]
            # Rounded down, so that the shares of a node never add up to more than it has.
            cpus = math.floor(1000 * min(demand.cpus, node.cpus / count)) / 1000
            shares[kind][node_id] = Share(count, cpus)
            cpus_left, memory_left = node.cpus - count * cpus, node.memory - count * demand.memory
            free[node_id] = Node(node_id, max(0.0, cpus_left), max(0.0, memory_left), node.kvm)
    return shares


def slots_by_memory(node: Node, actors: float, actor_memory: float) -> int:
    """How many episodes each of a node's `actors` has room for."""
    further = (node.memory / actors - actor_memory) / _SLOT_MEMORY
    return max(1, min(MOST_AUTO_SLOTS, 1 + int(further)))


def _room(nodes: list[Node], demand: Demand, can_grow: bool) -> dict[str, int]:
    if demand.needs_kvm:
        return {node.id: node.kvm for node in nodes}
    if demand.only_node:
        return {node.id: demand.wanted for node in nodes if node.id == demand.only_node}
    room = {
        node.id: int(min(node.cpus / demand.cpus, node.memory / demand.memory) + 1e-6)
        for node in nodes
    }
    at_least = demand.wanted if demand.count else min(1, demand.wanted)
    if can_grow or sum(room.values()) >= at_least or not nodes:
        return room
    # A stated count, or the one actor without which nothing would run, squeezes in.
    total = sum(node.cpus for node in nodes)
    if total < 0.01:
        return dict.fromkeys(room, at_least)
    return {node.id: math.ceil(at_least * node.cpus / total) for node in nodes}


def _spread(wanted: int, room: dict[str, int]) -> dict[str, int]:
    """Share out `wanted` actors in proportion to each node's room."""
    total = sum(room.values())
    if total <= wanted:
        return {node: size for node, size in room.items() if size}
    counts = {node: wanted * size // total for node, size in room.items()}
    by_remainder = sorted(room, key=lambda node: (-(wanted * room[node] % total), node))
    for node in by_remainder[: wanted - sum(counts.values())]:
        counts[node] += 1
    return {node: count for node, count in counts.items() if count}
