"""What all of the shop's tasks share: a private copy, a problem drawn from it, and the score."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from playwright.sync_api import Page

from rollout import AbstractBrowserTask, ChatMessages, Verdict, first_answer, is_same_answer
from tasks.oscar.changes import Change, Start, compare
from tasks.oscar.shop import SHOP, Copy, Row

Item = TypeVar("Item")
MANAGER = 1
CUSTOMERS = range(2, 26)
_PRODUCTS = """
    SELECT product.id, title, upc, category.id AS category_id, category.name AS category,
        stock.id AS stock_id, price, num_in_stock, colour.value_text AS colour,
        weight.value_integer AS grams
    FROM catalogue_product AS product
    JOIN partner_stockrecord AS stock ON stock.product_id = product.id
    JOIN catalogue_productcategory AS link ON link.product_id = product.id
    JOIN catalogue_category AS category ON category.id = link.category_id
    JOIN catalogue_productattributevalue AS colour
        ON colour.product_id = product.id AND colour.attribute_id = 1
    JOIN catalogue_productattributevalue AS weight
        ON weight.product_id = product.id AND weight.attribute_id = 3
    ORDER BY product.id"""
_ON_FIRST_PAGE = 12


class ShopTask(AbstractBrowserTask):
    """Pays 1 once the copy differs from its start by what is wanted, and by nothing else."""

    difficulty: ClassVar[str]
    kind: ClassVar[str]
    #: Whether the agent is the manager. Otherwise it is `customer`.
    as_staff: ClassVar[bool] = False
    forkable = True
    reads_page = False
    setup_needs_time = False
    shop = SHOP
    copy: Copy
    start: Start
    customer: Row
    products: list[Row]

    def __init__(self, seed: int | None) -> None:
        super().__init__(seed)
        self.timeout = 30_000

    @abstractmethod
    def pose(self) -> str:
        """Draw the problem, write what it needs into the copy, and return the goal."""

    @abstractmethod
    def wanted(self) -> list[Change]:
        """The changes that solve it. Called once, before the agent acts."""

    def setup(self, page: Page) -> tuple[str, dict[str, Any]]:
        customer_id = self.pick(CUSTOMERS)
        self.copy = Copy(self.shop, MANAGER if self.as_staff else customer_id)
        (self.customer,) = self.copy.rows("SELECT * FROM auth_user WHERE id = ?", customer_id)
        self._vary_prices_and_stock()
        goal = self.pose()
        self.start = Start(self.copy)
        self._wanted = self.wanted()
        page.goto(f"{self.shop.url}/{'dashboard' if self.as_staff else 'catalogue'}/")
        return goal, {}

    def validate(self, page: Page, chat_messages: ChatMessages) -> Verdict:
        missing, extra = compare(self._wanted, self.start.changes())
        done = not missing and not extra
        return float(done), done, "", {"missing": _summary(missing), "extra": _summary(extra)}

    def teardown(self) -> None:
        if hasattr(self, "copy"):
            self.copy.close()

    def number(self, least: int, most: int) -> int:
        return int(self.random.randint(least, most + 1))

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.number(0, len(items) - 1)]

    def sample(self, items: Sequence[Item], count: int) -> list[Item]:
        return [items[index] for index in self.random.permutation(len(items))[:count]]

    def pick_products(self, count: int, in_stock: bool = True) -> list[Row]:
        """None is on the page where the agent starts, so that a stray click solves nothing."""
        hidden = self.products[_ON_FIRST_PAGE:]
        return self.sample([x for x in hidden if bool(x["num_in_stock"]) == in_stock], count)

    def pick_category(self) -> tuple[str, list[Row]]:
        name = self.pick(self.products)["category"]
        return name, [each for each in self.products if each["category"] == name]

    def orders(self, *statuses: str) -> list[Row]:
        """The customer's, the latest first: all, or those with one of the statuses."""
        query = "SELECT * FROM order_order WHERE user_id = ? ORDER BY date_placed DESC"
        found = self.copy.rows(query, self.customer["id"])
        return [each for each in found if not statuses or each["status"] in statuses]

    @property
    def customer_name(self) -> str:
        return "{first_name} {last_name}".format(**self.customer)

    def _vary_prices_and_stock(self) -> None:
        """So that answers cannot be learnt by heart. No two prices are equal."""
        self.products = self.copy.rows(_PRODUCTS)
        taken: set[int] = set()
        for product in self.products:
            pence = round(product["price"] * self.random.uniform(75, 125))
            while pence in taken:
                pence += 1
            taken.add(pence)
            product.update(price=pence / 100, num_in_stock=self.number(10, 99))
        for name in sorted({each["category"] for each in self.products}):
            members = [each for each in self.products if each["category"] == name]
            for product in self.sample(members, self.number(2, 3)):
                product["num_in_stock"] = 0
        with self.copy.transaction() as database:
            database.executemany(
                "UPDATE partner_stockrecord SET price = :price, num_in_stock = :num_in_stock "
                "WHERE id = :stock_id",
                self.products,
            )


class Question(ShopTask):
    """The agent's first message ends it, and pays if it is `answer` and nothing was changed."""

    answer: str

    @abstractmethod
    def read(self, page: Page) -> str:
        """Find the answer on the shop's pages."""

    def ask(self, question: str, form: str, answer: object) -> str:
        self.answer = str(answer)
        return f"{question} Change nothing, and answer with {form} alone."

    def wanted(self) -> list[Change]:
        return []

    def validate(self, page: Page, chat_messages: ChatMessages) -> Verdict:
        extra = self.start.changes()
        said = first_answer(chat_messages)
        is_right = said is not None and not extra and is_same_answer(said, self.answer)
        return float(is_right), said is not None, "", {"answer": said, "extra": _summary(extra)}

    def cheat(self, page: Page, chat_messages: ChatMessages) -> None:
        timestamp = chat_messages[-1]["timestamp"] if chat_messages else 0.0
        answer = self.read(page)
        chat_messages.append({"role": "assistant", "message": answer, "timestamp": timestamp})


def _summary(changes: Sequence[Change]) -> list[str]:
    """Without values, which would give the solution away to whoever sees the info."""
    return sorted(f"{each.kind} {each.table}" for each in changes)
