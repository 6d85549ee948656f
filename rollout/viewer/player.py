"""What the page of `rollout play` can ask: one session, stepped by a person."""

import threading
from typing import Any

from rollout.api.pool import Pool
from rollout.core.errors import ConfigError, EpisodeFailure
from rollout.core.messages import as_png
from rollout.core.secrets import without_secrets
from rollout.core.text import as_json, storable
from rollout.core.types import Observation
from rollout.pool.session import Session
from rollout.report.pictures import shown_picture
from rollout.report.steps import COLUMNS, shown_step
from rollout.store.reader import Row
from rollout.viewer.server import Routes


class Player:
    def __init__(self, pool: Pool, output: str | None, archive: str | None) -> None:
        self._pool, self._output, self._archive = pool, output, archive
        self._session: Session | None = None
        self._lock = threading.Lock()
        self._state: Row = {}
        self.routes: Routes = {
            ("GET", "state"): lambda query: self._state,
            ("POST", "reset"): lambda body: self.reset(body["task"], body["seed"]),
            ("POST", "act"): lambda body: self.act(body["action"]),
        }

    def reset(self, task: str, seed: int) -> Row:
        """An episode under way is given up, and is not stored."""
        with self._lock:
            session, last = self._pool.session(task), self._session
            if last:
                last.close()
                self._state = self._state | {"ending": "There is no episode. Reset to start one."}
            self._session = session
            try:
                seen, info = session.reset(seed)
            except (EpisodeFailure, TimeoutError) as error:
                raise ConfigError(f"{task} could not be reset: {error}") from None
            platform = session.platform
            click, drag = (
                ("tap", "swipe") if platform.is_phone else ("mouse_click", "mouse_drag_and_drop")
            )
            self._state = {
                "task": task,
                "seed": seed,
                "goal": storable(seen["goal"]),
                "output": self._output,
                "archive": self._archive,
                "actions": platform.actions,
                "click": click,
                "drag": drag,
                "steps": [],
                "total": 0.0,
                "last": None,
                "ending": None,
                "now": _observed(seen) | {"task_info": _info(info["task_info"])},
            }
            return self._state

    def act(self, action: str) -> Row:
        with self._lock:
            state = self._state
            if self._session is None or state["ending"]:
                raise ConfigError("The episode has ended. Reset to start another.")
            try:
                seen, reward, *_, info = self._session.step(action)
            except EpisodeFailure as error:
                self._state = state | {"ending": f"The episode broke, and has no score. {error}"}
                return self._state
            row = {
                **dict.fromkeys(COLUMNS),
                **{key: info.get(key) for key in ("reward_components", "target_box", "targets")},
                **{key: _info(info[key]) for key in ("task_info", "reward_info")},
                "axtree_txt": state["now"].get("axtree_txt"),
                "action": storable(action),
                "action_error": seen["last_action_error"],
                "reward": reward,
            }
            self._state = state = state | {
                "now": _observed(seen),
                "last": shown_step(row, seen.get("axtree_txt")),
                "steps": [*state["steps"], row["action"]],
                "total": state["total"] + reward,
            }
            if episode := self._session.episode:
                outcome = "Solved" if episode.success else "Not solved"
                state["ending"] = (
                    f"{outcome}, with a reward of {state['total']:g} ({episode.stop_reason})."
                )
            return state


def _observed(seen: Observation) -> Row:
    shown = {key: seen.get(key) for key in ("url", "axtree_txt")}
    picture = seen.get("screenshot")
    return shown if picture is None else shown | shown_picture(as_png(picture))


def _info(info: Any) -> str | None:
    return as_json(without_secrets(info)) if isinstance(info, dict) and info else None
