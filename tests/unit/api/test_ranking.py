"""One rule ranks an episode that broke its environment, wherever rewards are compared."""

import asyncio
import importlib
import itertools
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

import rollout
from rollout.cli.stored.export import export_command
from rollout.core.types import Episode, Group, ModelCall, Step, StopReason
from rollout.integrations.batch import group_rewards
from rollout.play.failures import WorstReturn
from rollout.report.episode import members_of
from rollout.report.index import RunIndex
from rollout.store.files.location import Location
from rollout.store.reader import RunReader
from tests.support.model_server import ModelServer
from tests.support.simulated import SETTINGS, actors

REWARDS = st.sampled_from([-1e6, -2, -0.1, 0, 0.5, 1, 100])
OTHERS = st.lists(st.tuples(REWARDS, st.booleans()), min_size=1, max_size=4)


def episode(reward, success=False, stop=StopReason.TASK_DONE):
    played = Episode("e", "g", 0, "t", {}, 0, total_reward=reward, success=success)
    played.stop_reason, played.steps = stop, [Step(0, reward=reward)]
    return played


def in_a_pool(episodes):
    return Group("t", {}, 0, 0, episodes).advantages


def in_trl(episodes):
    pytest.importorskip("accelerate")
    return group_rewards(["problem"] * len(episodes), episodes)


def in_rllib(episodes):
    worst = WorstReturn()
    for each in episodes:
        worst.note(each)
    return [worst.last_reward(episodes[0]), *(each.total_reward for each in episodes[1:])]


def in_verl(episodes):
    """The broken episode ends first. verl's own classes are replaced, since it is not installed."""
    stub = SimpleNamespace(AgentLoopBase=object, AgentLoopOutput=dict)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "verl.experimental.agent_loop.agent_loop", stub)
        module = importlib.import_module("rollout.integrations.verl")
        del sys.modules[module.__name__]

    class Loop(module.RolloutAgentLoop):
        def __init__(self, played):
            session = Session(episode=played)
            self._retries, self._pool = 0, SimpleNamespace(session=lambda task: session)
            self._calls = [ModelCall(prompt_token_ids=[1], response_token_ids=[2])]
            self._has_window, self._decode = False, None
            self._sampling_s, self._extra_fields, self._get_mm_processor_kwargs = 0, {}, dict

        async def _play(self, *arguments):
            await asyncio.sleep(0)

    async def play():
        return await asyncio.gather(*(Loop(x).run({}, task="t", seed=0) for x in episodes))

    return [each["reward_score"] for each in asyncio.run(play())]


class Session(SimpleNamespace):
    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


@pytest.mark.parametrize("ranks", [in_a_pool, in_trl, in_rllib, in_verl])
@seed(23)
@given(others=OTHERS, paid=st.none() | REWARDS)
def test_a_broken_episode_ranks_last_and_below_any_success(ranks, others, paid):
    broken = episode(paid, stop=StopReason.BROKE_ENVIRONMENT)
    own, *theirs = ranks([broken, *itertools.starmap(episode, others)])
    for rank, (_, success) in zip(theirs, others, strict=True):
        assert own < rank if success else own <= rank


def test_a_low_enough_broken_reward_stands_and_a_fault_has_none():
    broken, lost = episode(0.5, stop=StopReason.BROKE_ENVIRONMENT), episode(None)
    assert in_trl([broken, episode(1, True), lost, None]) == [0.5, 1, None, None]
    assert in_a_pool([episode(None, stop=StopReason.BROKE_ENVIRONMENT), lost]) == [None, None]


@pytest.mark.parametrize("paid", [None, 5])
def test_exports_and_the_report_have_the_pools_own_advantages(cluster, tmp_path, paid):
    right, wrong, idle = "click('1')", "click('2')", "noop(0)"
    with ModelServer(right, wrong, right, right, idle, wrong) as server:
        config = {**SETTINGS, "tasks": ["test.touchy"], "policy": server.policy}
        config |= {"output": tmp_path, "max_steps": 1, "limits": {"broken_reward": paid}}
        with rollout.Pool(config, actors(1)) as pool:
            groups = [
                pool.submit("test.touchy", 0, 2, policy_options={"model": model}).result(10)
                for model in "abc"
            ]
    assert [each.advantages for each in groups] == [[1, -1], [0, 0], [0, 0]]
    pools = {x.episode_id: y for g in groups for x, y in zip(g.episodes, g.advantages, strict=True)}

    export_command(str(tmp_path), "tokens", None, False, [])
    lines = pd.read_json(tmp_path / "export/tokens/tokens.jsonl", lines=True)
    assert dict(zip(lines.episode_id, lines.advantage, strict=True)) == pools

    episodes = RunIndex(RunReader(Location(str(tmp_path)))).episodes
    members = (x for row in episodes.table.to_pylist() for x in members_of(episodes, row))
    assert {each["episode_id"]: each["advantage"] for each in members} == pools
    assert episodes.groups.sort_by("group")["signal"].to_pylist() == ["some", "none", "none"]
    assert not episodes.facet("tag")
