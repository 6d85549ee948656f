"""The tasks on django-oscar."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import gymnasium as gym
import pytest

import rollout
from rollout.actions.sets import CHEAT
from rollout.config.choices import SuiteChoice
from rollout.tasks.suite import load_suite
from tasks.oscar import browse
from tasks.oscar.changes import Start
from tasks.oscar.shop import SHOP, Copy
from tasks.oscar.tasks import SPLITS
from tests.support import ROOT

TEMPLATES = SPLITS["train"] | SPLITS["test"]
NAMES = list(TEMPLATES)


@pytest.fixture(scope="module")
def start(chromium):
    """Resets to a template. They share one environment, and so one Chromium."""
    rollout.register_task("any-oscar", lambda seed: TEMPLATES[NAMES[seed]](seed))
    with gym.make("rollout/any-oscar", observation="axtree") as env:
        yield lambda name: (env, env.reset(seed=NAMES.index(name))[0])


class Visitor:
    """A client with cookies, which visits a copy."""

    def __init__(self, shop):
        self.url, self.opener = shop.url, build_opener(HTTPCookieProcessor(), ProxyHandler({}))

    def get(self, path, data=None):
        with self.opener.open(self.url + path, data) as reply:
            self.headers = reply.headers
            return reply.read().decode()

    def post(self, path, **fields):
        token = re.search(r'csrfmiddlewaretoken" value="(\w+)', self.get(path))[1]
        return self.get(path, urlencode({**fields, "csrfmiddlewaretoken": token}).encode())


@pytest.mark.parametrize("name", NAMES)
def test_the_oracle_solves_it_and_nothing_is_paid_before(start, name):
    env, seen = start(name)
    inner = env.unwrapped
    assert inner.task.validate(inner.page, list(seen["chat_messages"]))[:2] == (0, False)
    _, reward, terminated, _, info = env.step(CHEAT)
    assert (reward, terminated) == (1, True), info["task_info"]


def test_an_extra_change_voids_success_until_it_is_undone(start):
    env, _ = start("change-name")
    task, page = env.unwrapped.task, env.unwrapped.page
    browse.press(page, "Add to basket")
    task.cheat(page, [])
    _, reward, terminated, _, info = env.step("noop(0)")
    assert (reward, terminated) == (0, False)
    assert info["task_info"] == {"missing": [], "extra": ["added basket_line"]}
    browse.visit(page, "/basket/")
    page.get_by_role("link", name="Remove").click()
    page.get_by_text("Your basket is empty").wait_for()
    assert env.step("noop(0)")[1] == 1


def test_saving_a_product_after_its_editor_was_observed_is_no_extra_change(start):
    env, _ = start("set-price")
    task, page = env.unwrapped.task, env.unwrapped.page
    browse.edit_product(page, task.product["title"])
    page.frame_locator("#id_description_ifr").get_by_text("This").wait_for()
    env.step("noop(0)")
    page.get_by_role("link", name="Stock and pricing").click()
    browse.fill(page, **{"stockrecords-0-price": task.price})
    browse.press(page, "Save")
    assert env.step("noop(0)")[1] == 1


def test_only_a_right_first_answer_with_nothing_changed_is_paid(start):
    env, first = start("find-stock")
    right = f"send_msg_to_user('{env.unwrapped.task.answer}')"
    assert env.step(f"send_msg_to_user('Done.')\n{right}")[1:3] == (0, True)
    env, again = start("find-stock")
    assert [again[x] for x in ("goal", "url", "axtree_txt")] == [
        first[x] for x in ("goal", "url", "axtree_txt")
    ]
    browse.press(env.unwrapped.page, "Add to basket")
    assert env.step(right)[1:3] == (0, True)


def test_copies_are_private_while_they_are_used_at_once():
    def rename(name):
        with SHOP.start() as shop, closing(Copy(shop, 2)) as copy:
            before, visitor = Start(copy), Visitor(shop)
            visitor.post("/accounts/profile/edit/", last_name=name, email="a@example.com")
            shown = re.findall(r"Surname\d", visitor.get("/accounts/profile/"))
            return set(shown), [x.row["last_name"] for x in before.changes() if x.kind == "added"]

    names = [f"Surname{index}" for index in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rename, names)) == [({name}, [name]) for name in names]


def test_the_task_decides_the_user_even_after_logging_out():
    with SHOP.start() as shop, closing(Copy(shop, 2)) as copy:
        before, visitor = Start(copy), Visitor(shop)
        visitor.get("/accounts/logout/")
        assert "Amara" in visitor.get("/accounts/profile/") and before.changes() == []
        assert visitor.headers["Cache-Control"] == "no-store"
        with pytest.raises(HTTPError, match="403"):
            visitor.get("/dashboard/")
        for path in ("/static/oscar/css/styles.css", "/pictures/155/mug-red.svg"):
            assert visitor.get(path) and "immutable" in visitor.headers["Cache-Control"]


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['oscar'] = None; import tasks.oscar._site.main"
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 1 and "pip install '.[shop]'" in ended.stderr


def test_listing_needs_no_django():
    code = """import sys
from rollout.config.imports import import_tree
import_tree("tasks.oscar")
assert "django" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_each_split_has_each_difficulty():
    for split in SPLITS:
        entries, sites = load_suite(SuiteChoice(suite="oscar", split=split))
        assert {x.tags["difficulty"] for x in entries} == {"easy", "medium", "hard"} and not sites
        assert len(entries) == {"train": 17, "test": 8}[split]
