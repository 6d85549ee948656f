"""One episode of an AndroidWorld task."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollout.core.types import ChatMessages, Goal, Verdict
from rollout.rewards.facts import Ending
from rollout.suites.android_world.apps import check_apps
from rollout.suites.android_world.harness import drawing_from, harness_of, instance_of
from rollout.tasks.base import AbstractAndroidTask

if TYPE_CHECKING:
    from rollout.backends.android.device import Device


class AndroidWorldTask(AbstractAndroidTask):
    """Its own class sets it up, judges it and tears it down. `apps` are those of the whole run."""

    def __init__(self, seed: int | None, checkout: Path, name: str, apps: Sequence[str]) -> None:
        super().__init__(seed)
        self._checkout, self._apps, self._harness = checkout, apps, harness_of(checkout)
        self._task, self._draws = instance_of(checkout, name, seed or 0)
        self._env: Any = None

    def install(self, device: "Device") -> None:
        check_apps(device, self._checkout, self._apps)

    def setup(self, device: "Device") -> tuple[Goal, dict[str, Any]]:
        from rollout.suites.android_world.env import env_on

        self._env = env_on(device, self._harness)
        with drawing_from(self._draws):
            self._task.initialize_task(self._env)
        if self._task.start_on_home_screen:
            device.press_keys("KEYCODE_HOME")
        return self._task.goal, {}

    def validate(self, device: "Device", chat_messages: ChatMessages) -> Verdict:
        return 0.0, False, "", {}

    def validate_end(
        self, device: "Device", chat_messages: ChatMessages, ending: Ending
    ) -> tuple[float, dict[str, Any]]:
        if not ending.stop_reason.is_terminal:
            return 0.0, {"success": False}
        self._env.interaction_cache = ending.answer or ""
        self._env.controller.needs_a_screen = True
        try:
            score = float(self._task.is_successful(self._env))
        finally:
            self._env.controller.needs_a_screen = False
        device.read("true")  # raises if the judge has swallowed the loss of the device
        return score, {"success": score > 0.5}

    def teardown(self) -> None:
        if self._env:
            self._task.tear_down(self._env)

    def _activity_of_app(self, name: str) -> str | None:
        return self._harness.adb_utils.get_adb_activity(name)  # type: ignore[no-any-return]
