"""Groups and sessions. Where the point is the pool, the environments only wait."""

import contextlib
import importlib
import re
import weakref
from pathlib import Path

import pytest

import rollout
from tests.support import eventually
from tests.support.simulated import SETTINGS, actors

pytestmark = pytest.mark.usefixtures("ray_cluster")
TASK = "test.simulated"


def make_pool(*overrides, **arguments):
    policy = {"policy": {"target": "tests.support.simulated:click"}}
    return rollout.Pool(SETTINGS, policy, actors(2), *overrides, **arguments)


@pytest.fixture(scope="module")
def pool(ray_cluster):
    with make_pool() as made:
        yield made


def test_groups_come_whole_from_warm_actors(pool):
    episodes = []
    for bid in "12":
        for seed in range(5):
            pool.submit(TASK, seed, 3, policy_options={"bid": bid})
        groups = list(pool.groups())
        assert sorted((x.seed, len(x.episodes)) for x in groups) == [(n, 3) for n in range(5)]
        assert {each.steps[0].action for x in groups for each in x.episodes} == {f"click('{bid}')"}
        episodes += [each for group in groups for each in group.episodes]
    assert len({each.episode_id for each in episodes}) == 30
    assert {each.actor for each in episodes} <= {"simulated-1", "simulated-2"}


def test_options_that_cannot_travel_fail_their_own_group_alone(pool):
    for model in (weakref.ref(make_pool), Unloadable()):
        with pytest.raises(rollout.ConfigError, match="policy_options cannot be sent"):
            pool.submit(TASK, 0, 2, policy_options={"model": model}).result(60)
        assert pool.submit(TASK, 0).result(60).episodes[0].success


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


def test_a_session_steps_and_recovers_on_a_real_actor(pool):
    for breaks in (1, 0):
        with pool.session(TASK, task_kwargs={"breaks": breaks}) as session:
            session.reset(0)
            with pytest.raises(rollout.EpisodeFailure) if breaks else contextlib.nullcontext():
                assert session.step("click('1')")[1:3] == (1, True)


def test_an_actor_that_is_ended_at_work_leaves_no_temporary_file(tmp_path):
    policy = {"target": "tests.support.tasks:leave_a_file", "options": {"note": tmp_path / "note"}}
    with make_pool({"policy": policy}, actors(1), "backends.simulated.cpus_per_actor=0.1") as pool:
        pool.submit(TASK, 0)
        assert eventually((tmp_path / "note").exists, 60)
    assert eventually(lambda: not Path((tmp_path / "note").read_text()).exists())


@pytest.mark.long
def test_the_example_learns(pool, capsys):
    pool.close()  # for its CPUs
    importlib.import_module("examples.grpo").train(6)
    rates = [int(each) for each in re.findall(r"success (\d+)%", capsys.readouterr().out)]
    assert len(rates) == 6 and rates[0] < 80 < max(rates[-3:])
