"""Three hosts in network namespaces, with S3 storage, under partitions and a killed driver.

It needs root, and has to run in a network namespace of its own, where it makes a bridge.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import measure
import pandas as pd
import psutil
from pyarrow import fs

from tests.support import ROOT, eventually, is_running
from tests.support.s3 import s3_server

HEAD, EPISODES, STEPS = "10.77.0.1", 70, 3
RAY = str(Path(sys.executable).with_name("ray"))
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def ip(arguments, host=None):
    inside = ["nsenter", f"--net=/proc/{host.pid}/ns/net"] if host else []
    subprocess.run([*inside, "ip", *arguments.split()], check=True)


def start_node(address, *flags, host=None):
    inside = ["nsenter", f"--net=/proc/{host.pid}/ns/net"] if host else []
    command = [RAY, "start", "--block", f"--node-ip-address={address}", *flags]
    return psutil.Popen([*inside, *command, "--object-store-memory=200000000"], **QUIET)


def start_worker(number):
    host = psutil.Popen(["unshare", "--net", "sleep", "3600"])
    own = os.readlink("/proc/self/ns/net")
    assert eventually(lambda: os.readlink(f"/proc/{host.pid}/ns/net") != own)
    ip(f"link add cable{number} master switch type veth peer name eth0 netns {host.pid}")
    ip(f"link set cable{number} up")
    for step in ("link set lo up", f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up"):
        ip(step, host)
    return start_node(f"10.77.0.{number}", f"--address={HEAD}:6379", "--num-cpus=1", host=host)


def browsers_of(node):
    return [each for each in node.children(recursive=True) if "chromium" in each.name()]


def drive(folder, store, address, workers):
    def stored():
        parts = store.get_file_info(fs.FileSelector("runs/first/steps", allow_not_found=True))
        return sum("_" in each.base_name for each in parts)

    def wait_for(more):
        before = stored()
        assert eventually(lambda: time.sleep(1) or stored() >= before + more, 180)

    config = {
        "imports": ["tests.support.tasks"],
        "tasks": ["test.noisy"],
        "seeds": EPISODES,
        "max_steps": STEPS,
        "policy": "random",
        "limits": {"commit_s": 1, "retries": 4, "episode_s": 15, "step_s": 5},
        "ray": {"address": f"{HEAD}:6379", "autoscaling": False},
        "output": address,
    }
    (folder / "run.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "rollout", "run", folder / "run.yaml"]
    driver = psutil.Popen(command, cwd=ROOT)
    wait_for(8)
    ip("link set cable2 down")
    time.sleep(20)
    ip("link set cable2 up")
    wait_for(5)
    driver.kill()
    driver.wait()
    print(f"a partition of 20 s has healed, and the driver is killed at {stored()} episodes")
    driver = psutil.Popen(command, cwd=ROOT)
    assert eventually(lambda: browsers_of(workers[1]), 90)
    wait_for(3)
    browsers, cut_at = browsers_of(workers[1]), time.monotonic()
    ip("link set cable3 down")
    assert browsers and eventually(lambda: not any(map(is_running, browsers)), 120)
    print(f"a node that was cut off ended its browser after {time.monotonic() - cut_at:.0f} s")
    assert driver.wait(300) == 0


def check(store):
    episodes = pd.read_parquet("runs/first/episodes", filesystem=store)
    steps = pd.read_parquet("runs/first/steps", filesystem=store)
    assert sorted(episodes.seed) == list(range(EPISODES)) and episodes.steps_file.notna().all()
    found = steps.groupby("episode_id").step.apply(sorted).to_dict()
    assert found == {each: list(range(STEPS + 1)) for each in episodes.episode_id}
    assert steps.screenshot.notna().all() and episodes.total_reward.notna().all()
    print(f"{len(episodes)} episodes are stored once, with {len(steps)} steps and no others")
    print(f"{episodes.attempts.sum() - EPISODES} retries, on {episodes.node.nunique()} nodes")


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "give it a namespace of its own"
    measure.adopt_orphans()
    for step in ("link add switch type bridge", f"address add {HEAD}/24 dev switch"):
        ip(step)
    ip("link set switch up")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or the head looks for a cloud
        os.environ.update(HOME=name, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="made-up-for-this-run")
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR=name, PYTHONPATH=str(ROOT))
        try:
            with s3_server(folder, os.environ.__setitem__, HEAD) as (store, address):
                start_node(HEAD, "--head", "--num-cpus=0", "--include-dashboard=false")
                time.sleep(8)
                workers = [start_worker(number) for number in (2, 3)]
                time.sleep(10)
                drive(folder, store, address, workers)
                check(store)
        finally:
            for each in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    each.kill()


if __name__ == "__main__":
    main()
