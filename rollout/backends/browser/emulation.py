"""Which device an episode's browser is to be."""

from collections.abc import Mapping
from typing import Any

from rollout.config.schema import BrowserConfig, Emulation
from rollout.config.validation import dotted, validate
from rollout.core.errors import ConfigError, suggest


def asked_for(config: BrowserConfig, task: Any) -> str | Emulation | None:
    """Returns a device's name or its keys. `task` may be a task's class."""
    asked = config.emulate or getattr(task, "emulate", None)
    if asked is None or isinstance(asked, str | Emulation):
        return asked or None
    if isinstance(asked, property):  # of a class, so it has no value yet
        return None
    return validate(Emulation, asked, lambda key: f"the task's {dotted(['emulate', *key])}")


def has_touch(asked: str | Emulation | None) -> bool:
    """Needs no browser, since all of Playwright's devices but the desktops have a touch screen."""
    if isinstance(asked, str):
        return not asked.casefold().startswith("desktop")
    return bool(asked and asked.has_touch)


def device_of(asked: str | Emulation | None, devices: Mapping[str, Any]) -> Emulation:
    """`devices` are Playwright's."""
    if not isinstance(asked, str):
        return asked or Emulation()
    names = {name.casefold(): name for name in devices}
    if asked.casefold() not in names:
        raise ConfigError(f"emulate: Playwright has no device '{asked}'. {suggest(asked, devices)}")
    return Emulation.model_validate(devices[names[asked.casefold()]])
