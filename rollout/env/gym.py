"""The Gymnasium environment, for both back ends."""

import time
import weakref
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from rollout.actions.sets import ActionSet, Chat
from rollout.backends.screenshot import decoded
from rollout.backends.thread import ThreadBound
from rollout.config.schema import EnvConfig
from rollout.core.types import Observation
from rollout.env import spaces
from rollout.env.rules import COMMON_KEYS
from rollout.env.supervisor import Supervisor
from rollout.tasks.entry import TaskEntry


class RolloutEnv(gym.Env[Observation, str]):
    """`reset` and `step` raise EpisodeFailure when something breaks; the next `reset` recovers.

    `gym.make("rollout/<id>")` makes it, with no Ray. That takes `task_kwargs`, the config's
    `observation`, `max_steps`, `terminate_on_infeasible`, `reward_function` and `limits`, and any
    `browser.*` key without its prefix. It works inside a running asyncio loop and from any thread.
    Those of one process share a browser if they have the same settings.

    `env.unwrapped` has `page` or `device`, `context`, `task`, `chat` and `action_set`. A step's
    info has `task_info`, `success`, `reward_components`, `reward_info`, `dialogs`, `downloads`,
    `unrecorded`, `waited_for`, `target_box`, `targets`, `stop_reason` and `truncation`, which is
    the reason in words, or None.
    """

    def __init__(
        self,
        entry: TaskEntry,
        task_kwargs: Mapping[str, Any],
        config: EnvConfig,
        supervisor: Supervisor,
    ) -> None:
        self._entry = entry
        self._task_kwargs = task_kwargs
        self._config = config
        self._supervisor = supervisor
        self._finalizer = weakref.finalize(self, supervisor.close)
        self.action_set: ActionSet = supervisor.backend.action_set
        keys = supervisor.backend.observation_keys
        asked = [key for kind in ("always", *config.observation) for key in keys.get(kind, ())]
        self.observation_space = spaces.observation_space([*COMMON_KEYS, *asked])
        self.action_space = spaces.ActionText()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        first = self._supervisor.reset(self._entry, seed, self._task_kwargs, self._config)
        self.action_set = self._supervisor.backend.action_set
        # Only on request, since this environment may be stepped by hand.
        if "episode_s" in self._config.limits.model_fields_set and self._supervisor.rules:
            self._supervisor.rules.deadline = time.monotonic() + self._config.limits.episode_s
        return decoded(first.observation), first.info

    def step(self, action: str) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        last = self._supervisor.step(action)
        return decoded(last.observation), last.reward, last.terminated, last.truncated, last.info

    def close(self) -> None:
        self._supervisor.close()

    @property
    def task(self) -> Any:
        rules = self._supervisor.rules
        return rules and ThreadBound(rules.task, rules.backend.thread)

    @property
    def chat(self) -> Chat | None:
        return self._supervisor.rules.chat if self._supervisor.rules else None

    @property
    def page(self) -> Any:
        """The active Playwright page, usable from any thread."""
        return self._handle("page")

    @property
    def context(self) -> Any:
        return self.page and self.page.context

    @property
    def device(self) -> Any:
        return self._handle("device")

    def _handle(self, name: str) -> Any:
        rules = self._supervisor.rules
        if rules is None or rules.backend.handle_name != name:
            return None
        return ThreadBound(rules.backend.handle, rules.backend.thread)
