"""The back ends by name, with what the driver has to know of each without starting one."""

import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

from rollout.actions.sets import ActionSet
from rollout.backends.android.launching.sdk import EMULATOR_MEMORY
from rollout.backends.base import Backend, EpisodeSettings
from rollout.backends.browser import emulation
from rollout.backends.browser.chromium.executable import find_chromium
from rollout.config.extras import require
from rollout.config.schema import BackendConfig, BrowserConfig, EnvConfig
from rollout.config.validation import dotted, validate
from rollout.core.errors import ConfigError, suggest
from rollout.core.types import Platform

_ACTOR_MEMORY = 0.4 * 2**30
#: What a further episode takes on a small page.
_LEAST_SLOT_MEMORY = 40 * 2**20
_ATTACHED_CPUS = 0.1


@dataclass(frozen=True)
class Needs:
    """What one actor of a back end takes, and where it can go."""

    cpus: float
    launch_s: float
    memory: float = _ACTOR_MEMORY
    kvm: bool = False
    #: If it drives devices that already run: how many there are. Such actors go on the driver's
    #: node, from which the addresses were written and where one lock holds.
    devices: int | None = None
    #: Episodes at once. None for as many as memory allows.
    slots: int | None = 1


@dataclass(frozen=True)
class BackendType:
    """A back end as the rest of the engine sees it. It travels to the actors with its tasks."""

    name: str
    backend_class: type[Backend] | None = None
    gym_namespaces: ClassVar[tuple[str, ...]] = ("rollout",)
    #: What a prompt calls it.
    description: ClassVar[str] = "a computer"
    #: Its tree also holds what is scrolled out of view.
    tree_is_whole: ClassVar[bool] = True
    #: `browser.cdp` lets a program drive it.
    has_devtools: ClassVar[bool] = False

    def load(self) -> type[Backend]:
        assert self.backend_class
        return self.backend_class

    @property
    def config_key(self) -> str:
        return f"backends.{self.name}"

    @property
    def point_action(self) -> str:
        """The action that presses a point of the screenshot. Only a phone's is `tap`."""
        actions = self.load().actions_class
        is_phone = hasattr(actions, "tap") and not hasattr(actions, "mouse_click")
        return "tap" if is_phone else "mouse_click"

    def check_gym_arguments(self, task_id: str, names: Iterable[str]) -> None:
        """Refuses the browser's keys, which `gym.make` takes at the top level for it alone."""
        if refused := sorted(BrowserConfig.model_fields.keys() & names):
            raise ConfigError(
                f"task '{task_id}' runs on the back end '{self.name}', which does not take the "
                f"browser's {', '.join(refused)}. Its own keys go under `{self.config_key}`."
            )

    def settings(self, config: EnvConfig) -> BackendConfig:
        given = config.backends.get(self.name, {})
        return validate(self.load().config_class, given, lambda x: dotted([self.config_key, *x]))

    def build(self, config: EnvConfig) -> Backend:
        backend = self.load()(self.settings(config), config.limits)
        backend.name = self.name
        known = cache(partial(self._episode_settings, config))
        backend.settings_for = lambda task: known(self.is_phone(config, task))
        return backend

    def is_phone(self, config: EnvConfig, task: Any = None) -> bool:
        """`task` is a task or its class. Without one, the config alone decides."""
        return self.point_action == "tap"

    def action_set(self, config: EnvConfig, is_phone: bool = False) -> ActionSet:
        settings = self.settings(config)
        return ActionSet(
            self.load().actions_class, settings.action_subsets, settings.extra_subsets()
        )

    def platform(self, config: EnvConfig, task: Any = None) -> Platform:
        return self._episode_settings(config, self.is_phone(config, task)).platform

    def _episode_settings(self, config: EnvConfig, is_phone: bool) -> EpisodeSettings:
        actions = self.action_set(config, is_phone)
        platform = Platform(self.name, self._describe(is_phone), actions.describe(), is_phone)
        return EpisodeSettings(platform, actions)

    def as_played(self, platform: Platform) -> "BackendType":
        """Returns the back end with the `point_action` of an episode on that platform."""
        return self

    def _describe(self, is_phone: bool) -> str:
        return self.description

    def needs(self, config: EnvConfig) -> Needs:
        return Needs(self.settings(config).cpus_per_actor, self.load().launch_s)

    def check_task(self, task_id: str, config: EnvConfig) -> None:
        """Refuses now what would otherwise fail every episode."""
        if self.settings(config).action_subsets is not None:
            self.action_set(config)

    def check_node(self, config: EnvConfig) -> None:
        """Refuses this node, if that can be told without starting Ray."""

    def repeatability_hint(self, config: EnvConfig) -> str:
        """Returns a sentence on how to make two plays of an episode agree, if there is a way."""
        return ""


