"""Groups and sessions. Where the point is the pool, the environments only wait."""

import asyncio
import importlib
import re
import statistics
import tempfile
import time
from concurrent.futures import CancelledError
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rollout
from rollout.episodes.groups import advantages
from tests.support import eventually
from tests.support.simulated import SETTINGS

pytestmark = pytest.mark.usefixtures("ray_cluster")
TASK = "test.simulated"


def click(obs, bid="1", log=None):
    if log:
        with open(log, "a") as file:
            file.write("x")
    return f"click('{bid}')"


def make_pool(*overrides, **arguments):
    policy = {"policy": {"target": "tests.test_pool:click"}}
    return rollout.Pool(SETTINGS, policy, "browser.actors=2", *overrides, **arguments)


@pytest.fixture(scope="module")
def pool(ray_cluster):
    with make_pool("limits.retries=0", max_in_flight=2, max_staleness=1, lease_s=4) as made:
        yield made


@given(st.lists(st.none() | st.floats(-100, 100)))
def test_advantages_leave_failures_out(rewards):
    found = advantages(rewards)
    scored = [x for x in found if x is not None]
    assert [x is None for x in found] == [x is None for x in rewards]
    assert scored == advantages([x for x in rewards if x is not None])
    assert abs(sum(scored)) < 1e-3
    assert not any(scored) or statistics.pstdev(scored) == pytest.approx(1, 1e-3)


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
    assert {each.actor for each in episodes} <= {"browser-1", "browser-2"}


def test_a_failed_member_has_no_advantage(pool):
    group = pool.submit(TASK, 0, 30, task_kwargs={"breaks": 0.5}).result(60)
    failed = [each.status == "failed" for each in group.episodes]
    assert 0 < sum(failed) < 30 and [x is None for x in group.advantages] == failed
    assert list(pool.groups()) == []


def test_work_in_flight_is_bounded_but_a_group_that_is_waited_for_runs(pool, tmp_path):
    futures = [pool.submit(TASK, n, 2, policy_options={"log": tmp_path / "log"}) for n in range(6)]
    assert futures[-1].result(30).seed == 5
    time.sleep(0.5)
    assert len((tmp_path / "log").read_text()) <= 3 * 2
    assert sorted(group.seed for group in pool.groups()) == [0, 1, 2, 3, 4]


def test_cancelled_and_stale_groups_never_come(pool):
    slow = {"task_kwargs": {"step_s": 0.3}}
    cancelled, stale, kept = (pool.submit(TASK, 0, 2, version, **slow) for version in (0, 0, 1))
    assert cancelled.cancel()
    pool.policy_version = 2
    (group,) = pool.groups()
    assert group is kept.result() and group.episodes[0].steps[0].policy_version == 1
    assert pool.stale_groups == 1
    with pytest.raises(CancelledError):
        stale.result()
    pool.submit(TASK, 0, 50, **slow)
    pool.cancel()
    assert list(pool.groups()) == []


def test_async_code_and_a_slow_session_holds_up_no_other(pool):
    order = []

    async def play(name, step_s):
        async with pool.session(TASK, task_kwargs={"step_s": step_s, "length": 2}) as session:
            await session.areset(0)
            ends = [(await session.astep("click('1')"))[2] for _ in range(2)]
            order.append((name, ends, session.episode.total_reward))

    async def main():
        await asyncio.gather(play("slow", 1.5), play("a", 0), play("b", 0))
        pool.submit(TASK, 1)
        assert (await pool.submit(TASK, 2)).seed == 2
        return [group.seed async for group in pool.agroups()]

    assert asyncio.run(main()) == [1]
    assert order[-1] == ("slow", [False, True], 1) and len(order) == 3


def test_an_abandoned_lease_expires(pool):
    first, second = sessions = [pool.session(TASK) for _ in range(2)]
    for each in 2 * sessions:  # twice, since a lease may run out while the other actor starts
        each.reset(0)
    with pytest.raises(TimeoutError, match="no actor came free"):
        pool.session(TASK, wait_s=0.2).reset(0)
    assert pool.submit(TASK, 0).result(30).episodes[0].success
    with pytest.raises(rollout.EpisodeFailure, match="lease expired"):
        first.step("click('1')")
    first.reset(0)
    assert first.step("click('1')")[1] == 1
    first.close(), second.close()


def test_a_broken_step_raises_and_reset_recovers(pool):
    with pool.session(TASK, task_kwargs={"breaks": 1}) as session:
        for _ in range(3):
            session.reset(0)
            with pytest.raises(rollout.EpisodeFailure, match="broken on purpose"):
                session.step("click('1')")
        with pytest.raises(RuntimeError, match="call reset"):
            session.step("click('1')")


def test_bad_arguments(pool):
    for arguments, message in (
        (("test.simulate", 0), "Did you mean 'test.simulated'"),
        ((TASK, -1), "seed"),
        ((TASK, 0, 0), "size"),
    ):
        with pytest.raises(rollout.ConfigError, match=message):
            pool.submit(*arguments)


def test_a_pool_stores_if_asked_and_ends_its_waiters(tmp_path):
    for _ in range(2):
        with make_pool(f"output={tmp_path}", "browser.actors=1") as pool:
            pool.submit(TASK, 0, 2).result(60).episodes[0].total_reward = -77
            unfinished = pool.submit(TASK, 1, 9, task_kwargs={"step_s": 5})
    assert sorted(pd.read_parquet(tmp_path / "episodes").group_index) == [0, 1, 2, 3]
    assert pd.read_parquet(tmp_path / "episodes").total_reward.tolist() == [1] * 4
    assert (tmp_path / "report.html").exists()
    for late in (unfinished.result, lambda: pool.submit(TASK, 0), pool.session(TASK).reset):
        with pytest.raises(RuntimeError, match="closed"):
            late()


def leave_a_file(obs, note):
    Path(note).write_text(tempfile.mkdtemp())
    time.sleep(60)


def test_an_actor_that_is_ended_at_work_leaves_no_temporary_file(tmp_path):
    policy = {"target": "tests.test_pool:leave_a_file", "options": {"note": tmp_path / "note"}}
    with make_pool({"policy": policy}, "browser.actors=1", "browser.cpus_per_actor=0.1") as pool:
        pool.submit(TASK, 0)
        assert eventually((tmp_path / "note").exists, 60)
    assert eventually(lambda: not Path((tmp_path / "note").read_text()).exists())


def test_the_example_learns(pool, capsys):
    pool.close()  # for its CPUs
    importlib.import_module("examples.grpo").train(6)
    rates = [int(each) for each in re.findall(r"success (\d+)%", capsys.readouterr().out)]
    assert len(rates) == 6 and rates[0] < 80 < max(rates[-3:])
