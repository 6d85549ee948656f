"""The task of `rollout play URL`."""

from typing import TYPE_CHECKING, Any

from rollout.core.types import ChatMessages, Goal, Verdict
from rollout.tasks.base import AbstractBrowserTask

if TYPE_CHECKING:
    from playwright.sync_api import Page


class Browse(AbstractBrowserTask):
    """Opens a page, for a person to look around or to record the site. It pays nothing."""

    def __init__(self, seed: int | None, url: str) -> None:
        super().__init__(seed)
        self._url, self.timeout = url, 30_000

    def setup(self, page: "Page") -> tuple[Goal, dict[str, Any]]:
        page.goto(self._url, wait_until="domcontentloaded")
        return "Visit the pages that you need.", {}

    def validate(self, page: "Page", chat_messages: ChatMessages) -> Verdict:
        return 0.0, False, "", {}
