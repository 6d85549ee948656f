"""Gives an episode the last one's context, wiped, or else a new one."""

from copy import copy
from typing import NamedTuple

from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.isolation.slot import BrowserSlot
from rollout.backends.browser.isolation.wiping import wipe
from rollout.backends.browser.network.cache import CacheContents
from rollout.backends.browser.network.captures import Captures
from rollout.backends.browser.settings import BrowserSettings
from rollout.core.types import FIRST_START

_OTHER_SETTINGS = "the task wants other settings than the last"


class _Spare(NamedTuple):
    """A wiped context that waits for the next episode of its platform."""

    context: TabbedContext
    settings: BrowserSettings
    cache: CacheContents


class ContextKeeper:
    """Keeps a slot's context between episodes, for as long as nothing can pass between them."""

    def __init__(self, slot: BrowserSlot) -> None:
        self._slot = slot
        self.context: TabbedContext | None = None
        self._settings: BrowserSettings
        self._spare: _Spare | None = None
        #: Why the episode got a new context, if it did.
        self.cold_start: str | None = FIRST_START

    def make_room(self, settings: BrowserSettings) -> None:
        """Closes the kept context, or wipes it further, if the next episode needs that."""
        if self.context or self._spare:
            self._swap_if_other_platform(settings)
        if context := self.context:
            if settings.single_use or settings.context != self._settings.context:
                reason = settings.single_use or _OTHER_SETTINGS
                self._close(context, reason)
            elif context.retired_at is not None and not settings.reusable_page:
                self._wipe(context, keeps_document=False)

    def begin_episode(self, settings: BrowserSettings, captures: Captures) -> None:
        self._settings, self._captures = settings, captures
        if self.context:
            self.cold_start = None
            self._slot.leftovers.begin_episode()
        else:
            options = settings.context.options
            options = {**captures.context_options(options["viewport"]), **options}
            self.context = TabbedContext(self._slot, options, settings.context.scale)
        self.context.playwright.set_default_timeout(settings.timeout)
        captures.start(self.context.playwright)

    def end_episode(self) -> None:
        if context := self.context:
            context.clear_clipboard()
            if reason := self._settings.single_use:
                self._captures.stop(context.playwright)
                self._close(context, reason)
                self._captures.keep()
            else:
                self._wipe(context, self._settings.reusable_page)

    def _swap_if_other_platform(self, settings: BrowserSettings) -> None:
        """Phones and desktops cannot share a context, so a run that has both keeps one of each."""
        if settings.platform.is_phone == self._settings.platform.is_phone:
            return
        if self.context and self.context.retired_at is not None:
            self._wipe(self.context, keeps_document=False)
        spare, self._spare = self._spare, None
        if self.context:
            self._spare = _Spare(self.context, self._settings, copy(self._slot.leftovers.cache))
            self.context.set_aside()
            self.context, self.cold_start = None, _OTHER_SETTINGS
        if spare:
            self.context, self._settings = spare.context, spare.settings
            vars(self._slot.leftovers.cache).update(vars(spare.cache))
            self.context.take_back()

    def _wipe(self, context: TabbedContext, keeps_document: bool) -> None:
        context.retired_at = None
        if obstacle := wipe(context, keeps_document):
            self._close(context, obstacle)

    def _close(self, context: TabbedContext, reason: str) -> None:
        context.close()
        self.context, self.cold_start = None, reason
