"""The sampler's environments: a fleet of actors that is stepped one by one, as each is ready."""

import contextlib
import itertools
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rollout.cluster import connection
from rollout.cluster.fleet import Fleet
from rollout.cluster.handle import ActorHandle, Shipment
from rollout.cluster.scheduler import Job, Scheduler
from rollout.episodes.numeric import NumericStep
from rollout.episodes.plan import Plan
from rollout.errors import ConfigError, RunAborted
from rollout.numeric import make_codec
from rollout.rllib.envs import draw_spec
from rollout.types import Episode, Failure

# Short stays with a task, so that every batch has a mix of them.
_STINT = 4


@dataclass(eq=False)
class Slot:
    """One episode under way."""

    index: int
    worker: ActorHandle
    job: Job
    #: The sampler's record of it, from its first observation on.
    episode: Any = None
    #: The action in flight, with what the module gave beside it.
    decision: Any = None
    abandoned: bool = False


class ActorEnvs(gym.vector.VectorEnv[Any, Any, Any]):
    """RLlib reads its spaces from a VectorEnv. This one has no lockstep `reset` or `step`."""

    def __init__(self, plan: Plan, count: int, seed: int | None) -> None:
        self.plan, self.num_envs, self.codec = plan, count, make_codec(plan.config.numeric)
        self.single_observation_space = self.codec.observation_space
        self.single_action_space = self.codec.action_space
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, count)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, count)
        self.slots: dict[int, Slot] = {}
        self._scheduler = Scheduler(stint=_STINT)
        generators = np.random.default_rng(seed).spawn(len(plan.choices))
        for index, (choice, random) in enumerate(zip(plan.choices, generators, strict=True)):
            specs = itertools.starmap(draw_spec, itertools.repeat((plan, choice, random)))
            self._scheduler.add(index, plan.tasks[choice.id].entry.backend, specs, 2**60, None, 0)
        self._fleet: Fleet | None = None
        self._resources = contextlib.ExitStack()

    @property
    def fleet(self) -> Fleet:
        """Started at first use, since RLlib also builds runners that never sample."""
        if self._fleet is None:
            self._resources.enter_context(connection.connected([self.plan]))
            self._shipment = Shipment(self.plan)
            # RLlib and Tune have reserved the CPUs that there are for their own actors.
            self._fleet = Fleet([self._shipment], lambda backend: self.num_envs, reserve_cpus=False)
            self._fleet.on_dismissal = self._scheduler.forget
            self._resources.callback(self._fleet.close)
        return self._fleet

    def start_episodes(self, at_most: float) -> None:
        for backend, idle in self.fleet.idle.items():
            while idle and at_most > 0 and (job := self._scheduler.take(idle[0], backend)):
                index = next(each for each in itertools.count() if each not in self.slots)
                slot = self.slots[index] = Slot(index, idle.popleft(), job)
                deadline_s = self.plan.config.limits.reset_call_s
                slot.worker.call(slot, deadline_s, "reset_numeric", self._shipment, job.spec)
                at_most -= 1

    def act(self, slot: Slot, index: int) -> None:
        slot.worker.call(slot, self.plan.config.limits.step_call_s, "step_numeric", index)

    def abandon_all(self) -> None:
        for slot in self.slots.values():
            slot.abandoned = True

    def collect(self, timeout_s: float) -> list[tuple[Slot, NumericStep | Failure]]:
        """What has come in. A slot whose episode has ended or broken is given up."""
        arrived: list[tuple[Slot, NumericStep | Failure]] = []
        for outcome in self.fleet.poll(timeout_s):
            slot, answer = outcome.errand, outcome.answer
            if answer.fatal:
                raise ConfigError(answer.fatal)
            if answer.failure:
                del self.slots[slot.index]
                self._scheduler.failed(slot.job, slot.worker, answer.failure)
                if self._scheduler.hopeless:
                    raise RunAborted(f"every episode is failing. The last cause: {answer.failure}")
            elif slot.abandoned or answer.value.terminated or answer.value.truncated:
                del self.slots[slot.index]
                self._scheduler.succeeded(slot.job, Episode.of(slot.job.spec))
                self.fleet.release(slot.worker)
            if not slot.abandoned:
                arrived.append((slot, answer.failure or answer.value))
        return arrived

    def close_extras(self, **kwargs: Any) -> None:
        self._resources.close()