# These two import their classes late, since Playwright and adb-shell are slow to load.


class _Browser(BackendType):
    gym_namespaces = ("rollout", "browsergym")
    description = "a web browser"
    point_action = "mouse_click"
    config_key = "browser"
    has_devtools = True

    def load(self) -> type[Backend]:
        from rollout.backends.browser.backend import BrowserBackend

        return BrowserBackend

    def settings(self, config: EnvConfig) -> BackendConfig:
        return config.browser

    def check_gym_arguments(self, task_id: str, names: Iterable[str]) -> None:
        pass

    def is_phone(self, config: EnvConfig, task: Any = None) -> bool:
        return emulation.has_touch(emulation.asked_for(config.browser, task))

    def action_set(self, config: EnvConfig, is_phone: bool = False) -> ActionSet:
        if not is_phone:
            return super().action_set(config)
        from rollout.backends.browser.acting.phone import PhoneActions

        asked = config.browser.action_subsets
        subsets = None if asked is None else set(asked) - {"tab"}  # for the run's desktop tasks
        return ActionSet(PhoneActions, subsets, config.browser.extra_subsets())

    def as_played(self, platform: Platform) -> BackendType:
        return _PhoneInBrowser(self.name) if platform.is_phone else self

    def _describe(self, is_phone: bool) -> str:
        return "a phone" if is_phone else self.description

    def needs(self, config: EnvConfig) -> Needs:
        browser = config.browser
        slots = None if browser.episodes_per_actor == "auto" else browser.episodes_per_actor
        memory = _ACTOR_MEMORY + ((slots or 1) - 1) * _LEAST_SLOT_MEMORY
        return Needs(browser.cpus_per_actor, Backend.launch_s, memory, slots=slots)

    def check_task(self, task_id: str, config: EnvConfig) -> None:
        from rollout.backends.browser.network.recording import recordings_to_replay

        super().check_task(task_id, config)
        recordings_to_replay(config.browser, task_id)

    def check_node(self, config: EnvConfig) -> None:
        if not config.browser.pw_chromium_kwargs:
            find_chromium(config.browser.executable, config.browser.headless)

    def repeatability_hint(self, config: EnvConfig) -> str:
        is_real = config.browser.clock == "real"
        return "Pages with timers need browser.clock=virtual." if is_real else ""


class _PhoneInBrowser(_Browser):
    point_action = "tap"


class _Android(BackendType):
    description = "an Android device"
    point_action = "tap"
    tree_is_whole = False
    config_key = "android"

    def load(self) -> type[Backend]:
        require("android")
        from rollout.backends.android.backend import AndroidBackend

        return AndroidBackend

    def settings(self, config: EnvConfig) -> BackendConfig:
        return config.android

    def needs(self, config: EnvConfig) -> Needs:
        android = config.android
        if android.devices:
            return Needs(_ATTACHED_CPUS, android.launch_s, devices=len(android.devices))
        return Needs(android.cpus_per_actor, android.launch_s, EMULATOR_MEMORY, kvm=True)

    def check_task(self, task_id: str, config: EnvConfig) -> None:
        require("android")
        super().check_task(task_id, config)


_BUILT_IN = {each.name: each for each in (_Browser("browser"), _Android("android"))}
_registered: dict[str, BackendType] = {}


def register_backend(name: str, backend_class: type[Backend]) -> None:
    """Makes a back end known to `register_task(..., backend=name)`.

    Its keys go under `backends.<name>` in a config. Registering a name again replaces it for the
    tasks that are registered afterwards.

    `backend_class` is a subclass of `rollout.backends.Backend`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise ConfigError(f"back end {name!r}: a name may hold only letters, digits, '_' and '-'.")
    if name in _BUILT_IN:
        raise ConfigError(f"the back end '{name}' is built in. Choose another name.")
    if not (inspect.isclass(backend_class) and issubclass(backend_class, Backend)):
        raise ConfigError(f"back end '{name}': give a subclass of rollout.backends.Backend.")
    if missing := sorted(backend_class.__abstractmethods__):
        raise ConfigError(f"back end '{name}' must define {', '.join(missing)}.")
    adopt_backend(BackendType(name, backend_class))


def adopt_backend(backend: BackendType) -> None:
    """Registers a back end that arrived by pickle."""
    if backend.name not in _BUILT_IN:
        _registered[backend.name] = backend


def find_backend(name: str) -> BackendType:
    if found := _BUILT_IN.get(name) or _registered.get(name):
        return found
    raise ConfigError(
        f"there is no back end '{name}'. {suggest(str(name), [*_BUILT_IN, *_registered])} "
        "Back ends of your own are loaded through `imports`."
    )
