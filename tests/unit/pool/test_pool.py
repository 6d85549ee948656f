"""Groups and sessions, on both transports. The actors are threads."""

import asyncio
import contextlib
import threading
import time
from concurrent import futures
from concurrent.futures import CancelledError
from functools import partial

import pytest

import rollout
from rollout.cluster.scheduling.scheduler import TaskQueue
from tests.support import eventually
from tests.support.served import serving
from tests.support.simulated import SETTINGS, Waiting, actors, click

TASK = "test.simulated"
#: A server takes only the arguments that its config lists.
KWARGS = [
    {"crashes": 0.5},
    {"breaks": 1},
    {"length": 2},
    {"length": 5},
    {"step_s": 0.05},
]
CONFIG = {
    **SETTINGS,
    "tasks": [TASK, *({"id": TASK, "kwargs": kwargs} for kwargs in KWARGS)],
    "policy": {"target": click},
}


@pytest.fixture(params=["in process", "over the network"])
def make_pool(request, cluster):
    with contextlib.ExitStack() as resources:

        def make(*overrides, max_in_flight=2, **rules):
            sources = CONFIG, actors(2), *overrides
            if request.param == "in process":
                pool = rollout.Pool(*sources, max_in_flight=max_in_flight, **rules)
            else:
                url = resources.enter_context(serving(*sources, {"serve": rules}))
                pool = rollout.RemotePool(url)
            return resources.enter_context(pool)

        yield make


@pytest.fixture
def pool(make_pool):
    return make_pool("limits.retries=0", max_staleness=1)


def test_groups_wait_for_a_pause_and_are_taken_once(pool):
    pool.pause()
    kept, dropped, *_ = (pool.submit(TASK, seed, 2, 3) for seed in range(4))
    assert dropped.cancel() and not futures.wait([kept], 0.3).done and pool.policy_version == 3
    pool.resume()
    episodes = kept.result(10).episodes
    assert [(each.total_reward, each.policy_version) for each in episodes] == [(1, 3)] * 2
    assert sorted(group.seed for group in pool.groups()) == [2, 3]
    assert list(pool.groups()) == [] and pool.max_sessions(TASK) == 2


def test_cancelled_and_stale_groups_never_come_and_say_why(pool):
    pool.pause()
    cancelled, stale, kept = (pool.submit(TASK, 0, 2, version) for version in (0, 0, 1))
    assert cancelled.cancel()
    pool.policy_version = 2
    pool.resume()
    (group,) = pool.groups()
    assert group is kept.result() and group.episodes[0].policy_version == 1
    assert pool.stale_groups == 1
    with pytest.raises(CancelledError, match="version 0 fell more than max_staleness=1"):
        stale.result()
    with pytest.raises(CancelledError, match="by its caller"):
        cancelled.result()
    pool.submit(TASK, 0, 50, task_kwargs={"step_s": 0.05})
    pool.cancel()
    assert list(pool.groups()) == []


def test_steps_keep_their_groups_version_until_there_is_a_pause(pool):
    future = pool.submit(TASK, 0, 1, 1, task_kwargs={"step_s": 0.05})
    pool.policy_version = 2
    assert future.result(10).episodes[0].steps[0].policy_version == 1


def test_a_skipped_group_says_why(make_pool):
    pool = make_pool(skip_uniform=True)
    with pytest.raises(CancelledError, match="skipped by skip_uniform"):
        pool.submit(TASK, 0, 2).result(10)
    assert pool.skipped_groups == 1


def test_cancelling_groups_looks_at_each_episode_only_a_few_times(make_pool, monkeypatch):
    pool, looks, put_back = make_pool(max_in_flight=100), [], TaskQueue.put_back
    pool.pause()
    submitted = [pool.submit(TASK, seed) for seed in range(100)]
    session = pool.session(TASK)
    session.reset(0)  # by its answer, the coordinator has queued the groups
    monkeypatch.setattr(TaskQueue, "put_back", lambda *call: looks.append(put_back(*call)))
    pool.cancel()
    pool.resume()
    assert pool.submit(TASK, 0).result(10).episodes[0].success
    assert all(each.cancelled() for each in submitted) and len(looks) <= 100


def test_a_group_has_its_own_step_limit_and_tags(pool):
    own = {"max_episode_steps": 2, "tags": {"split": "held-out"}}
    limited, usual = (pool.submit(TASK, 0, task_kwargs={"length": 5}, **each) for each in (own, {}))
    (episode,) = limited.result(10).episodes
    assert (len(episode.steps), episode.stop_reason) == (2, "max_steps")
    assert episode.tags == {"split": "held-out"}
    (episode,) = usual.result(10).episodes
    assert (len(episode.steps), episode.tags) == (5, None)
    for wrong in ({"max_episode_steps": 0}, {"tags": {"a": 1}}, {"tags": {"rollout.x": "1"}}):
        with pytest.raises(rollout.ConfigError, match=next(iter(wrong))):
            pool.submit(TASK, 0, **wrong)


def test_messages_that_are_pairs_become_dicts(make_pool):
    def act(obs):
        return rollout.Decision("click('1')", calls=[rollout.ModelCall(messages=[("user", "hi")])])

    pool = make_pool({"policy": {"target": act}})
    for seed in range(2):
        (call,) = pool.submit(TASK, seed).result(10).episodes[0].steps[0].model_calls
        assert call.messages == [{"role": "user", "content": "hi"}]


