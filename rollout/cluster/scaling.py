"""Compares the actors that there are with those that the cluster has room for."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rollout.cluster import connection
from rollout.cluster.handle import ActorHandle
from rollout.cluster.placement import BROWSER_MEMORY, EMULATOR_MEMORY, Demand, Share, allocate
from rollout.episodes.plan import Plan
from rollout.errors import ConfigError
from rollout.tasks.registry import BackendName

_START_S = 150.0
_ATTACHED_CPUS = 0.1
_MIN_SCOUTS = 4


@dataclass
class Vacancy:
    backend: BackendName
    node: str | None
    options: dict[str, Any]


def check_android_room(plan: Plan) -> float:
    """How many Android actors the cluster can ever hold. Raises if none."""
    if not plan.needs_kvm:
        return len(plan.config.android.devices)
    if connection.can_grow(plan.config.ray, "kvm"):
        return math.inf
    if slots := sum(node.kvm for node in connection.nodes()):
        return slots
    raise ConfigError(
        "Android tasks need a node with the `kvm` resource, and this cluster has none and "
        "cannot add one. Run `rollout doctor` on a node that should have it, and start it "
        "with the flags that `rollout resources` prints; or list running devices in "
        "android.devices."
    )


class Scaler:
    def __init__(self, plans: Mapping[BackendName, Plan], reserve_cpus: bool) -> None:
        self._configs = {backend: plan.config for backend, plan in plans.items()}
        self._reserve_cpus = reserve_cpus
        self._can_grow = {
            backend: connection.can_grow(plan.config.ray, "CPU" if backend == "browser" else "kvm")
            and (backend == "browser" or plan.needs_kvm)
            for backend, plan in plans.items()
        }
        self.unfit_nodes: defaultdict[BackendName, set[str]] = defaultdict(set)
        if android := plans.get("android"):
            check_android_room(android)

    def launch_s(self, backend: BackendName) -> float:
        return _START_S + (self._configs[backend].android.launch_s if backend == "android" else 0)

    def review(
        self,
        workers: Collection[ActorHandle],
        resting: set[ActorHandle],
        work: Mapping[BackendName, int],
    ) -> tuple[list[Vacancy], list[ActorHandle]]:
        """The actors to start, and those to end."""
        nodes = connection.nodes()
        demands = {
            backend: replace(
                self._demand(backend, amount), unfit=frozenset(self.unfit_nodes[backend])
            )
            for backend, amount in work.items()
        }
        shares = allocate(nodes, dict(demands.items()), any(self._can_grow.values()))
        vacancies: list[Vacancy] = []
        surplus: list[ActorHandle] = []
        for backend, demand in demands.items():
            placed = defaultdict(list)
            for worker in workers:
                if worker.backend == backend:
                    placed[worker.node].append(worker)
            scouts = placed.pop(None, [])
            # The busy actors of a lost node report it themselves; the idle ones never would.
            for lost in placed.keys() - {node.id for node in nodes}:
                surplus += [each for each in placed.pop(lost) if each in resting]
            count = sum(map(len, placed.values()))
            for node, share in shares[backend].items():
                missing = min(share.actors - len(placed[node]), demand.wanted - count)
                vacancies += [self._pinned(backend, demand, node, share)] * missing
                count += max(0, missing)
            surplus += self._surplus(placed, shares[backend], demand, resting)
            # Actors left pending are how an autoscaler learns of demand. They end with the driver.
            unmet = demand.wanted - count if self._can_grow[backend] else 0
            wanted_scouts = max(0, min(unmet, max(_MIN_SCOUTS, count)))
            surplus += scouts[wanted_scouts:]
            scout = self._scout(backend, demand, [node.id for node in nodes])
            vacancies += [scout] * (wanted_scouts - len(scouts))
        return vacancies, surplus

    def _surplus(
        self,
        placed: Mapping[str | None, list[ActorHandle]],
        shares: Mapping[str, Share],
        demand: Demand,
        resting: set[ActorHandle],
    ) -> list[ActorHandle]:
        """Warm actors stay while there is work, unless they take an emulator's room."""
        spare = [
            each
            for on_node in placed.values()
            for each in on_node
            if each in resting or not each.ready
        ]
        if not demand.work:
            return spare
        crowding = []
        if len(self._configs) > 1 and sum(each.actors for each in shares.values()) < demand.wanted:
            for node, on_node in placed.items():
                excess = len(on_node) - (shares[node].actors if node and node in shares else 0)
                crowding += on_node[: max(0, excess)]
        for worker in crowding:
            worker.leaving = True
        return [each for each in crowding if each in spare]

    def _demand(self, backend: BackendName, work: int) -> Demand:
        config = getattr(self._configs[backend], backend)
        count = None if config.actors == "auto" else config.actors
        if backend == "browser":
            return Demand(count, work, config.cpus_per_actor, BROWSER_MEMORY)
        if not config.devices:
            return Demand(count, work, config.cpus_per_actor, EMULATOR_MEMORY, needs_kvm=True)
        # On the driver's node, from which their addresses were written and where one lock holds.
        count = min(count or len(config.devices), len(config.devices))
        return Demand(count, work, _ATTACHED_CPUS, BROWSER_MEMORY, only_node=connection.own_node())

    def _pinned(self, backend: BackendName, demand: Demand, node: str, share: Share) -> Vacancy:
        # Naming the node also keeps the actor out of a Tune trial's placement group.
        strategy = NodeAffinitySchedulingStrategy(node, soft=False)
        options = {**self._resources(demand, share.cpus_each), "scheduling_strategy": strategy}
        return Vacancy(backend, node, options)

    def _scout(self, backend: BackendName, demand: Demand, known_nodes: list[str]) -> Vacancy:
        elsewhere = {"ray.io/node-id": f"!in({','.join(known_nodes)})"}
        options = {"label_selector": elsewhere, "scheduling_strategy": "DEFAULT"}
        return Vacancy(backend, None, {**self._resources(demand, demand.cpus), **options})

    def _resources(self, demand: Demand, cpus: float) -> dict[str, Any]:
        return {
            # Ray takes fractions only below 1.
            "num_cpus": (int(cpus) or cpus) if self._reserve_cpus else 0,
            "resources": {"kvm": 1} if demand.needs_kvm else {},
        }
