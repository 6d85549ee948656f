from hypothesis import given
from hypothesis import strategies as st

from rollout.cluster.placement import Demand, Node, allocate
from tests.support.fake_cluster import GIB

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
