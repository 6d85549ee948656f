"""Order a list of groceries. `validate` hands the shop's state to the rewards through `info`."""

from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from rollout import AbstractBrowserTask, register_task

SHOP = "http://shop.localhost"
PRODUCTS = ("apples", "bread", "cheese", "eggs", "milk", "rice")


class OrderGroceries(AbstractBrowserTask):
    forkable = True
    static_sites = {"shop.localhost": Path(__file__).parent / "pages/shop"}

    def __init__(self, seed: int, size: int = 2) -> None:
        super().__init__(seed)
        self.wanted = sorted(map(str, self.random.choice(PRODUCTS, size, replace=False)))

    def setup(self, page: Page) -> tuple[str, dict[str, Any]]:
        page.goto(SHOP)
        return f"Order {', '.join(self.wanted)} and nothing else.", {"wanted": self.wanted}

    def validate(
        self, page: Page, chat_messages: list[dict[str, Any]]
    ) -> tuple[float, bool, str, dict[str, Any]]:
        # Leaving the shop is the agent's mistake, and another site could define `shop` as it likes.
        shop = page.evaluate("(origin) => location.origin === origin && window.shop", SHOP)
        shop = shop or {"cart": [], "ordered": False}
        correct = shop["ordered"] and sorted(shop["cart"]) == self.wanted
        return float(correct), shop["ordered"], "", {"wanted": self.wanted, **shop}

    def cheat(self, page: Page, chat_messages: list[dict[str, Any]]) -> None:
        for product in self.wanted:
            page.get_by_label(product).check()
        page.get_by_role("button", name="Order").click()


register_task("shop.order", OrderGroceries, nondeterministic=False)
