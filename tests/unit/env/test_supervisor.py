import gymnasium as gym
import pytest

import rollout
from tests.support.simulated import Waiting

TORN_DOWN = []


class Tidy(Waiting):
    def teardown(self):
        TORN_DOWN.append(self.seed)


def broken_reward(state, last_action_response):
    raise KeyError("no such field")


rollout.register_task("test.tidy", Tidy, backend="simulated")
BROKEN_REWARD = {"reward_components": [{"type": "function", "options": {"target": broken_reward}}]}


@pytest.mark.parametrize(
    ("arguments", "fault", "kind"),
    [
        ({"task_kwargs": {"breaks": 1}}, None, "task"),
        ({"reward_function": BROKEN_REWARD}, None, "reward"),
        ({"task_kwargs": {"breaks": 1}}, "it is gone", "device"),
        ({"reward_function": BROKEN_REWARD}, "it is gone", "device"),
    ],
)
def test_after_an_exception_the_back_end_is_kept_if_it_is_sound(arguments, fault, kind):
    with gym.make("rollout/test.tidy", **arguments).unwrapped as env:
        env.reset(seed=0)
        env.device.broken, env.device.is_first = fault, True
        TORN_DOWN.clear()
        with pytest.raises(rollout.EpisodeFailure, match=f"^{kind}: "):
            env.step("click('1')")
        assert TORN_DOWN == [0]
        env.reset(seed=1)
        assert hasattr(env.device, "is_first") == (fault is None)
