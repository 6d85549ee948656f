"""An emulator of our own, or a running device, as a back end."""

import socket
import time
from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollout.actions.sets import Actions, Chat
from rollout.backends.android import claims, uitree
from rollout.backends.android.actions import AndroidActions
from rollout.backends.android.device import Device, wait_for
from rollout.backends.android.emulator import Emulator
from rollout.backends.android.logs import LogReader, clear_log
from rollout.backends.base import Backend
from rollout.backends.marks import draw_marks
from rollout.backends.screenshot import Screenshot
from rollout.config.schema import AndroidConfig, Limits
from rollout.errors import EpisodeFailure, FailureKind
from rollout.types import Goal

_BOOTED, _INSTALLED = "rollout-booted", "rollout-installed"
_ATTACH_S = 10.0


class AndroidBackend(Backend):
    """One emulator that it boots itself, or one running device that it claims."""

    config: AndroidConfig
    config_class = AndroidConfig
    actions_class = AndroidActions
    observation_keys = {
        "always": ("url", "activity"),
        "axtree": ("axtree_txt", "focused_element_bid"),
        "screenshot": ("screenshot",),
        "set_of_marks": ("set_of_marks",),
    }

    def __init__(self, config: AndroidConfig, limits: Limits) -> None:
        self.launch_s = config.launch_s
        self._device: Device | None = None
        self._emulator: Emulator | None = None
        self._claim: socket.socket | None = None
        #: The task whose `install` ran last. Another's may undo it, as by turning the screen.
        self._installed: str | None = None
        self._views: list[uitree.View] | None = None
        self._frame: NDArray[np.uint8] | None = None
        super().__init__(config, limits)

    @property
    def handle(self) -> Device:
        assert self._device, "not launched"
        return self._device

    def launch(self) -> None:
        if self._device and self.fault():
            self.close()
        if self._device:
            return
        self._installed = None
        if self.config.devices:
            self._attach()
            return
        self._emulator = Emulator(self.config)
        self._use("127.0.0.1", self._emulator.launch())
        self._await_boot(self.config.boot_s)
        if self.config.reset == "snapshot":
            self._snapshot("save", _BOOTED)

    def prepare(self, task_id: str, seed: int, task: Any, kinds: Collection[str]) -> None:
        self._task_id, self._task, self._kinds = task_id, task, kinds
        if self.config.reset == "snapshot":
            self._snapshot("load", _INSTALLED if self._installed == task_id else _BOOTED)

    def actions(self, chat: Chat) -> Actions:
        self._actions = AndroidActions(chat, self.handle)
        return self._actions

    def setup(self, task: Any) -> tuple[Goal, dict[str, Any]]:
        if self._task_id != self._installed:
            self._installed = None  # if it breaks half way, no task is installed
            task.install(self.handle)
            if self.config.reset == "snapshot":
                self._snapshot("save", _INSTALLED)
            self._installed = self._task_id
        clear_log(self.handle)
        outcome = task.setup(self.handle)
        self.settle()
        self._log = LogReader(self.handle)
        self._framework_pid = self.handle.framework_pid()
        return outcome  # type: ignore[no-any-return]

    def perform(self, actions: Actions, name: str, arguments: dict[str, Any]) -> None:
        self._actions.expected_text = None
        getattr(actions, name)(**arguments)

    def settle(self) -> str:
        self._views = self._frame = None
        if {"axtree", "set_of_marks"} & {*self._kinds}:
            return self._check_typing(self._current_views())  # a dump waits until the UI is idle
        if "screenshot" in self._kinds:
            deadline = time.monotonic() + self.config.settle_s
            self._frame = self.handle.screenshot()
            while time.monotonic() < deadline:
                before, self._frame = self._frame, self.handle.screenshot()
                # Every eighth row tells a moving screen, at an eighth of the cost.
                if np.array_equal(before[::8], self._frame[::8]):
                    break
        return ""

    def observe(self, kinds: Collection[str]) -> dict[str, Any]:
        self._activity = self.handle.activity()
        observation: dict[str, Any] = {"url": self._activity, "activity": self._activity}
        if "axtree" in kinds:
            views = self._current_views()
            self._actions.views = {view.bid: view for view in views}
            right, bottom = (max(view.bounds[side] for view in views) for side in (2, 3))
            if right > self._actions.size[0] or bottom > self._actions.size[1]:  # it has turned
                self._actions.size = self._actions.size[::-1]
            observation["axtree_txt"] = uitree.to_text(views, self._activity)
            focused = (view.bid for view in views if "focused" in view.flags)
            observation["focused_element_bid"] = next(focused, "")
        if "screenshot" in kinds:
            frame = self.handle.screenshot() if self._frame is None else self._frame
            self._actions.size = (frame.shape[1], frame.shape[0])
            observation["screenshot"] = Screenshot(pixels=frame)
        if "set_of_marks" in kinds:
            observation["set_of_marks"] = self._marked(observation.get("screenshot"))
        if self.handle.framework_pid() != self._framework_pid:
            raise EpisodeFailure(FailureKind.DEVICE, "Android's system_server has restarted")
        return observation

    def costly_facts(self) -> dict[str, Callable[[], Any]]:
        return {
            "screen_text": lambda: "\n".join(
                text for view in self._current_views() if (text := view.text or view.description)
            ),
            "log_lines": lambda: [asdict(line) for line in self._log.new_lines()],
        }

    def truncation(self) -> str | None:
        return self._task._truncation(self.handle, self._activity, self.config.away_steps)  # type: ignore[no-any-return]

    def fault(self) -> str | None:
        exit_cause = self._emulator.exit_cause() if self._emulator else None
        return exit_cause or (self._device.fault if self._device else None)

    def is_lost(self) -> bool:
        has_exited = self._emulator and self._emulator.exit_cause()
        return bool(has_exited or not self._device or self._device.is_gone)

    def abort(self) -> None:
        if device := self._device:
            device.fault = device.fault or "it was closed"
            device.disconnect()
        if emulator := self._emulator:
            emulator.stop()
        if claim := self._claim:
            claim.close()

    def close(self) -> None:
        self.abort()
        self._device = self._emulator = self._claim = None

    def _marked(self, screenshot: Screenshot | None) -> Screenshot:
        screenshot = screenshot or Screenshot(pixels=self.handle.screenshot())
        self._actions.views = {view.bid: view for view in self._current_views()}
        boxes = {}
        for bid, view in self._actions.views.items():
            if view.flags & {"clickable", "long-clickable", "checkable"} or view.role == "textbox":
                left, top, right, bottom = view.bounds
                boxes[bid] = (left, top, right - left, bottom - top)
        marked = draw_marks(screenshot, boxes)
        height, width, _ = marked.pixels().shape
        self._actions.size = (width, height)
        return marked

    def _use(self, host: str, port: int) -> None:
        self._device = Device(host, port, self.config.adb_keys, self.limits.step_s)

    def _attach(self) -> None:
        causes: dict[str, str] = {}

        def attached() -> bool:
            for host, port, self._claim in claims.unclaimed_devices(self.config.devices):  # noqa: B020
                self._use(host, port)
                if (cause := self.handle.try_to_connect()) is None:
                    return True
                causes[self.handle.address] = cause
                self.close()
            return False

        if not wait_for(attached, min(_ATTACH_S, self.config.boot_s)):
            told = "; ".join(f"{address}: {cause}" for address, cause in causes.items())
            mend = ". Check android.devices, and that the device is on and listens there"
            cause = told + mend if told else "every device has another owner"
            raise EpisodeFailure(FailureKind.DEVICE, cause)

    def _await_boot(self, timeout_s: float) -> None:
        cause = None

        def ready() -> bool:
            nonlocal cause
            if fault := self.fault():
                raise EpisodeFailure(FailureKind.DEVICE, fault)
            return (cause := self.handle.try_to_connect()) is None

        if not wait_for(ready, timeout_s):
            late = f"the emulator did not boot in {timeout_s:g} s (android.boot_s): {cause}"
            raise EpisodeFailure(FailureKind.DEVICE, late)

    def _snapshot(self, verb: str, name: str) -> None:
        assert self._emulator, "snapshots need an emulator of our own"
        # A connection would be saved with the rest, and be dead once loaded.
        self.handle.disconnect()
        try:
            self._emulator.snapshot(verb, name)
        except OSError as error:
            raise EpisodeFailure(FailureKind.DEVICE, str(error)) from error
        self._await_boot(self.limits.step_s)

    def _current_views(self) -> list[uitree.View]:
        self._views = self._views or self.handle.views()
        return self._views

    def _check_typing(self, views: list[uitree.View]) -> str:
        expected, self._actions.expected_text = self._actions.expected_text, None
        # An empty field shows its hint, and a password field shows dots.
        for view in views if expected else ():
            is_plain_field = view.role == "textbox" and "password" not in view.flags
            if is_plain_field and "focused" in view.flags and view.text != expected:
                return f"The field holds {view.text!r:.200}, not {expected!r:.200}."
        return ""
