"""Joins the job's Ray cluster or starts an embedded one, and tells what it has."""

import contextlib
import logging
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import psutil
import ray
from ray._common.utils import get_system_memory
from ray._private import node as ray_node
from ray._private import ray_constants, state
from ray._private import utils as ray_utils
from ray._private.worker import global_worker

from rollout.backends.android.sdk import kvm_slots
from rollout.backends.browser.executable import find_chromium
from rollout.backends.watchdog import ProcessGuard
from rollout.cluster.placement import Node
from rollout.config.schema import AndroidConfig, RayConfig
from rollout.episodes.plan import Plan
from rollout.errors import ConfigError, describe

_EMBEDDED_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what makes Ray listen on loopback alone.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_LONGEST_TEMP_PATH = 30  # Ray adds about 75 bytes, and a socket's path may have 107
_lock = threading.Lock()
_embedded = ProcessGuard()
_users = 0
_started_here = False


@contextlib.contextmanager
def connected(plans: Sequence[Plan]) -> Iterator[None]:
    """A connection that the program already has is used, and left open."""
    global _users, _started_here
    with _lock:
        if not ray.is_initialized():
            address = plans[0].config.ray.address or os.environ.get("RAY_ADDRESS") or "local"
            if address == "local":
                _check_for_chromium(plans)
                start_embedded(_resources(plans))
            else:
                _join(address)
            _started_here = True
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _started_here and not _users:
                _started_here = False
                ray.shutdown()
                _embedded.destroy()


def own_resources(android: AndroidConfig) -> dict[str, float]:
    """This node's cores and memory, within a container's limits, and its emulator slots."""
    cpus, memory = ray_utils.get_num_cpus(), get_system_memory()
    return {"CPU": cpus, "memory": memory, "kvm": kvm_slots(android, cpus, memory)}


def _check_for_chromium(plans: Sequence[Plan]) -> None:
    """This node is the only one, so there is no need to start Ray in order to find out."""
    for plan in plans:
        browser = plan.config.browser
        if "browser" in plan.backends and not browser.pw_chromium_kwargs:
            find_chromium(browser.executable, browser.headless)


def _resources(plans: Sequence[Plan]) -> dict[str, float]:
    config = plans[0].config
    if "kvm" in config.ray.resources or not any(plan.needs_kvm for plan in plans):
        return config.ray.resources
    return {"kvm": own_resources(config.android)["kvm"], **config.ray.resources}


def start_embedded(resources: dict[str, float] | None = None) -> None:
    long_temp = len(tempfile.gettempdir()) > _LONGEST_TEMP_PATH and "RAY_TMPDIR" not in os.environ
    with (
        mock.patch.dict(os.environ, _EMBEDDED_ENVIRONMENT),
        # Ray reads these two as it is imported, which the program may have done already.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # With no dashboard this process only gathers usage statistics, and it asks the cloud's
        # metadata address even when they are off.
        mock.patch.object(ray_node.Node, "start_api_server"),
    ):
        ray.init(
            "local",
            resources=resources,
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir="/tmp/ray" if long_temp else None,
        )
    # Ray's agents would outlive a driver that is killed.
    node: Any = global_worker.node
    (raylet,) = node.all_processes[ray_constants.PROCESS_TYPE_RAYLET]
    _embedded.add([each.pid for each in psutil.Process(raylet.process.pid).children()])


def _join(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        raise ConfigError(
            f"ray.address: '{address}' cannot be joined. {describe(error)} "
            "Set ray.address=local for an embedded Ray."
        ) from None


def nodes() -> list[Node]:
    alive = [(each["NodeID"], each["Resources"]) for each in ray.nodes() if each["Alive"]]
    return [
        Node(node_id, has.get("CPU", 0.0), has.get("memory", 0.0), int(has.get("kvm", 0)))
        for node_id, has in alive
    ]


def own_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def can_grow(config: RayConfig, resource: str) -> bool:
    """Whether an autoscaler can add nodes that have `resource`."""
    if config.autoscaling != "auto":
        return config.autoscaling
    scaling = state.state.get_cluster_config()
    groups = scaling.node_group_configs if scaling else ()
    return any(group.max_count != 0 and group.resources.get(resource) for group in groups)
