"""Real RLlib. Where the point is the sampler, the environments are simulated."""

import copy
import time

import numpy as np
import pytest
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

import rollout
import tasks.android.sums  # noqa: F401
from rollout.rllib import ElementScorer, Sampler, register_envs
from tests.support.android import stand_in_only
from tests.support.simulated import SETTINGS
from tests.support.tasks import own_processes

pytestmark = [
    pytest.mark.usefixtures("android_sdk", "ray_cluster", "registered"),
    pytest.mark.filterwarnings("ignore"),
]
SMALL = {"train_batch_size_per_learner": 16, "minibatch_size": 16, "num_epochs": 1}


@pytest.fixture(scope="module")
def registered(ray_cluster):
    register_envs()


def simulated(config=PPOConfig, envs=3, limits=None, **task):
    env_config = {**SETTINGS, "tasks": [{"id": "test.simulated", "kwargs": task}], "limits": limits}
    return (
        config()
        .environment("rollout/test.simulated", env_config=env_config)
        .env_runners(env_runner_cls=Sampler, num_env_runners=0, num_envs_per_env_runner=envs)
        .rl_module(rl_module_spec=RLModuleSpec(ElementScorer))
    )


@pytest.fixture
def built():
    made = []
    yield lambda thing: made.append(thing) or thing
    for each in made:
        each.stop()


@pytest.mark.parametrize(("runners", "form"), [(0, "pixels"), (1, "elements")])
def test_a_stock_config_trains_on_chromium(built, runners, form):
    config = PPOConfig().environment(
        "rollout/miniwob.click-test-2", env_config={"numeric": {"form": form}}
    )
    assert (
        config.sample_timeout_s > 3600
        and PPOConfig().environment("CartPole-v1").sample_timeout_s == 60
    )
    algorithm = built(config.env_runners(num_env_runners=runners).training(**SMALL).build_algo())
    assert algorithm.train()["env_runners"]["num_env_steps_sampled"] == 16


def test_the_stock_env_replays_a_broken_step_instead_of_scoring_it():
    creator = tune.registry._global_registry.get("env_creator", "rollout/miniwob.enter-text")
    others = set(own_processes("--rollout-instance"))
    with creator({}) as env:
        env.reset(seed=0)
        assert env.step(1)[4]["action"].startswith("fill(")
        for browser in set(own_processes("--rollout-instance")) - others:
            browser.kill()
        assert env.step(5)[1:4] == (1, True, False)


@pytest.mark.long
def test_training_goes_on_while_resets_crash_and_hang_and_takes_no_masked_action(built):
    ended = []
    config = simulated(length=2, crashes=0.1, hangs=0.01, breaks=0.02, limits={"reset_s": 0.5})
    config.callbacks(on_sample_end=lambda samples, **_: ended.extend(copy.deepcopy(samples)))
    algorithm = built(
        config.training(
            train_batch_size_per_learner=150, minibatch_size=50, num_epochs=4, lr=0.01
        ).build_algo()
    )
    results = [algorithm.train()["env_runners"] for _ in range(5)]
    assert all(each["num_env_steps_sampled"] >= 150 for each in results)
    assert results[-1]["num_episodes_failed_lifetime"] >= 20
    assert results[-1]["success_rate"] > 0.8
    whole = [x for x in ended if x.get_infos(-1)["stop_reason"] == "task_done"]
    assert whole and all(each.t == 2 for each in whole)
    taken = {info["action"] for each in ended for info in each.get_infos()}
    assert taken == {"", "click('1')", "click('2')", "click('3')"}


@pytest.mark.parametrize("paid", [None, -3])
def test_both_runners_end_an_episode_that_broke_its_environment_as_the_worst(built, paid):
    settings = {**SETTINGS, "tasks": ["test.touchy"], "limits": {"broken_reward": paid}}
    settings["reward_function"] = {"reward_components": [{"type": "task", "weight": -2}]}
    # Seeded, since ten breaks in a row before any score rightly stop the sampler.
    config = simulated(envs=1).environment(env_config=settings).debugging(seed=0)
    sampler = built(Sampler(config=config))
    sampled = sampler.sample(num_episodes=30, random_actions=True)
    returns = {(each.get_infos(-1)["stop_reason"], each.get_return()) for each in sampled}
    assert returns == {("task_done", -2), ("broke_environment", paid or -4)}
    creator = tune.registry._global_registry.get("env_creator", "rollout/test.touchy")
    with creator({**settings, "seeds": [0]}) as env:
        ends = [(env.reset(), env.step(action))[1][1:3] for action in (0, 5)]
    assert ends == [(-2, True), (paid or -4, True)]


