from dataclasses import replace

import gymnasium as gym
import pytest

import rollout
from rollout.actions.sets import ActionSet
from rollout.backends import action
from rollout.backends.registry import BackendType, find_backend
from rollout.config.schema import EnvConfig
from tests.support.simulated import Clicks, Simulated, Waiting


class Taps(Clicks):
    @action("coord", "tap(1, 2)")
    def tap(self, x: float, y: float) -> None:
        """Tap."""


class Phone(Simulated):
    actions_class = Taps


def test_a_back_end_is_a_phone_only_if_it_taps():
    kinds = [*map(find_backend, ("simulated", "browser", "android")), BackendType("own", Phone)]
    assert [each.platform(EnvConfig()).is_phone for each in kinds] == [False, False, True, True]


class Narrowing(Simulated):
    def resolve_settings(self, task_id, task, kinds):
        subsets = ["bid"] if task.seed else ["chat"]
        return replace(
            super().resolve_settings(task_id, task, kinds), action_set=ActionSet(Clicks, subsets)
        )


def test_each_episode_takes_its_actions_from_its_own_settings():
    rollout.register_backend("narrowing", Narrowing)
    rollout.register_task("test.narrowed", Waiting, backend="narrowing")
    with gym.make("rollout/test.narrowed", observation=["axtree"]) as env:
        for seed, may_click in enumerate([False, True]):
            env.reset(seed=seed)
            assert ("click" in env.unwrapped.action_set.types) == may_click
            assert (env.step("click('1')")[0]["last_action_error"] == "") == may_click


@pytest.mark.parametrize("backend", ["simulated", "android"])
def test_the_browsers_flat_keys_are_refused_on_other_back_ends(backend):
    with pytest.raises(rollout.ConfigError, match="browser's clock"):
        rollout.register_task("test.flat", Waiting, backend=backend, kwargs={"clock": "virtual"})
    rollout.register_task("test.flat", Waiting, backend=backend)
    with pytest.raises(rollout.ConfigError, match="browser's clock, headless"):
        gym.make("rollout/test.flat", clock="virtual", headless=False, max_steps=3)
