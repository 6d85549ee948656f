"""Gives an episode the cookies and the storage with which its archive was recorded."""

from playwright.sync_api import Page

from rollout.archives.state import BrowserState
from rollout.backends.browser.network.archived import BLANK_PATH

_OPEN_FRAMES = """(urls) => Promise.all(urls.map((src) => new Promise((onload) => {
  document.documentElement.append(Object.assign(document.createElement('iframe'), { src, onload }));
}))).then(() => {})"""
_STORE = """([local, session]) => {
  for (const [key, value] of local) localStorage.setItem(key, value);
  for (const [key, value] of session) sessionStorage.setItem(key, value);
}"""
_CLOSE_FRAMES = "document.querySelectorAll('iframe').forEach((each) => each.remove())"


def apply_state(page: Page, state: BrowserState) -> None:
    """The page has to be empty. Only a document can write storage, and frames leave no history."""
    if state.cookies:
        page.context.add_cookies(state.cookies)
    if origins := state.origins:
        page.evaluate(_OPEN_FRAMES, [origin.rstrip("/") + BLANK_PATH for origin in origins])
        for origin, frame in zip(origins, page.main_frame.child_frames, strict=True):
            kinds = (state.local, state.session)
            frame.evaluate(_STORE, [[*map(list, each.get(origin, {}).items())] for each in kinds])
        page.evaluate(_CLOSE_FRAMES)
