"""The Gymnasium environment, for both back ends."""

import weakref
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from rollout import spaces
from rollout.actions import ActionSet, Chat
from rollout.config.schema import EnvConfig
from rollout.engine import Engine
from rollout.game import COMMON_KEYS
from rollout.owner import ThreadBound
from rollout.registry import TaskEntry

Observation = dict[str, Any]


def decoded(observation: Observation) -> Observation:
    """The observation as users get it, with the screenshot as an array."""
    if "screenshot" not in observation:
        return observation
    return {**observation, "screenshot": observation["screenshot"].pixels()}


class RolloutEnv(gym.Env[Observation, str]):
    """`reset` and `step` raise EpisodeFailure when something breaks; the next `reset` recovers."""

    def __init__(
        self, entry: TaskEntry, task_kwargs: Mapping[str, Any], config: EnvConfig, engine: Engine
    ) -> None:
        self._entry = entry
        self._task_kwargs = task_kwargs
        self._config = config
        self._engine = engine
        self._finalizer = weakref.finalize(self, engine.close)
        self.action_set: ActionSet = engine.backend.action_set
        keys = engine.backend.observation_keys
        asked = [key for kind in ("always", *config.observation) for key in keys.get(kind, ())]
        self.observation_space = spaces.observation_space([*COMMON_KEYS, *asked])
        self.action_space = spaces.ActionText()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        first = self._engine.reset(self._entry, seed, self._task_kwargs, self._config)
        return decoded(first.observation), first.info

    def step(self, action: str) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        last = self._engine.step(action)
        return decoded(last.observation), last.reward, last.terminated, last.truncated, last.info

    def close(self) -> None:
        self._engine.close()

    @property
    def task(self) -> Any:
        game = self._engine.game
        return game and ThreadBound(game.task, game.backend.owner)

    @property
    def chat(self) -> Chat | None:
        return self._engine.game.chat if self._engine.game else None

    @property
    def page(self) -> Any:
        """The active Playwright page, usable from any thread."""
        return self._handle("browser")

    @property
    def context(self) -> Any:
        return self.page and self.page.context

    @property
    def device(self) -> Any:
        return self._handle("android")

    def _handle(self, backend_name: str) -> Any:
        game = self._engine.game
        if game is None or game.backend.name != backend_name:
            return None
        return ThreadBound(game.backend.handle, game.backend.owner)