def test_a_step_with_malformed_calls_is_refused_and_the_episode_goes_on(pool):
    with pool.session(TASK) as session:
        session.reset(0)
        for messages in (5, True, [None], [("user", "hi", "there")]):
            call = rollout.ModelCall(messages=messages)
            with pytest.raises(TypeError, match="a message is a dict"):
                session.step(rollout.Decision("click('1')", calls=[call]))
        with pytest.raises(TypeError, match="tool_calls are a list of dicts"):
            session.step(rollout.Decision("click('1')", calls=[rollout.ModelCall(tool_calls=5)]))
        assert session.step("click('1')")[1] == 1


def test_a_member_lost_to_a_fault_has_no_advantage(pool):
    group = pool.submit(TASK, 0, 30, task_kwargs={"crashes": 0.5}).result(60)
    failed = [each.stop_reason == "machine_fault" for each in group.episodes]
    assert 0 < sum(failed) < 30 and [x is None for x in group.advantages] == failed
    assert list(pool.groups()) == []


def test_the_standard_library_can_wait_for_more_than_max_in_flight(pool):
    submitted = [pool.submit(TASK, seed) for seed in range(9)]
    assert futures.wait(submitted, 10).not_done == set()
    assert sorted(group.seed for group in pool.groups()) == list(range(9))
    submitted = [pool.submit(TASK, seed) for seed in range(9)]
    assert len(list(futures.as_completed(submitted, 10))) == 9


def test_a_callback_may_be_slow_and_may_wait_for_another_group(pool):
    go_on, seen = threading.Event(), futures.Future()

    def callback(future):
        go_on.wait(10)
        seen.set_result((future.result().seed, pool.submit(TASK, 7).result(10).seed))

    pool.pause()
    pool.submit(TASK, 0).add_done_callback(callback)
    pool.resume()
    assert [pool.submit(TASK, seed, 4).result(5).seed for seed in (1, 2, 3)] == [1, 2, 3]
    assert not seen.done()
    go_on.set()
    assert seen.result(10) == (0, 7)


def test_no_callback_runs_on_the_coordinators_thread(pool):
    threads = []

    def submit_in_a_pause():
        pool.pause()
        future = pool.submit(TASK, 0)
        future.add_done_callback(lambda _: threads.append(threading.current_thread().name))

    submit_in_a_pause()
    pool.resume()
    assert eventually(lambda: threads)
    submit_in_a_pause()  # this one is ended by the pool's close
    pool.close()
    assert threads == ["rollout-callback"] * 2


def test_async_code_and_a_slow_session_holds_up_no_other(pool, monkeypatch):
    order, others_have_ended, validate = [], threading.Event(), Waiting.validate

    def slow_for_seed_0(task, *arguments):
        assert task.seed or others_have_ended.wait(10)
        task.wanted = 0
        return validate(task, *arguments)

    monkeypatch.setattr(Waiting, "validate", slow_for_seed_0)

    async def play(name, seed):
        async with pool.session(TASK, task_kwargs={"length": 2}) as session:
            await session.areset(seed)
            ends = [(await session.astep("click('1')"))[2] for _ in range(2)]
            order.append((name, ends, session.episode.total_reward))

    async def main():
        slow = asyncio.create_task(play("slow", 0))
        await asyncio.gather(play("a", 1), play("b", 1))
        others_have_ended.set()
        await slow
        pool.submit(TASK, 1)
        assert (await pool.submit(TASK, 2)).seed == 2
        return [group.seed async for group in pool.agroups()]

    assert asyncio.run(main()) == [1]
    assert order[-1] == ("slow", [False, True], 1) and len(order) == 3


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


def test_a_group_that_its_callback_takes_is_left_out_of_groups(pool):
    taken = []

    def take_even_seeds(future, seed):
        time.sleep(0.02)
        if seed % 2 == 0:
            taken.append(future.result().seed)

    pool.pause()
    for seed in range(6):
        pool.submit(TASK, seed).add_done_callback(partial(take_even_seeds, seed=seed))
    pool.resume()
    assert sorted(group.seed for group in pool.groups()) == [1, 3, 5]
    pool.close()
    assert sorted(taken) == [0, 2, 4]


def test_an_evaluation_is_never_skipped_stale_or_given_to_the_trainer(make_pool):
    pool = make_pool(max_staleness=0, skip_uniform=True)
    pool.pause()
    with futures.ThreadPoolExecutor() as threads:
        running = threads.submit(pool.evaluate, TASK, [7, 8, 9], 2, tags={"split": "test"})
        assert eventually(lambda: len(pool._transport.groups.unfinished()) == 3)
        pool.policy_version = 5
        pool.submit(TASK, 0, 2)
        pool.resume()
        assert list(pool.groups()) == []
        result = running.result()
    assert [(x.seed, x.policy_version) for x in result.groups] == [(7, 0), (8, 0), (9, 0)]
    # The policy always clicks the first button, which is wrong for seed 9.
    assert result.success == result.pass_at(2) == pytest.approx(2 / 3) and not result.pass_at(3)
    assert result.by_task == {TASK: result.success}
    assert (pool.skipped_groups, pool.stale_groups) == (1, 0)
    assert result.groups[0].episodes[0].tags == {"split": "test", "rollout.evaluation": "true"}
    assert pool.task_stats()[TASK].episodes == 2


def test_task_stats_count_a_broken_episode_as_unsolved(pool):
    assert pool.task_stats() == {}
    paid = pool.submit(TASK, 0, 3).result().episodes[0].total_reward
    pool.submit(TASK, 0, 1, task_kwargs={"breaks": 1}).result()
    assert vars(pool.task_stats()[TASK]) == {"episodes": 4, "success": 0.75, "mean_reward": paid}
