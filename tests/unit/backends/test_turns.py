import threading
from concurrent.futures import ThreadPoolExecutor

from rollout.backends.browser.workers import Workers
from rollout.backends.turns import Turns
from tests.support import eventually

NEVER_S = 600


def take(turns, patience_s, taken, name):
    with turns.take(patience_s):
        taken.append(name)


def test_turns_are_given_in_order_of_arrival_once_one_is_free():
    turns, taken = Turns(at_once=1, longest_s=NEVER_S), []
    with ThreadPoolExecutor(3) as threads, turns.take(0):
        for count, name in enumerate("abc", 1):
            threads.submit(take, turns, NEVER_S, taken, name)
            assert eventually(lambda count=count: len(turns._waiting) == count)
        assert taken == []
    assert taken == ["a", "b", "c"]


def test_a_long_turn_no_longer_counts_and_patience_runs_out():
    taken = []
    with (turns := Turns(at_once=1, longest_s=0.01)).take(0):
        take(turns, NEVER_S, taken, "after a long turn")
    with (turns := Turns(at_once=1, longest_s=NEVER_S)).take(0):
        take(turns, 0.01, taken, "out of patience")
    assert taken == ["after a long turn", "out of patience"]


def test_workers_run_every_job_on_a_bounded_number_of_threads():
    workers, release, threads = Workers(most=2), threading.Event(), []
    for _ in range(10):
        workers.submit(lambda: release.wait() and threads.append(threading.current_thread()))
    release.set()
    assert eventually(lambda: len(threads) == 10)
    assert len(set(threads)) <= 2
