"""An emulator of our own, or a running device, as a back end."""

import contextlib
import math
import socket
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollout.actions.sets import Actions, Chat
from rollout.backends.android import uitree
from rollout.backends.android.actions import AndroidActions
from rollout.backends.android.device import Device
from rollout.backends.android.keyboard import focused_field
from rollout.backends.android.launching import boot, claims, sdk
from rollout.backends.android.launching.emulator import Emulator
from rollout.backends.android.logs import LogReader, clear_log
from rollout.backends.android.shell import wait_for
from rollout.backends.android.uiserver import ServerError
from rollout.backends.base import Backend
from rollout.backends.marks import draw_marks, draw_note
from rollout.backends.screenshot import Screenshot
from rollout.config.schema import AndroidConfig, Limits
from rollout.core.errors import ConfigError, EpisodeFailure, FailureKind
from rollout.core.types import Goal

_BOOTED, _INSTALLED = "rollout-booted", "rollout-installed"
_ATTACH_S = 10.0
_BETWEEN_READS_S = 0.15
_SECURE = "This window does not allow screenshots."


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
        self._acted_at = -math.inf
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
        self._boot()
        if self.config.reset == "snapshot":
            self.handle.tree.start_server()  # so that it is in the snapshot
            self._snapshot("save", _BOOTED)

    @contextlib.contextmanager
    def changing_for_good(self) -> Iterator[Device]:
        """Gives the device, outside any episode. What is done to an AVD is kept in it."""
        with contextlib.closing(self):
            if self.config.devices:
                self._attach()
                yield self.handle
                return
            sdk.find_emulator(self.config)
            folder = sdk.find_avd(self.config)[1]
            with boot.turn_to_launch(folder, self.config.boot_s), self._writable_boot():
                yield self.handle

    def prepare(self, task_id: str, seed: int, task: Any, kinds: Collection[str]) -> None:
        self._task_id, self._task, self._kinds = task_id, task, kinds
        if self.config.reset == "snapshot":
            self._snapshot("load", _INSTALLED if self._installed == task_id else _BOOTED)
        tree = self.handle.tree
        tree.begin_episode()
        self._acted_at = -math.inf
        if tree.has_server:
            with contextlib.suppress(ServerError):
                if tree.server.call("getClipboard", timeout_s=_ATTACH_S):
                    tree.server.call("setClipboard", None, "", timeout_s=_ATTACH_S)

    def actions(self, chat: Chat) -> Actions:
        self._actions = AndroidActions(chat, self.handle, self._task._activity_of_app)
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
        self._check_readable()
        self._log = LogReader(self.handle)
        self._framework_pid = self.handle.framework_pid()
        return outcome  # type: ignore[no-any-return]

    def perform(self, actions: Actions, name: str, arguments: dict[str, Any]) -> None:
        self._actions.expected, self._acted_at = None, time.monotonic()
        getattr(actions, name)(**arguments)

    def settle(self) -> str:
        self._views = self._frame = None
        if {"axtree", "set_of_marks"} & {*self._kinds}:
            deadline, views = time.monotonic() + self.config.settle_s, self._current_views()
            # A dump waits until the screen is idle, but the server does not.
            while views and self.handle.tree.has_server and time.monotonic() < deadline:
                time.sleep(_BETWEEN_READS_S)
                earlier, self._views = views, None
                if (views := self._current_views()) == earlier:
                    break
            return self._check_typing(views)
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
        notes = []
        if "screenshot" in kinds:
            frame = self.handle.screenshot() if self._frame is None else self._frame
            observation["screenshot"] = Screenshot(pixels=frame)
            if self.handle.is_secure:
                notes.append(_SECURE)
                observation["screenshot"] = draw_note(observation["screenshot"], _SECURE)
            else:
                self._actions.size = (frame.shape[1], frame.shape[0])
        if "axtree" in kinds:
            views = self._current_views()
            self._actions.views = {view.bid: view for view in views}
            right, bottom = (max((x.bounds[side] for x in views), default=0) for side in (2, 3))
            is_turned = right > self._actions.size[0] or bottom > self._actions.size[1]
            if is_turned and ("screenshot" not in kinds or self.handle.is_secure):
                self._actions.size = self._actions.size[::-1]
            if not views:
                notes.append(f"This screen gives no UI tree: {self.handle.tree.problem}")
            observation["axtree_txt"] = uitree.to_text(views, self._activity, notes)
            focused = (view.bid for view in views if "focused" in view.flags)
            observation["focused_element_bid"] = next(focused, "")
        if "set_of_marks" in kinds:
            observation["set_of_marks"] = self._marked(observation.get("screenshot"))
        if self.handle.framework_pid() != self._framework_pid:
            raise EpisodeFailure(FailureKind.DEVICE, "Android's system_server has restarted")
        self.handle.tree.begin_step()
        return observation

    def costly_facts(self) -> dict[str, Callable[[], Any]]:
        return {
            "screen_text": lambda: "\n".join(
                text for view in self._current_views() if (text := view.text or view.description)
            ),
            "log_lines": lambda: [asdict(line) for line in self._log.new_lines()],
        }

    def stored_facts(self, kinds: Collection[str]) -> Collection[str]:
        # The text comes with the UI tree, which is slow to read for that alone.
        return ("screen_text", "log_lines") if "axtree" in kinds else ("log_lines",)

    def truncation(self) -> str | None:
        return self._task._truncation(self.handle, self._activity, self.config.away_steps)  # type: ignore[no-any-return]

    def fault(self) -> str | None:
        exit_cause = self._emulator.exit_cause() if self._emulator else None
        return exit_cause or (self._device.fault if self._device else None)

    def is_lost(self) -> bool:
        if not self._device or (self._emulator and self._emulator.has_crashed):
            return True
        # An agent can reach "Power off", "Restart" and the switches that adb depends on.
        may_be_the_agents = time.monotonic() < self._acted_at + self.limits.step_s
        has_exited = self._emulator and self._emulator.exit_cause()
        return bool(has_exited or self._device.is_gone) and not may_be_the_agents

    def abort(self) -> None:
        if device := self._device:
            device.fault = device.fault or "it was closed"
            device.disconnect()
        if emulator := self._emulator:
            emulator.stop()
        if claim := self._claim:
            claim.close()

    def close(self) -> None:
        if self._claim and self._device:  # the server takes calls from anyone on its network
            with contextlib.suppress(EpisodeFailure, ConfigError):
                self._device.tree.server.stop()
        self.abort()
        self._device = self._emulator = self._claim = None

    def _check_readable(self) -> None:
        """Raises if the first screen cannot be read, since no agent can have caused that."""
        device = self.handle
        if {"axtree", "set_of_marks"} & {*self._kinds} and not self._current_views():
            raise EpisodeFailure(FailureKind.DEVICE, f"no UI tree: {device.tree.problem}")
        if "screenshot" in self._kinds:
            self._frame = device.screenshot() if self._frame is None else self._frame
            if device.is_secure and "SECURE" not in device.read("dumpsys window windows"):
                raise EpisodeFailure(FailureKind.DEVICE, "screencap gives nothing")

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
        config = self.config
        # The server is open to whoever can reach the device.
        may_serve = host in ("localhost", "127.0.0.1") or "ui_server" in config.model_fields_set
        serves = config.ui_server and may_serve
        self._device = Device(host, port, config.adb_keys, self.limits.step_s, serves)

    def _boot(self) -> None:
        sdk.find_emulator(self.config)  # an AVD cannot be made without it, so it is named first
        config, folder = self.config, sdk.find_avd(self.config)[1]
        with boot.turn_to_launch(folder, config.launch_s - config.boot_s):
            if boot.is_new(folder):
                with boot.first_boot(folder), self._writable_boot():
                    pass
            emulator = self._start_emulator(is_first_boot=False)
        boot.await_boot(emulator, self.handle, config.boot_s)
        boot.after_boot(self.handle)

    @contextlib.contextmanager
    def _writable_boot(self) -> Iterator[None]:
        emulator = self._start_emulator(is_first_boot=True)
        boot.await_boot(emulator, self.handle, self.config.boot_s)
        yield
        self.handle.shell("sync")
        self.handle.disconnect()
        emulator.shut_down()

    def _start_emulator(self, is_first_boot: bool) -> Emulator:
        self._emulator = emulator = Emulator(self.config)
        self._use("127.0.0.1", emulator.launch(is_first_boot))
        return emulator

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

    def _snapshot(self, verb: str, name: str) -> None:
        assert self._emulator, "snapshots need an emulator of our own"
        # A connection would be saved with the rest, and be dead once loaded.
        self.handle.disconnect()
        try:
            self._emulator.snapshot(verb, name)
        except OSError as error:
            raise EpisodeFailure(FailureKind.DEVICE, str(error)) from error
        boot.await_boot(self._emulator, self.handle, self.limits.step_s)

    def _current_views(self) -> list[uitree.View]:
        if self._views is None:
            self._views = self.handle.views()
        return self._views

    def _check_typing(self, views: list[uitree.View]) -> str:
        expected, self._actions.expected = self._actions.expected, None
        if expected and (field := focused_field(views)):
            text, fits = expected
            if text and not fits(field.text, text):  # an empty field shows its hint
                return f"The field holds {field.text!r:.200}, not {text!r:.200}."
        return ""