def test_callbacks_seeding_and_whole_episodes(built):
    events = []
    names = (
        "on_environment_created",
        "on_episode_created",
        "on_episode_start",
        "on_episode_step",
        "on_episode_end",
    )
    config = simulated(envs=1, length=2).debugging(seed=5)
    config.callbacks(**{name: lambda name=name, **_: events.append(name) for name in names})

    def play():
        sampler = built(Sampler(config=config))
        return [
            (each.get_infos(0)["seed"], list(each.get_actions()))
            for each in sampler.sample(num_episodes=3)
        ]

    first = play()
    assert events[:6] == [*names[:4], *names[3:]] and len(events) == 16
    assert first == play() and len({seed for seed, _ in first}) == 3


def remote_weights(algorithm):
    (weights,) = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.module.get_state(), local_env_runner=False
    )
    assert weights
    return weights


@pytest.mark.long
def test_remote_weights_evaluation_and_restoring(built, tmp_path):
    class SlowToSync(Sampler):
        """As on a busy node, where RLlib would skip the weights that follow another message."""

        def set_state(self, state):
            time.sleep(0.5 if self.worker_index else 0)
            super().set_state(state)

    config = simulated(envs=2, step_s=0.14)
    config.env_runners(env_runner_cls=SlowToSync, num_env_runners=1, sample_timeout_s=10)
    config.training(train_batch_size_per_learner=150, minibatch_size=30, num_epochs=8, lr=0.02)
    config.evaluation(
        evaluation_interval=3, evaluation_duration=10, evaluation_config={"explore": False}
    )
    algorithm = built(config.build_algo())
    # A batch takes longer than sample_timeout_s, and still comes whole.
    results = [algorithm.train() for _ in range(3)]
    assert all(each["env_runners"]["num_env_steps_sampled"] >= 150 for each in results)
    assert results[-1]["env_runners"]["success_rate"] > 0.6
    assert results[-1]["evaluation"]["env_runners"]["episode_return_mean"] == 1
    trained = remote_weights(algorithm)
    algorithm.save_to_path(tmp_path)
    algorithm.stop()
    restored = built(type(algorithm).from_checkpoint(str(tmp_path)))
    assert restored.iteration == 3
    np.testing.assert_equal(remote_weights(restored), trained)


@pytest.mark.long
def test_appo(built):
    config = simulated(APPOConfig, envs=2).env_runners(num_env_runners=1, rollout_fragment_length=8)
    config.training(train_batch_size_per_learner=32, lr=0.01).reporting(min_time_s_per_iteration=2)
    algorithm = built(config.build_algo())
    # Its iterations are spans of time, so only a limit in steps holds on a busy machine.
    sampled = {}
    while sampled.get("success_rate", 0) <= 0.7:
        assert sampled.get("num_env_steps_sampled_lifetime", 0) < 2000
        sampled = algorithm.train().get("env_runners", {})


@stand_in_only
@pytest.mark.long
def test_tune_with_actors_that_need_kvm(tmp_path):
    config = PPOConfig().environment("rollout/calculator.sum", env_config={"max_steps": 4})
    config.env_runners(env_runner_cls=Sampler, num_env_runners=0).training(**SMALL)
    checkpoints = tune.CheckpointConfig(checkpoint_at_end=False)
    run = tune.RunConfig(
        stop={"training_iteration": 1},
        storage_path=str(tmp_path),
        verbose=0,
        checkpoint_config=checkpoints,
    )
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run).fit()
    assert result.metrics["env_runners"]["num_env_steps_sampled"] >= 16


def test_env_config_is_checked():
    with pytest.raises(rollout.ConfigError, match="Did you mean 'max_steps'"):
        Sampler(
            config=PPOConfig().environment("rollout/miniwob.click-test", env_config={"maxsteps": 1})
        )
