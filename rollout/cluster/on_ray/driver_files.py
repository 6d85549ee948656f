"""Lets an actor read a file on the driver's node, a block at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rollout.config.cache import Version, version_of

_BLOCK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class DriverNode:
    node_id: str
    folder: Path

    @classmethod
    def here(cls) -> "DriverNode":
        return cls(ray.get_runtime_context().get_node_id(), Path.cwd())

    def version(self, path: Path) -> Version | None:
        is_here = self.node_id == ray.get_runtime_context().get_node_id()
        return version_of(path) if is_here else self._call(version_of, path)

    def blocks(self, path: Path) -> Iterator[bytes]:
        offsets = itertools.count(0, _BLOCK_BYTES)
        return itertools.takewhile(bool, (self._call(_read, path, each) for each in offsets))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        there = NodeAffinitySchedulingStrategy(self.node_id, soft=False)
        return ray.get(
            ray.remote(function).options(num_cpus=0, scheduling_strategy=there).remote(*arguments)
        )


def _read(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(_BLOCK_BYTES)
