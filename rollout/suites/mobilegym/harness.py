"""Runs MobileGym's own async code on our page, which is synchronous."""

import importlib
import sys
import threading
import time
from collections.abc import Coroutine
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from rollout.config.extras import require
from rollout.core.errors import ConfigError, locate

#: Their `__init__` files import model clients and runners, which no episode needs.
_BARE_PACKAGES = ("bench_env", "bench_env.env", "bench_env.runner")
_importing = threading.Lock()


class Awaitable:
    """Shows an object of Playwright's synchronous API as its async one. No call ever suspends."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        if name in ("keyboard", "mouse", "touchscreen"):
            return Awaitable(found)

        async def call(*arguments: Any, **options: Any) -> Any:
            return found(*arguments, **options)

        return call if callable(found) else found


def finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Runs a coroutine that never suspends. This thread's event loop is Playwright's."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    coroutine.close()
    raise RuntimeError("MobileGym's code waited for an event loop, which it is not given here")


def harness_of(checkout: Path) -> SimpleNamespace:
    """Returns the parts of the checkout's `bench_env` that episodes use."""
    require("mobilegym")
    with _importing:
        return _import(checkout)


@cache
def _import(checkout: Path) -> SimpleNamespace:
    folder = str(checkout / "bench_env")
    if (known := sys.modules.get("bench_env")) and folder not in known.__path__:
        raise ConfigError(f"one process can use one MobileGym, and has {known.__path__[0]}.")
    for name in _BARE_PACKAGES:
        package = sys.modules.setdefault(name, ModuleType(name))
        package.__path__ = [str(checkout.joinpath(*name.split(".")))]
    try:
        env, base, runner, task, config = (
            importlib.import_module(f"bench_env.{name}")
            for name in ("env.mobile_gym", "env.base", "runner.base", "task", "config")
        )
    except Exception as error:
        raise ConfigError(f"{folder} cannot be imported: {locate(error)}") from error
    vars(env)["asyncio"] = SimpleNamespace(sleep=_sleep)
    return SimpleNamespace(
        MobileGymEnv=env.MobileGymEnv,
        Observation=base.Observation,
        Controller=runner.Controller,
        Evaluator=runner.Evaluator,
        RunnerConfig=config.RunnerConfig,
        registry=task.TaskRegistry(),
    )


async def _sleep(seconds: float) -> None:
    time.sleep(seconds)
