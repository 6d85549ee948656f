"""Search for a landmark, then open its article on another site. Both sites are local folders."""

from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from rollout import AbstractBrowserTask, register_task

PAGES = Path(__file__).parent / "pages"
SEARCH = "http://search.localhost/"
LANDMARKS = ("Eiffel Tower", "Tower Bridge", "Sydney Opera House", "Golden Gate Bridge")


class OpenArticle(AbstractBrowserTask):
    static_sites = {
        "search.localhost": PAGES / "search",
        "encyclopedia.localhost": PAGES / "encyclopedia",
    }
    reusable_page = True

    def __init__(self, seed: int, landmark: str | None = None) -> None:
        super().__init__(seed)
        self.landmark = landmark or str(self.random.choice(LANDMARKS))

    @classmethod
    def get_task_id(cls) -> str:
        return "encyclopedia.open-article"

    def setup(self, page: Page) -> tuple[str, dict[str, Any]]:
        page.goto(SEARCH)
        return f'Search for "{self.landmark}" and open its encyclopedia article.', {}

    def validate(
        self, page: Page, chat_messages: list[dict[str, Any]]
    ) -> tuple[float, bool, str, dict[str, Any]]:
        article = f"http://encyclopedia.localhost/?title={self.landmark.replace(' ', '_')}"
        # The address is easy to guess, and a page that `goto` opens has no referrer.
        if page.url == article and page.evaluate("document.referrer").startswith(SEARCH):
            return 1.0, True, "That is the one.", {}
        return 0.0, False, "", {}

    def cheat(self, page: Page, chat_messages: list[dict[str, Any]]) -> None:
        page.get_by_role("searchbox").fill(self.landmark)
        page.get_by_role("button", name="Search").click()
        page.get_by_role("link", name=f"{self.landmark} - Encyclopedia").click()


register_task(OpenArticle.get_task_id(), OpenArticle, nondeterministic=False)
