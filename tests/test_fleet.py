"""The real driver, fleet and scheduler over scripted actors, on nodes that come, go and misbehave."""

import contextlib
import threading
from concurrent.futures import Future
from unittest import mock

import pytest
from ray.exceptions import ActorUnavailableError

from rollout.cluster import connection, dispatcher, driver, handle, scaling
from rollout.cluster.actor import CallResult
from rollout.cluster.fleet import Fleet
from rollout.cluster.placement import GIB, Node
from rollout.episodes.ledger import Ledger
from rollout.episodes.plan import load_plan
from rollout.errors import ConfigError, FailureKind
from rollout.types import Episode, Failure, Status


@pytest.fixture
def nodes(monkeypatch):
    """CPUs by node."""
    alive = {}
    monkeypatch.setattr(
        connection, "nodes", lambda: [Node(*x, 64 * GIB) for x in alive.copy().items()]
    )
    monkeypatch.setattr(connection, "connected", lambda plans: contextlib.nullcontext())
    monkeypatch.setattr(connection, "can_grow", lambda *arguments: False)
    monkeypatch.setattr(scaling, "NodeAffinitySchedulingStrategy", mock.Mock())
    monkeypatch.setattr(dispatcher, "Metrics", mock.Mock())
    monkeypatch.setattr(handle, "ray", mock.Mock())
    monkeypatch.setattr(Fleet, "close", lambda fleet: None)
    return alive


@pytest.fixture
def play(nodes, monkeypatch):
    def run(seeds, script):
        """`script(worker, method)` gives a call's seconds and answer, or None for a sound one."""

        class Scripted(handle.ActorHandle):
            start = kill = lambda self, *options: None

            def call(self, errand, deadline_s, method, *arguments):
                self.errand = errand
                seconds, answer = script(self, method) or (0.05, None)
                value = Episode.of(arguments[1]) if method == "play" else (self.node, 1)
                if method == "play":
                    value.status, value.total_reward = Status.TERMINATED, 1.0
                threading.Timer(seconds, self.reply, [answer or CallResult(value)]).start()

            def reply(self, answer):
                future = Future()
                if self.node in nodes:
                    future.set_result(answer)
                else:
                    future.set_exception(ActorUnavailableError("gone", None))
                self._inbox.put((self, future))

        monkeypatch.setattr(Fleet, "new_worker", Scripted)
        config = {"tasks": "miniwob.click-test", "seeds": seeds, "output": None}
        with contextlib.closing(Ledger(load_plan([config, "browser.cpus_per_actor=1"]))) as ledger:
            episodes = list(driver.stream([ledger]))
        assert sorted(x.seed for x in episodes if x.total_reward == 1) == list(range(seeds))
        return episodes

    return run


@pytest.mark.parametrize("is_bad", [lambda x: x.node == "b", lambda x: x.name == "browser-1"])
def test_a_bad_node_or_actor_costs_an_episode_one_attempt_at_most(nodes, play, is_bad):
    nodes.update(a=4, b=3)
    refused = 0.01, CallResult(failure=Failure(FailureKind.MODEL, "refused"))
    episodes = play(200, lambda x, method: refused if method == "play" and is_bad(x) else None)
    assert max(each.attempts for each in episodes) == 2
    assert sum(each.attempts == 2 for each in episodes) < 100, "it was made to sit out"


def test_a_lost_node_with_idle_actors_costs_one_retry(nodes, play):
    nodes.update(spot=6)
    struck = []

    def script(actor, method):
        if method == "play" and not struck:
            struck.append(threading.Timer(1.5, lambda: (nodes.clear(), nodes.update(new=1))))
            struck[0].start()
            return 2.5, None

    assert sorted(each.attempts for each in play(6, script)) == [1] * 5 + [2]


def test_a_node_that_is_lost_while_its_actors_start_is_replaced(nodes, play):
    nodes.update(spot=8)

    def script(actor, method):
        if method == "warm" and nodes.pop("spot", None):
            nodes.update(new=8)

    assert {each.node for each in play(20, script)} == {"new"}


def test_a_node_that_lacks_something_stops_only_a_run_that_has_no_other(nodes, play):
    def script(actor, method):
        if method == "warm" and actor.node == "bare":
            return 0.3, CallResult(fatal="no Chromium", tainted=True)

    nodes.update(bare=2)
    with pytest.raises(ConfigError, match="on node bare: no Chromium"):
        play(60, script)
    nodes.update(sound=2)
    assert {each.node for each in play(60, script)} == {"sound"}
