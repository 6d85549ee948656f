"""Joins the job's Ray cluster or starts an embedded one."""

import contextlib
import logging
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence

import psutil
import ray

from rollout.backends.android.sdk import kvm_slots
from rollout.backends.watchdog import ProcessGuard
from rollout.cluster import ray_compat
from rollout.config.schema import AndroidConfig
from rollout.episodes.plan import Plan
from rollout.errors import ConfigError, describe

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
                _check_node(plans)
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
    cpus, memory = ray_compat.node_size()
    return {"CPU": cpus, "memory": memory, "kvm": kvm_slots(android, cpus, memory)}


def _check_node(plans: Sequence[Plan]) -> None:
    """This node is the only one, so there is no need to start Ray in order to find out."""
    for plan in plans:
        for backend in plan.backends.values():
            backend.check_node(plan.config)


def _resources(plans: Sequence[Plan]) -> dict[str, float]:
    config = plans[0].config
    needs = (each.needs(plan.config) for plan in plans for each in plan.backends.values())
    if "kvm" in config.ray.resources or not any(each.kvm for each in needs):
        return config.ray.resources
    return {"kvm": own_resources(config.android)["kvm"], **config.ray.resources}


def start_embedded(resources: dict[str, float] | None = None) -> None:
    long_temp = len(tempfile.gettempdir()) > _LONGEST_TEMP_PATH and "RAY_TMPDIR" not in os.environ
    ray_compat.init_on_loopback(
        "/tmp/ray" if long_temp else None, resources=resources, logging_level=logging.ERROR
    )
    # Ray's agents would outlive a driver that is killed.
    _embedded.add([each.pid for each in psutil.Process(ray_compat.raylet_pid()).children()])


def _join(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        raise ConfigError(
            f"ray.address: '{address}' cannot be joined. {describe(error)} "
            "Set ray.address=local for an embedded Ray."
        ) from None
