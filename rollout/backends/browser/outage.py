"""Tells a task's server that is down from one that an agent has merely tripped up."""

from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from rollout.backends.browser.addresses import origin
from rollout.backends.browser.chromium.tab import GATEWAY_ERRORS, NO_ANSWER
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.network.archived import ArchivedSite
from rollout.core.errors import Cause, EpisodeFailure, FailureKind
from rollout.core.secrets import without_secrets

_ESSENTIAL = ("Document", "Script", "Stylesheet")
_PROBE_MS = 3000


def blame_site(error: PlaywrightError, unrecorded: list[str] | None) -> None:
    """Raises a failure of the site, if that is why the task's `setup` met the error."""
    if unrecorded:
        cause = f"setup needs {unrecorded[0]}, which is not in the recording"
        raise EpisodeFailure(FailureKind.SITE, cause) from error
    if any(f"net::{each}" in error.message for each in NO_ANSWER):
        cause = error.message.partition("\n")[0]
        raise EpisodeFailure(FailureKind.SITE, f"setup: {cause}") from error


def check_start_page(context: TabbedContext) -> None:
    """Or every episode would be scored on a page that says "Not found"."""
    site, url = context.slot.recordings, context.tab.url.partition("#")[0]
    if isinstance(site, ArchivedSite) and url in site.missing_pages:
        cause = f"the start page {without_secrets(url):.300} is not in {site.archive.path.name}"
        raise EpisodeFailure(FailureKind.SITE, cause)


class OutageWatch:
    def __init__(self, context: TabbedContext) -> None:
        """Takes the servers that have answered for the task's. `setup` has to have settled."""
        self._context = context
        self._origins = {each for tab in context.tabs for each in tab.answered.copy()}
        for tab in context.tabs:
            for url, kind, cause in tab.unserved:
                # No agent has acted yet, so a page with a piece missing is not its doing.
                if kind in _ESSENTIAL and origin(url) in self._origins:
                    raise EpisodeFailure(FailureKind.SITE, f"{url} did not load in setup: {cause}")

    def check(self) -> None:
        if self._context.slot.router.guard.is_offline:
            return
        suspects = {
            origin(url): cause for tab in self._context.tabs for url, _, cause in tab.unserved
        }
        for server in self._origins & suspects.keys():
            if cause := self._probe(server):
                message = f"{server} is down: {suspects[server]}"
                raise EpisodeFailure(FailureKind.SITE, message, cause)

    def _probe(self, server: str) -> Cause | None:
        try:
            probe = self._context.playwright.request.get(server, timeout=_PROBE_MS, max_redirects=0)
        except PlaywrightTimeout:
            return Cause.UNKNOWN  # it may be busy with what the agent asked of it
        except PlaywrightError:
            return Cause.MACHINE
        return Cause.MACHINE if probe.status in GATEWAY_ERRORS else None
