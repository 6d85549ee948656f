"""Decides when a context's caches have to be emptied.

No header proves that a server would give the next episode the same file, or no cookie with it.
So all that stays is what we served ourselves, from files or an archive that have not changed.
"""

from pathlib import Path

from rollout.backends.browser.chromium.devtools import Reply
from rollout.backends.browser.chromium.tab import Tab
from rollout.config.cache import Version, version_of


class CacheContents:
    """What the requests of one context may have left in Chromium's caches."""

    def __init__(self) -> None:
        #: The archive that answers the current episode, if one does.
        self.archive: object = None
        self.forget()

    def forget(self) -> None:
        #: Something other than a static site has answered since the caches were last emptied.
        self.has_foreign = False
        self._files: dict[Path, Version | None] = {}
        self._filled_from = self.archive

    def note_file(self, path: Path) -> None:
        self._files.setdefault(path, version_of(path))

    def has_changed_file(self) -> bool:
        known = self._files.copy().items()
        return self.archive is not self._filled_from or any(version_of(x) != y for x, y in known)

    def empty(self, tab: Tab) -> list[Reply]:
        """Starts to empty the context's HTTP cache and the memory cache of the tab's renderer."""
        self.forget()
        # To switch caching off is the only way to make a renderer drop what it holds.
        toggles = ({"cacheDisabled": is_off} for is_off in (True, False))
        memory = [tab.post("Network.setCacheDisabled", each) for each in toggles]
        return [*memory, tab.post("Network.clearBrowserCache")]
