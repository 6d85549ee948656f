"""Stands in for Ray's autoscaler, which these tests must not start.

It runs a head with no CPUs, and adds and removes a few local nodes by the demand that Ray reports.
It prints the head's address, then a line of JSON whenever anything changes, until its input closes.
"""

import json
import select
import sys
import time

from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.cluster_utils import Cluster

NODE_TYPES = [{"CPU": 1}, {"CPU": 2, "kvm": 1}]
IDLE_S = 4


def scale(cluster):
    client, nodes, busy_at, said = GcsClient(cluster.address), {}, {}, None
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        state = get_cluster_resource_state(client)
        demand = [dict(each.request.resources_bundle) for each in state.pending_resource_requests]
        for node in state.node_states:
            if dict(node.available_resources).get("CPU") != dict(node.total_resources).get("CPU"):
                busy_at[node.node_id.hex()] = time.monotonic()
        for kind, has in enumerate(NODE_TYPES):  # one node of each at most
            if node := nodes.get(kind):
                if time.monotonic() > busy_at[node.node_id] + IDLE_S:
                    cluster.remove_node(nodes.pop(kind))
            elif any(("kvm" in each) == ("kvm" in has) and fits(each, has) for each in demand):
                resources = {name: count for name, count in has.items() if name != "CPU"}
                nodes[kind] = cluster.add_node(num_cpus=has["CPU"], resources=resources, wait=False)
                busy_at[nodes[kind].node_id] = time.monotonic() + 20
        news = {"demand": demand, "nodes": {node.node_id: kind for kind, node in nodes.items()}}
        if news != said:
            print(json.dumps(said := news), flush=True)


def fits(request, node):
    return all(node.get(name, 0) >= count for name, count in request.items())


if __name__ == "__main__":
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True)
        print(cluster.address, flush=True)
        scale(cluster)
    finally:
        cluster.shutdown()
