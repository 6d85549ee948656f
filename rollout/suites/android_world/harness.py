"""Imports AndroidWorld from a checkout, since its pins would not install beside ours."""

import contextlib
import hashlib
import importlib
import random
import sys
import tempfile
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rollout.config.extras import require
from rollout.core.errors import ConfigError, locate

_MODULES = (
    "env.adb_utils",
    "env.android_world_controller",
    "env.device_constants",
    "env.interface",
    "env.representation_utils",
    "env.setup_device.setup",
    "registry",
)
_PROTOS = "android_world/task_evals/information_retrieval/proto"
_lock = threading.RLock()


def harness_of(checkout: Path) -> SimpleNamespace:
    """Returns the modules that episodes use, by their last names, and `tasks`."""
    require("android-world")
    with drawing_from(random.Random(0)):
        return _import(checkout)


def instance_of(checkout: Path, name: str, seed: int) -> tuple[Any, random.Random]:
    """Returns the task that its own runner makes of this seed, and the state of its draws."""
    task_class = harness_of(checkout).tasks[name]
    own_seed = int(hashlib.sha256(f"{seed}_{name}_0".encode()).hexdigest(), 16) % 2**32
    with drawing_from(draws := random.Random(own_seed)):
        task_class.set_device_time(None)
        return task_class(task_class.generate_random_params() | {"seed": own_seed}), draws


@contextlib.contextmanager
def drawing_from(draws: random.Random) -> Iterator[None]:
    """Its code seeds and uses the `random` module, which the caller's program may use too."""
    with _lock:
        before = random.getstate()
        random.setstate(draws.getstate())
        try:
            yield
        finally:
            draws.setstate(random.getstate())
            random.setstate(before)


@cache
def _import(checkout: Path) -> SimpleNamespace:
    folder = checkout / "android_world"
    if (known := sys.modules.get("android_world")) and str(folder) not in known.__path__:
        raise ConfigError(f"one process can use one AndroidWorld, and has {known.__path__[0]}.")
    sys.path.insert(0, str(checkout))
    try:
        importlib.import_module("android_world")
    finally:
        sys.path.remove(str(checkout))  # its other folders would hide the user's modules
    try:
        _compile_protos(checkout)
        found = {
            x.rpartition(".")[2]: importlib.import_module(f"android_world.{x}") for x in _MODULES
        }
    except Exception as error:
        raise ConfigError(f"{folder} cannot be imported: {locate(error)}") from error
    tasks = found["registry"].TaskRegistry().get_registry("android_world")
    return SimpleNamespace(**found, tasks=tasks)


def _compile_protos(checkout: Path) -> None:
    """The checkout holds only their sources, and may be read-only."""
    from grpc_tools import protoc

    sources = sorted((checkout / _PROTOS).glob("*.proto"))
    package = importlib.import_module(_PROTOS.replace("/", "."))
    with tempfile.TemporaryDirectory() as target:
        if protoc.main(["protoc", f"-I{checkout}", f"--python_out={target}", *map(str, sources)]):
            raise RuntimeError(f"protoc failed on {_PROTOS}")
        package.__path__.insert(0, f"{target}/{_PROTOS}")
        for source in sources:
            importlib.import_module(f"{package.__name__}.{source.stem}_pb2")
