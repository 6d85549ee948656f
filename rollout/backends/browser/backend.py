"""Chromium as a back end."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import Page

from rollout.actions.sets import Actions, Chat
from rollout.backends.base import Backend, DevToolsAccess
from rollout.backends.browser.acting.actions import BrowserActions
from rollout.backends.browser.acting.oracle import OracleWatch
from rollout.backends.browser.acting.phone import PhoneActions
from rollout.backends.browser.chromium.devtools import ProtocolError
from rollout.backends.browser.chromium.process import NoSandboxError
from rollout.backends.browser.chromium.tab import TAB_CRASHED
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.isolation.dialogs import OpenDialog
from rollout.backends.browser.isolation.reuse import ContextKeeper
from rollout.backends.browser.isolation.slot import BrowserSlot
from rollout.backends.browser.isolation.stored_state import apply_state
from rollout.backends.browser.network.captures import Captures
from rollout.backends.browser.observing.observe import Observer, Reading
from rollout.backends.browser.observing.stopped import observe_stopped
from rollout.backends.browser.outage import OutageWatch, blame_site, check_start_page
from rollout.backends.browser.settings import BrowserSettings, check_unchanged, resolve
from rollout.backends.browser.timing.pacing import Pacer
from rollout.backends.browser.timing.resting import Resting
from rollout.backends.browser.window.notes import further_notes, notes_for_the_tree
from rollout.backends.screenshot import Screenshot
from rollout.backends.turns import TURNS
from rollout.config.schema import BrowserConfig, Limits
from rollout.core.errors import ActionError, EpisodeFailure, FailureKind
from rollout.core.types import ChatMessages, Goal, Verdict

_Result = TypeVar("_Result")
_NO_INPUT = ("noop", "end_episode", "invalid_reply", "send_msg_to_user", "report_infeasible")
_READ_ATTEMPTS = 10


class BrowserBackend(Backend):
    """A slot in a Chromium. An episode gets the last one's tab, wiped, or else a new context."""

    config: BrowserConfig
    episode_settings: BrowserSettings
    config_class = BrowserConfig
    actions_class = BrowserActions
    failure_kind = FailureKind.BROWSER
    handle_name = "page"
    observation_keys = {
        "always": (
            "url",
            "open_pages_urls",
            "open_pages_titles",
            "active_page_index",
            "focused_element_bid",
            "notes",
        ),
        "axtree": ("axtree_object", "axtree_txt"),
        "dom": ("dom_object", "extra_element_properties"),
        "screenshot": ("screenshot",),
        "set_of_marks": ("set_of_marks",),
    }

    def __init__(self, config: BrowserConfig, limits: Limits) -> None:
        self._slot: BrowserSlot | None = None
        self._acted, self._resting = False, Resting()
        self._oracle: OracleWatch | None = None
        self._task: Any = None
        #: The episode has been set up, and may still get a step.
        self._is_playing = False
        super().__init__(config, limits)

    @property
    def context(self) -> TabbedContext:
        assert self._slot and self._keeper.context, "no episode"
        return self._keeper.context

    @property
    def handle(self) -> Page:
        return self.context.page

    def idle(self) -> None:
        if self._slot:
            self._slot.pump()
            if self._keeper.context and self.context.rests:
                self._resting.rest_if_due(self.context.tabs)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        self._hold_dialogs(False)
        try:
            with self._resting.suspended():
                yield
        finally:
            self._hold_dialogs(self._is_playing)

    def launch(self) -> None:
        if self._slot and not self._slot.is_fit:
            self.close()
        if self._slot is None:
            self._slot = BrowserSlot(self.config, self.log)
            self._keeper = ContextKeeper(self._slot)
            try:
                self._slot.launch()
            except NoSandboxError:
                self.close()
                self.launch()

    def turn(self, patience_s: float) -> contextlib.AbstractContextManager[None]:
        return TURNS.take(patience_s) if self.config.is_shared else super().turn(patience_s)

    def resolve_settings(self, task_id: str, task: Any, kinds: Collection[str]) -> BrowserSettings:
        assert self._slot, "not launched"
        defaults = self.settings_for(task)
        return resolve(defaults, self.config, task_id, task, kinds, self._slot.devices)

    def prepare(self, task_id: str, seed: int, task: Any, kinds: Collection[str]) -> None:
        assert self._slot, "not launched"
        settings, self._task, self._oracle = self.episode_settings, task, None
        self._needs_bids = False
        self._last_verdict: Verdict | None = None
        self._seen_dialog: OpenDialog | None = None
        self._last_seen: dict[str, Any] = {}
        self._keeper.make_room(settings)
        self._slot.begin_episode(settings, seed, self.access)
        captures = Captures(self.config, task_id, seed)
        self._slot.router.bodies = captures.bodies
        self._keeper.begin_episode(settings, captures)
        self.context.rests = settings.rests
        self._pacer = Pacer(
            self.context,
            self.limits.step_s,
            seed,
            settings.page_date,
            lambda: self._actions.deadline,
        )

    def cold_start(self) -> str | None:
        return self._keeper.cold_start

    def devtools_access(self) -> DevToolsAccess | None:
        if not self.config.cdp:
            return None
        context, slot = self.context, self.context.slot

        def use_tab(target: str) -> None:
            context.guest_target = target
            slot.note_input()

        context_id, check_url = context.first_tab.context_id, slot.router.guard.check_goto
        return DevToolsAccess(slot.chromium.socket_path, context_id, check_url, use_tab)

    def actions(self, chat: Chat) -> Actions:
        settings = self.episode_settings
        kind = PhoneActions if settings.platform.is_phone else BrowserActions
        subsets = settings.action_set.subsets
        self._actions = kind(chat, self.context, self._task, self._pacer.clock, subsets)
        self._window = self._actions.window
        return self._actions

    def setup(self, task: Any) -> tuple[Goal, dict[str, Any]]:
        context, page, settings = self.context, self.handle, self.episode_settings
        guard = context.slot.router.guard
        context.tab.forget_pending()
        context.tab.answered.clear()
        guard.learning = True
        if settings.archive:
            apply_state(page, settings.archive.state)
        try:
            with self._pacer.time_running(settings.setup_needs_time):
                outcome = task.setup(page)
        except PlaywrightError as error:
            blame_site(error, context.slot.take_unrecorded())
            raise
        self._pacer.finish_step(paint=False)
        check_start_page(context)
        check_unchanged(settings, task)
        context.waits.clear()
        self._outages = OutageWatch(context)
        for server in (each for tab in context.tabs for each in tab.answered.copy()):
            guard.trust(server)  # the guard does not see what a renderer has cached
        if settings.reusable_page and not settings.single_use:
            with contextlib.suppress(ProtocolError):
                context.tab.call("Page.resetNavigationHistory")
        guard.learning = self._acted = False
        # BrowserGym's tasks ask for a scale by setting it on the page.
        scale = vars(page).pop("_bgym_scale_factor", settings.scale_factor)
        self._window.scale = scale * self.config.screenshot_scale
        self._is_playing, self._tabs_before = True, [*context.tabs]
        return outcome  # type: ignore[no-any-return]

    def perform(self, actions: Actions, name: str, arguments: dict[str, Any]) -> None:
        context, dialogs = self.context, self.context.slot.dialogs
        if self.config.dialogs == "agent" and not self._last_verdict:
            # Rewards read its info even if this action stops the page.
            self.validate(self._task, actions.chat.messages)
        self._hold_dialogs(True)
        if not self._acted:
            self._begin_step()
            if dialogs.open not in (None, self._seen_dialog) and name not in _NO_INPUT:
                raise ActionError("A dialog has opened since the last screen, so nothing was done.")
        elif error := self._settled(lambda: self._pacer.settle(self._actions.needs_paint)):
            raise ActionError(error)
        else:
            actions.check_time_left(0)
        if name != "noop":
            self._window.hovering = None
            context.slot.note_input()
        if is_by_bid := bool(arguments.keys() & {"bid", "from_bid"}):
            self._window.leave(keeps_popup=name == "press")
        try:
            with context.devtools.until(lambda: dialogs.open):
                if not dialogs.open:
                    context.sync_tabs(0)
                    if is_by_bid and not context.marks.frames:
                        self._needs_bids = True
                        self._read(lambda observer: observer.observe(()))
                    context.offer_clipboard()
                getattr(actions, name)(**arguments)
        except (PlaywrightError, ProtocolError) as error:
            if fault := self.fault():
                raise EpisodeFailure(FailureKind.BROWSER, fault) from error
            if not context.tab.closed:  # as when a click closes its own pop-up
                raise ActionError(f"{type(error).__name__}: {error!s:.1500}") from None
        if self.config.slow_mo:
            self._pause(self.config.slow_mo / 1000)

    def cheat(self, task: Any, messages: ChatMessages) -> None:
        self._dismiss_dialog()
        tab = self.context.tab
        for frame in {*self.context.marks.frames, *tab.contexts}:
            with contextlib.suppress(ProtocolError):
                tab.answer(tab.ask("limitText", False, frame=frame))
        self.context.slot.note_input()
        self._oracle = OracleWatch(self.context, task)
        with self._pacer.time_running(True):
            super().cheat(task, messages)

    def settle(self) -> str:
        if not self._acted:
            self._actions.needs_paint = True
            self._window.events.clear()
        self._acted = False
        self._actions.new_keys.clear()
        self._hold_dialogs(not self._oracle)
        if self.config.pre_observation_delay:
            self._pause(self.config.pre_observation_delay)
        error = self._settled(lambda: self._pacer.finish_step(self._actions.needs_paint))
        self._hold_dialogs(False)
        self._outages.check()
        slot, oracle, self._oracle = self.context.slot, self._oracle, None
        error = slot.router.take_blocked() or slot.downloads.take_refusal() or error
        return (oracle and oracle.finding()) or error

    def await_pending(self) -> None:
        self._dismiss_dialog()  # since the last verdict has to read the page
        self._pacer.await_pending()

    def validate(self, task: Any, messages: ChatMessages) -> Verdict:
        context = self.context
        if context.slot.dialogs.open:
            return 0.0, False, "", self._last_verdict[-1] if self._last_verdict else {}
        context.detach_sessions()
        if not self.episode_settings.reusable_page or context.page.url != context.tab.url:
            context.slot.catch_up()
        context.offer_clipboard()
        vars(context.page)["downloads"] = context.slot.downloads.with_files()
        with context.keeping_active_tab():
            self._last_verdict = verdict = super().validate(task, messages)
        return verdict

    def observe(self, kinds: Collection[str]) -> dict[str, Any]:
        context, window = self.context, self._window
        self._seen_dialog = context.slot.dialogs.open
        if self.config.cdp and not self._seen_dialog:
            context.sync_tabs(0)
        if self._seen_dialog:
            notes = [*notes_for_the_tree(context, window)]
            size = [round(side * window.scale) for side in window.size]
            seen = observe_stopped(self._last_seen, kinds, context.tabs, context.tab, notes, size)
        else:
            seen = self._read(lambda observer: observer.observe(kinds))
            if self.config.dialogs == "agent":
                self._last_seen = self._last_seen | seen
        further = further_notes(context, window, self._tabs_before, seen["open_pages_titles"])
        seen["notes"] = (*notes_for_the_tree(context, window), *further)
        return {k: window.painted(v) if isinstance(v, Screenshot) else v for k, v in seen.items()}

    def costly_facts(self) -> dict[str, Callable[[], Any]]:
        def screen_text() -> str:
            # Not the dialog's, since its question would pass for the deed.
            return "" if self.context.slot.dialogs.open else self._read(Observer.screen_text)

        return {"screen_text": screen_text, "log_lines": list}

    def stored_facts(self, kinds: Collection[str]) -> Collection[str]:
        return ("screen_text", "log_lines")

    def step_facts(self) -> dict[str, Any]:
        self._tabs_before = [*self.context.tabs]
        return {
            "dialogs": [dialog for tab in self.context.tabs for dialog in tab.take_dialogs()],
            "unrecorded": self.context.slot.take_unrecorded(),
            "downloads": self.context.slot.downloads.take_new(),
            "waited_for": self._pacer.take_longest_wait(),
        }

    def now(self) -> float:
        return clock.ms / 1000 if (clock := self._pacer.clock) else time.monotonic()

    def virtual_time(self) -> tuple[int | None, bool]:
        return (clock.ms, clock.slipped) if (clock := self._pacer.clock) else (None, False)

    def fault(self) -> str | None:
        return self._slot.fault() if self._slot else None

    def is_lost(self) -> bool:
        return self.fault() != TAB_CRASHED  # a page can run its own tab out of memory

    def before_teardown(self) -> None:
        self._is_playing = False
        if slot := self._slot:
            slot.dialogs.hold(False)
            slot.dialogs.answer(False)

    def finish(self) -> None:
        if self._slot:
            self._slot.leftovers.keeps_databases = getattr(self._task, "_keeps_databases", False)
            self._keeper.end_episode()

    def abort(self) -> None:
        if slot := self._slot:
            slot.abort()

    def close(self) -> None:
        slot, self._slot = self._slot, None
        if slot:
            slot.close()

    def _pause(self, seconds: float) -> None:
        self.context.devtools.pause(seconds)

    def _hold_dialogs(self, is_holding: bool) -> None:
        if self._slot:
            self._slot.dialogs.hold(is_holding)

    def _dismiss_dialog(self) -> None:
        if (dialogs := self.context.slot.dialogs).open:
            dialogs.answer(False)
            self._pacer.settle(paint=True)

    def _settled(self, settle: Callable[[], str]) -> str:
        """Settles, unless a dialog stops the page first. Returns an action error, if any."""
        error, dialogs = "", self.context.slot.dialogs
        with self.context.devtools.until(lambda: dialogs.open):
            if not dialogs.open:
                error = settle()
                self._window.refresh()
        return error

    def _begin_step(self) -> None:
        self._window.events.clear()
        self._acted, self._actions.needs_paint = True, False
        self.context.slot.router.take_blocked()
        for tab in self.context.tabs:
            tab.forget_pending()
            tab.file_request = None

    def _read(self, read: Callable[[Observer], _Result]) -> _Result:
        """Reads the active tab, and starts again if its document is replaced meanwhile."""
        context, marking = self.context, self.episode_settings.marking
        # Only marking finds the text and the controls in a closed shadow root.
        self._needs_bids |= "closed root" in context.tab.traces
        for _ in range(_READ_ATTEMPTS):
            notes = [*notes_for_the_tree(context, self._window)]
            scale = self._window.scale * context.tab.zoom
            reading = Reading(marking, scale, self._window.size, self._needs_bids, notes)
            observer = Observer(context.marks, context.tabs, self.config, reading)
            try:
                return read(observer)
            except ProtocolError as error:
                cause = f"the page could not be read: {error}"
                self._pacer.settle(paint=False)
        raise EpisodeFailure(FailureKind.BROWSER, cause)
