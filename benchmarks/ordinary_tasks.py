"""Three tasks as a BrowserGym user writes them. Only the imports differ between the sides."""

import os
import sqlite3
from importlib.util import find_spec

if find_spec("browsergym"):
    from browsergym.core.registration import register_task
    from browsergym.core.task import AbstractBrowserTask
else:
    from rollout import AbstractBrowserTask, register_task


class OpenUser(AbstractBrowserTask):
    def setup(self, page):
        page.goto(f"{os.environ['ADMIN_URL']}/admin/")
        return "Log in as admin, with the password admin, and open the page of user07.", {}

    def validate(self, page, chat_messages):
        done = page.url.endswith("/change/") and "user07" in page.title()
        return float(done), done, "", {}

    def teardown(self):
        pass


class FillBasket(AbstractBrowserTask):
    def __init__(self, seed):
        super().__init__(seed)
        self.timeout = 30_000

    def setup(self, page):
        self.database = sqlite3.connect(os.environ["SHOP_DATABASE"], isolation_level=None)
        self.database.execute("DELETE FROM basket_line")
        page.goto(f"{os.environ['SHOP_URL']}/catalogue/")
        return "Search for a kettle, and put the first result in the basket.", {}

    def validate(self, page, chat_messages):
        done = self.database.execute("SELECT total(quantity) FROM basket_line").fetchone() == (1,)
        return float(done), done, "", {}

    def teardown(self):
        self.database.close()


class RefundOrder(AbstractBrowserTask):
    def setup(self, page):
        page.goto(os.environ["DASHBOARD_URL"])
        return "Refund the first order of the customer Okafor.", {}

    def validate(self, page, chat_messages):
        done = page.title().startswith("Refunded Okafor")
        return float(done), done, "", {}

    def teardown(self):
        pass


TASKS = {"admin": OpenUser, "shop": FillBasket, "dashboard": RefundOrder}
for name, task in TASKS.items():
    register_task(name, task)
