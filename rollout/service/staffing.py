"""Compares the actors that there are with those that the cluster has room for."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rollout.placement import GIB, Demand, Share, allocate
from rollout.plan import Plan
from rollout.registry import BackendName
from rollout.service import cluster
from rollout.service.worker import Worker

_BROWSER_MEMORY = 0.4 * GIB
_MIN_SCOUTS = 4


@dataclass
class Vacancy:
    backend: BackendName
    node: str | None
    options: dict[str, Any]


class Staffing:
    def __init__(self, plans: Mapping[BackendName, Plan], reserve_cpus: bool) -> None:
        self._configs = {backend: plan.config for backend, plan in plans.items()}
        self._reserve_cpus = reserve_cpus
        self._can_grow = {
            backend: cluster.can_grow(config.ray, "CPU")
            for backend, config in self._configs.items()
        }

    def launch_s(self, backend: BackendName) -> float:
        return 150.0

    def review(
        self, workers: Collection[Worker], resting: set[Worker], work: Mapping[BackendName, int]
    ) -> tuple[list[Vacancy], list[Worker]]:
        """The actors to start, and those to end."""
        nodes = cluster.nodes()
        demands = {backend: self._demand(backend, amount) for backend, amount in work.items()}
        shares = allocate(nodes, dict(demands.items()), any(self._can_grow.values()))
        vacancies: list[Vacancy] = []
        surplus: list[Worker] = []
        for backend, demand in demands.items():
            placed = defaultdict(list)
            for worker in workers:
                if worker.backend == backend:
                    placed[worker.node].append(worker)
            scouts = placed.pop(None, [])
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
        placed: Mapping[str | None, list[Worker]],
        shares: Mapping[str, Share],
        demand: Demand,
        resting: set[Worker],
    ) -> list[Worker]:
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
        browser = self._configs[backend].browser
        count = None if browser.actors == "auto" else browser.actors
        return Demand(count, work, browser.cpus_per_actor, _BROWSER_MEMORY)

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
