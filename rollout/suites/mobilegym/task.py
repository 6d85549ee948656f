"""One episode of a MobileGym task."""

import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from rollout.core.errors import ActionError, EpisodeFailure, FailureKind, suggest
from rollout.core.types import ChatMessages, Goal, StopReason, Verdict
from rollout.rewards.facts import Ending
from rollout.suites.mobilegym.build import built_folder
from rollout.suites.mobilegym.harness import finish, harness_of
from rollout.suites.mobilegym.phone import HOST, SCREEN, phone_on, seal_databases
from rollout.tasks.base import AbstractBrowserTask
from rollout.tasks.datasets.answers import first_answer

if TYPE_CHECKING:
    from playwright.sync_api import Page

_Point = tuple[float, float]
_DECLARED = (StopReason.AGENT_DONE, StopReason.TASK_DONE)


class MobileGymTask(AbstractBrowserTask):
    """Its own class sets it up and judges it. Inputs go through its own harness's code."""

    offline = True
    emulate = {
        "viewport": {"width": SCREEN[0], "height": SCREEN[1]},
        "device_scale_factor": 3,
        "is_mobile": True,
        "has_touch": True,
    }

    def __init__(self, seed: int | None, checkout: Path, name: str, has_all_data: bool) -> None:
        super().__init__(seed)
        self._has_all_data = has_all_data
        self._checkout, self._harness, self.timeout = checkout, harness_of(checkout), 30_000
        self.static_sites = {HOST: built_folder(checkout)}
        self.emulate = {**self.emulate, "user_agent": self._harness.MobileGymEnv.MOBILE_USER_AGENT}
        # As its harness derives it, so that a seed gives the same problem on both.
        own_seed = ((seed or 0) ^ zlib.crc32(f"{name}:0".encode())) % 2**32
        self._task = self._harness.registry.get_by_id(name)(_seed=own_seed)
        self._phone: Any = None

    def setup(self, page: "Page") -> tuple[Goal, dict[str, Any]]:
        self._page, self._had_other_pages = page, False
        # Its browser app can open a second phone in a frame, whose writes are not watched.
        page.on("frameattached", lambda frame: setattr(self, "_had_other_pages", True))
        self._phone = phone_on(page, self._checkout, self._has_all_data)
        self._first, _ = finish(self._harness.Controller.setup(self._phone, self._task))
        if self._judge(self._first, None).passed:
            raise EpisodeFailure(FailureKind.TASK, "it passes untouched with this seed")
        return self._task.description, {}

    def validate(self, page: "Page", chat_messages: ChatMessages) -> Verdict:
        for other in page.context.pages[1:]:  # a link that opens a tab would be a second phone
            self._had_other_pages = True
            other.close()
        return 0.0, first_answer(chat_messages) is not None, "", {}

    def validate_end(
        self, page: "Page", chat_messages: ChatMessages, ending: Ending
    ) -> tuple[float, dict[str, Any]]:
        verdict = self._judge(finish(self._phone.get_observation()), first_answer(chat_messages))
        if verdict.judge_error:
            raise EpisodeFailure(FailureKind.TASK, f"its judge failed: {verdict.judge_error}")
        success = bool(verdict.passed and ending.stop_reason in _DECLARED)
        parts = {"goal": verdict.success, "clean": verdict.clean, "progress": verdict.progress}
        return float(success), {"success": success, **parts}

    def teardown(self) -> None:
        if self._phone:
            self._task.teardown(self._phone)
            self._keeps_databases = seal_databases(self._page) and not self._had_other_pages

    def on_tap(self, page: "Page", x: float, y: float) -> None:
        finish(self._phone._tap(x, y))

    def on_swipe(self, page: "Page", start: _Point, end: _Point, ms: float) -> None:
        if start == end:
            finish(self._phone._long_press(*start, duration=round(ms)))
        else:
            finish(self._phone._swipe(start, end, duration=round(ms)))

    def on_type(self, page: "Page", text: str) -> None:
        """A last newline is how models ask for Enter."""
        finish(self._phone._type_text(text.removesuffix("\n")))
        if text.endswith("\n"):
            self.on_enter(page)

    def on_enter(self, page: "Page") -> None:
        finish(self._phone._enter())

    def on_back(self, page: "Page") -> None:
        finish(self._phone._back())

    def on_home(self, page: "Page") -> None:
        finish(self._phone._home())

    def on_app_switch(self, page: "Page") -> None:
        finish(self._phone._recent())

    def on_open_app(self, page: "Page", name: str) -> None:
        ids = self._phone.APP_NAME_MAP
        if (name := name.strip()) not in ids and name.lower() not in ids.values():
            raise ActionError(f"There is no app {name!r:.80}. {suggest(name[:80], ids)}")
        # Some of its names are of apps that it lacks, for which it would wait a minute.
        finish(self._phone._open_app(name, timeout_ms=3000))

    def _judge(self, last: Any, answer: str | None) -> Any:
        result = SimpleNamespace(agent_answer=answer)
        return finish(self._harness.Evaluator().evaluate(self._task, self._first, last, result))
