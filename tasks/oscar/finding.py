"""Questions about the catalogue: search for a product, or compare several."""

import re

from playwright.sync_api import Page

from tasks.oscar import browse
from tasks.oscar.base import Question


class FindPrice(Question):
    difficulty, kind = "easy", "search"

    def pose(self) -> str:
        (product,) = self.pick_products(1)
        self.title = product["title"]
        price = f"£{product['price']:.2f}"
        return self.ask(f"What does the {self.title} cost?", "the price", price)

    def read(self, page: Page) -> str:
        browse.search(page, self.title)
        return page.locator(".product_pod .price_color").inner_text()


class FindStock(Question):
    difficulty, kind = "easy", "search"

    def pose(self) -> str:
        (product,) = self.pick_products(1)
        self.title = product["title"]
        question = f"How many of the {self.title} are in stock?"
        return self.ask(question, "the number", product["num_in_stock"])

    def read(self, page: Page) -> str:
        browse.open_product(page, self.title)
        return re.sub(r"\D", "", browse.cell(page, "Availability"))


class FindByCode(Question):
    difficulty, kind = "easy", "search"

    def pose(self) -> str:
        (product,) = self.pick_products(1)
        self.upc = product["upc"]
        return self.ask(f"Which product has the UPC {self.upc}?", "its full name", product["title"])

    def read(self, page: Page) -> str:
        browse.search(page, self.upc)
        return page.locator(".product_pod h3").inner_text()


class CheapestInCategory(Question):
    difficulty, kind = "medium", "compare"

    def pose(self) -> str:
        self.category, members = self.pick_category()
        cheapest = min((x for x in members if x["num_in_stock"]), key=lambda x: x["price"])
        question = f"What is the UPC of the cheapest product in {self.category} that is in stock?"
        return self.ask(question, "the UPC", cheapest["upc"])

    def read(self, page: Page) -> str:
        browse.open_category(page, self.category)
        browse.follow(page.get_by_title(browse.cheapest_in_stock(page), exact=True))
        return browse.cell(page, "UPC")


class WeightDifference(Question):
    difficulty, kind = "medium", "compare"

    def pose(self) -> str:
        by_weight = {each["grams"]: each["title"] for each in self.pick_category()[1]}
        light, heavy = sorted(self.sample(list(by_weight), 2))
        self.titles = by_weight[heavy], by_weight[light]
        question = "By how many grams is the {} heavier than the {}?".format(*self.titles)
        return self.ask(question, "the number", heavy - light)

    def read(self, page: Page) -> str:
        weights = []
        for title in self.titles:
            browse.open_product(page, title)
            weights.append(int(browse.cell(page, "Weight (g)")))
        return str(weights[0] - weights[1])
