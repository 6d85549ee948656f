"""Starts a head and two more Ray nodes on this machine's loopback, until Ctrl-C.

ray get-auth-token --generate
python cluster/local.py --kvm 1
"""

import argparse
import os
import signal
import tempfile
import time

# Ray reads these as it is imported. The first is what makes it listen on loopback alone.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_AUTH_MODE", "token")

from ray.cluster_utils import Cluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kvm", type=int, default=0, help="emulator slots of the second worker")
    parser.add_argument("--cpus", type=int, default=1, help="of each worker")
    parser.add_argument("--port", type=int, default=8265, help="for `ray job submit`")
    options = parser.parse_args()

    cluster = Cluster()
    # In one folder, each node would delete a job's working directory to unpack its own.
    folders = tempfile.TemporaryDirectory(dir="/tmp", prefix="ray-")
    try:
        cluster.add_node(
            num_cpus=0,
            include_dashboard=True,
            dashboard_port=options.port,
            dashboard_agent_listen_port=options.port + 1,
        )
        for index, resources in enumerate(({}, {"kvm": options.kvm})):
            folder = f"{folders.name}/{index}"
            node = cluster.add_node(num_cpus=options.cpus, resources=resources, temp_dir=folder)
            print(f"node {node.node_id} {resources}")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # over the one that Ray has set
        submit = f"ray job submit --address http://127.0.0.1:{options.port} --working-dir ."
        print(f"RAY_AUTH_MODE=token {submit} -- rollout run output=/tmp/first", flush=True)
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        pass
    finally:
        cluster.shutdown()
        folders.cleanup()


if __name__ == "__main__":
    main()
