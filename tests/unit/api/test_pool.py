"""Groups and sessions, on actors that are threads."""

import asyncio
import contextlib
import threading
import time
from concurrent import futures
from concurrent.futures import CancelledError
from functools import partial

import pandas as pd
import pytest

import rollout
from tests.support import eventually
from tests.support.simulated import SETTINGS, Simulated, actors, click

pytestmark = pytest.mark.usefixtures("cluster")
TASK = "test.simulated"


def make_pool(*overrides, **arguments):
    return rollout.Pool(SETTINGS, {"policy": {"target": click}}, actors(2), *overrides, **arguments)


@pytest.fixture
def pool(cluster):
    with make_pool("limits.retries=0", max_in_flight=2, max_staleness=1) as made:
        yield made


def test_a_member_lost_to_a_fault_has_no_advantage(pool):
    group = pool.submit(TASK, 0, 30, task_kwargs={"crashes": 0.5}).result(60)
    failed = [each.stop_reason == "machine_fault" for each in group.episodes]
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


def test_a_group_that_finishes_and_then_goes_stale_is_not_handed_out(pool):
    untaken, taken = pool.submit(TASK, 0), pool.submit(TASK, 1)
    group = taken.result(10)
    assert eventually(untaken.done)
    pool.policy_version = 2
    assert pool.stale_groups == 1 and untaken.cancelled() and list(pool.groups()) == []
    with pytest.raises(CancelledError, match="max_staleness"):
        untaken.result()
    assert taken.result() is group


def test_the_standard_library_can_wait_for_more_than_max_in_flight(pool):
    submitted = [pool.submit(TASK, seed) for seed in range(9)]
    assert futures.wait(submitted, 10).not_done == set()
    assert sorted(group.seed for group in pool.groups()) == list(range(9))
    submitted = [pool.submit(TASK, seed) for seed in range(9)]
    assert len(list(futures.as_completed(submitted, 10))) == 9


def test_a_consumer_that_takes_nothing_holds_max_in_flight_groups(pool):
    submitted = [pool.submit(TASK, seed) for seed in range(9)]
    assert futures.wait(submitted[:2], 10).not_done == set()
    time.sleep(0.3)
    assert sum(each.done() for each in submitted) == 2


def test_a_callback_may_be_slow_and_may_wait_for_another_group(pool):
    go_on, seen = threading.Event(), futures.Future()

    def callback(future):
        go_on.wait(10)
        seen.set_result((future.result().seed, pool.submit(TASK, 7).result(10).seed))

    pool.submit(TASK, 0, task_kwargs={"step_s": 0.1}).add_done_callback(callback)
    assert [pool.submit(TASK, seed, 4).result(5).seed for seed in (1, 2, 3)] == [1, 2, 3]
    assert not seen.done()
    go_on.set()
    assert seen.result(10) == (0, 7)


def test_no_callback_runs_on_the_coordinators_thread(pool):
    threads = []
    for step_s in (0.05, 0.5):
        future = pool.submit(TASK, 0, task_kwargs={"step_s": step_s})
        future.add_done_callback(lambda _: threads.append(threading.current_thread().name))
    assert eventually(lambda: threads)
    pool.close()
    assert threads == ["rollout-callback"] * 2


def test_async_code_and_a_slow_session_holds_up_no_other(pool):
    order = []

    async def play(name, step_s):
        async with pool.session(TASK, task_kwargs={"step_s": step_s, "length": 2}) as session:
            await session.areset(0)
            ends = [(await session.astep("click('1')"))[2] for _ in range(2)]
            order.append((name, ends, session.episode.total_reward))

    async def main():
        await asyncio.gather(play("slow", 0.5), play("a", 0), play("b", 0))
        pool.submit(TASK, 1)
        assert (await pool.submit(TASK, 2)).seed == 2
        return [group.seed async for group in pool.agroups()]

    assert asyncio.run(main()) == [1]
    assert order[-1] == ("slow", [False, True], 1) and len(order) == 3


def test_an_abandoned_lease_expires(request):
    pool = make_pool(lease_s=1)
    request.addfinalizer(pool.close)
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
        with make_pool(f"output={tmp_path}", actors(1)) as pool:
            pool.submit(TASK, 0, 2).result(60).episodes[0].total_reward = -77
            unfinished = pool.submit(TASK, 1, 9, task_kwargs={"step_s": 1})
    assert sorted(pd.read_parquet(tmp_path / "episodes").group_index) == [0, 1, 2, 3]
    assert pd.read_parquet(tmp_path / "episodes").total_reward.tolist() == [1] * 4
    assert (tmp_path / "report.html").exists()
    for late in (unfinished.result, lambda: pool.submit(TASK, 0), pool.session(TASK).reset):
        with pytest.raises(RuntimeError, match="closed"):
            late()


def test_sessions_leave_records_and_metrics_as_groups_do(cluster, tmp_path):
    with make_pool(f"output={tmp_path}", "limits.retries=1") as pool:
        for kwargs in ({}, {"breaks": 1}, {"crashes": 1}):
            with (
                pool.session(TASK, task_kwargs=kwargs) as x,
                contextlib.suppress(rollout.EpisodeFailure),
            ):
                x.reset(0)
                x.step("click('1')")
    stored = pd.read_parquet(tmp_path / "episodes").sort_values("task_kwargs")
    # A reset is tried again. A step is not, since the caller has seen the episode begin.
    assert stored.attempts.tolist() == [1, 2, 1]
    assert stored.status.tolist() == ["failed", "failed", "terminated"]
    assert [cluster.metrics[x] for x in ("terminated", "failed", "task")] == [1, 2, 3]


def test_a_session_that_is_closed_at_any_moment_answers_and_frees_its_actor():
    with make_pool(actors(1), "limits.retries=5") as pool, futures.ThreadPoolExecutor() as threads:
        for kwargs in ({"reset_s": 0.05}, {"crashes": 1}):
            for delay_s in (0, 0.001, 0.003, 0.02):
                session = pool.session(TASK, task_kwargs=kwargs)
                resetting = threads.submit(session.reset, 0)
                time.sleep(delay_s)
                session.close()
                assert futures.wait([resetting], 5).done
                assert pool.submit(TASK, 0).result(5).episodes[0].success


def test_a_group_that_its_callback_takes_is_left_out_of_groups(pool):
    taken = []

    def take_even_seeds(future, seed):
        time.sleep(0.02)
        if seed % 2 == 0:
            taken.append(future.result().seed)

    for seed in range(6):
        future = pool.submit(TASK, seed, task_kwargs={"step_s": 0.05})
        future.add_done_callback(partial(take_even_seeds, seed=seed))
    assert sorted(group.seed for group in pool.groups()) == [1, 3, 5]
    pool.close()
    assert sorted(taken) == [0, 2, 4]


def test_a_pool_that_is_closed_as_python_exits_stores_its_last_episodes(tmp_path):
    with make_pool(f"output={tmp_path}") as pool:
        pool.submit(TASK, 0, 3).result(10)
        pool._recorder.outbox._thread.shutdown()
    assert len(pd.read_parquet(tmp_path / "episodes")) == 3


def test_a_back_end_that_leaves_out_an_observation_is_named(pool, monkeypatch):
    monkeypatch.setattr(Simulated, "observe", lambda self, kinds: {"url": ""})
    with pytest.raises(rollout.ConfigError, match="'simulated' gave no 'axtree_txt'"):
        pool.submit(TASK, 0).result(10)
