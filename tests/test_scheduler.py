from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from rollout.cluster.placement import GIB, Demand, Node, allocate
from rollout.cluster.scheduler import HOPELESS_FROM_START, Scheduler
from rollout.errors import FailureKind
from rollout.types import Episode, EpisodeSpec, Failure, Status

CRASH = Failure(FailureKind.BROWSER, "crash")


def queue(sizes, retries=2):
    scheduler = Scheduler()
    for task, size in sizes.items():
        specs = [EpisodeSpec(task, seed) for seed in range(size)]
        scheduler.add(task, "browser", specs, size, task, retries)
    return scheduler


def end(scheduler, worker, job, fails):
    if fails:
        return scheduler.failed(job, worker, CRASH)
    episode = Episode.of(job.spec)
    episode.status, episode.total_reward = Status.TERMINATED, 1.0
    return scheduler.succeeded(job, episode)


def drain(scheduler, fails):
    finished = []
    while not scheduler.hopeless and (job := scheduler.take(0, "browser")):
        finished.append(end(scheduler, 0, job, fails(job.spec)))
    return [each for each in finished if each]


@given(
    st.dictionaries(st.sampled_from("abc"), st.integers(0, 8)),
    st.integers(0, 3),
    st.randoms(use_true_random=False),
)
def test_every_episode_ends_exactly_once_in_any_order_of_events(sizes, retries, random):
    scheduler, running, finished, attempts = queue(sizes, retries), {}, [], Counter()
    while scheduler.unfinished:
        for worker in set(range(3)) - running.keys():
            if job := scheduler.take(worker, "browser"):
                running[worker] = job
                attempts[job.spec.episode_id] += 1
        assert len(running) == min(3, scheduler.unfinished), "no actor idles while work waits"
        worker = random.choice(sorted(running))
        if episode := end(scheduler, worker, running.pop(worker), random.random() < 0.5):
            finished.append(episode)
    expected = [(task, seed) for task, size in sizes.items() for seed in range(size)]
    assert sorted((each.task_id, each.seed) for each in finished) == sorted(expected)
    for each in finished:
        assert each.attempts == attempts[each.episode_id] <= retries + 1
        assert (each.total_reward is None) == (len(each.failures) == retries + 1)


def test_an_actor_stays_with_its_task():
    scheduler = queue({"a": 5, "b": 5})
    taken = [scheduler.take(worker, "browser").spec.task_id for worker in (0, 1, 1, 0, 0, 1)]
    assert taken == list("abbaab")


def test_a_task_that_always_fails_neither_starves_nor_stops_the_rest():
    finished = drain(queue({"bad": 200, "good": 20}), lambda spec: spec.task_id == "bad")
    assert len(finished) == 220
    assert [each.task_id for each in finished[:20]] == ["good"] * 20


def test_a_run_in_which_everything_fails_stops_early():
    assert len(drain(queue({"a": 999, "b": 999}), lambda spec: True)) == HOPELESS_FROM_START
    assert len(drain(queue({"a": 999}), lambda spec: spec.seed >= 100)) == 150


def test_cancel_drops_only_its_owner():
    scheduler = queue({"a": 3, "b": 3})
    scheduler.cancel("a")
    assert [each.task_id for each in drain(scheduler, lambda spec: False)] == ["b"] * 3


def test_ids_follow_from_the_recipe():
    spec = EpisodeSpec("t", 1, {"a": 1, "b": 2}, 3)
    assert spec.episode_id == EpisodeSpec("t", 1, {"b": 2, "a": 1}, 3).episode_id
    assert spec.episode_id == "535a5ecf402a3d9a-3"
    assert spec.group_id != EpisodeSpec("t", 1, {"a": 1}).group_id


NODES = st.lists(st.tuples(st.integers(0, 16), st.integers(1, 64), st.integers(0, 3)), min_size=1)


@given(NODES, st.none() | st.integers(1, 99), st.integers(1, 200))
def test_placement_never_overbooks_and_puts_emulators_first(sizes, count, work):
    nodes = [Node(str(i), cpus, gb * GIB, kvm) for i, (cpus, gb, kvm) in enumerate(sizes)]
    demands = {
        "browser": Demand(count, work, 0.66, GIB / 2),
        "android": Demand(None, work, 2, 3 * GIB, needs_kvm=True),
    }
    shares = allocate(nodes, demands, can_grow=False)
    for node in nodes:
        here = [kind[node.id] for kind in shares.values() if node.id in kind]
        assert sum(each.actors * each.cpus_each for each in here) <= node.cpus + 1e-9
        assert node.id not in shares["android"] or shares["android"][node.id].actors <= node.kvm
    totals = {kind: sum(each.actors for each in shares[kind].values()) for kind in shares}
    assert totals["android"] == min(work, sum(node.kvm for node in nodes))
    assert totals["browser"] == min(count, work) if count else 1 <= totals["browser"] <= work
