"""Tasks on Trac, each of several pages and judged by Trac's database. Needs the `dev` extra."""

import sqlite3
from abc import abstractmethod
from contextlib import closing
from typing import Any

from playwright.sync_api import Page

from rollout import AbstractBrowserTask, App, register_task
from tasks.tracker.contents import COMPONENTS, OWNERS, SUMMARIES

Chat = list[dict[str, Any]]
_CHANGES = {
    "tickets": f"SELECT summary, component FROM ticket WHERE id > {len(SUMMARIES)}",
    "edits": "SELECT ticket, field, newvalue FROM ticket_change WHERE newvalue != '' ORDER BY 1, 2",
    "wiki": "SELECT name, text FROM wiki WHERE author != 'support' ORDER BY name, version",
    "milestones": "SELECT name FROM milestone WHERE name NOT LIKE 'milestone_' ORDER BY name",
}


class TrackerTask(AbstractBrowserTask):
    # Each episode has a server of its own, and the same actions lead to the same rows.
    forkable = True
    setup_needs_time = False
    tracker = App(python="tasks.tracker._site:serve", ready="/chrome/common/css/trac.css")
    goal: str

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.timeout = 30_000
        self.ticket = int(self.random.randint(len(SUMMARIES))) + 1
        self.summary = SUMMARIES[self.ticket - 1]
        self.code = int(self.random.randint(1000, 10000))

    @abstractmethod
    def is_done(self, changes: dict[str, list[Any]]) -> bool: ...

    def setup(self, page: Page) -> tuple[str, dict[str, Any]]:
        page.goto(self.tracker.url)
        return self.goal, {}

    def validate(self, page: Page, chat_messages: Chat) -> tuple[float, bool, str, dict[str, Any]]:
        with closing(sqlite3.connect(self.tracker.state / "trac/db/trac.db")) as database:
            changes = {name: database.execute(query).fetchall() for name, query in _CHANGES.items()}
        done = self.is_done(changes)
        # In the info, rewards can read the changes, and a fork is checked against them.
        return float(done), done, "", changes

    def open_ticket(self, page: Page) -> None:
        page.get_by_role("link", name="open tickets").click()
        page.get_by_role("link", name=self.summary).click()

    def submit_ticket(self, page: Page) -> None:
        page.get_by_role("button", name="Submit changes").click()
        page.wait_for_url("**#comment:*")


class FileTicket(TrackerTask):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.wanted = f"Error {self.code} at sign-in", str(self.random.choice(COMPONENTS))
        self.goal = 'File a ticket with the summary "{}" for the component {}.'.format(*self.wanted)

    def is_done(self, changes: dict[str, list[Any]]) -> bool:
        return self.wanted in changes["tickets"]

    def cheat(self, page: Page, chat_messages: Chat) -> None:
        page.get_by_role("link", name="New Ticket").click()
        page.get_by_label("Summary:").fill(self.wanted[0])
        page.get_by_label("Component:").select_option(self.wanted[1])
        page.get_by_role("button", name="Create ticket").click()
        page.wait_for_url("**/ticket/*")


class CloseTicket(TrackerTask):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.resolution = str(self.random.choice(["duplicate", "invalid", "wontfix"]))
        self.goal = f'Close the ticket "{self.summary}" as {self.resolution}, and no other.'

    def is_done(self, changes: dict[str, list[Any]]) -> bool:
        resolved = [(ticket, x) for ticket, field, x in changes["edits"] if field == "resolution"]
        return set(resolved) == {(self.ticket, self.resolution)}

    def cheat(self, page: Page, chat_messages: Chat) -> None:
        self.open_ticket(page)
        page.get_by_role("link", name="Modify Ticket").click()
        page.locator("#action_resolve").check()
        page.locator("#action_resolve_resolve_resolution").select_option(self.resolution)
        self.submit_ticket(page)


class CommentOnTicket(TrackerTask):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.comment = f"Seen again in build {self.code}"
        self.goal = f'Add the comment "{self.comment}" to the ticket "{self.summary}".'

    def is_done(self, changes: dict[str, list[Any]]) -> bool:
        return (self.ticket, "comment", self.comment) in changes["edits"]

    def cheat(self, page: Page, chat_messages: Chat) -> None:
        self.open_ticket(page)
        page.locator("textarea#comment").fill(self.comment)
        self.submit_ticket(page)


class ReassignTicket(TrackerTask):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        others = [each for each in OWNERS if each != OWNERS[(self.ticket - 1) // 3]]
        self.owner = str(self.random.choice(others))
        self.goal = f'Reassign the ticket "{self.summary}" to {self.owner}, and no other.'

    def is_done(self, changes: dict[str, list[Any]]) -> bool:
        moved = [(ticket, x) for ticket, field, x in changes["edits"] if field == "owner"]
        return set(moved) == {(self.ticket, self.owner)}

    def cheat(self, page: Page, chat_messages: Chat) -> None:
        self.open_ticket(page)
        page.get_by_role("link", name="Modify Ticket").click()
        page.locator("#action_reassign").check()
        page.locator("#action_reassign_reassign_owner").fill(self.owner)
        self.submit_ticket(page)


class ExtendWiki(TrackerTask):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.line = f"Build {self.code} is in testing."
        self.goal = f'Add "{self.line}" to the wiki page ReleaseNotes, and keep what it says.'

    def is_done(self, changes: dict[str, list[Any]]) -> bool:
        text = dict(changes["wiki"]).get("ReleaseNotes", "")
        return self.line in text and "Version 1 is out." in text

    def cheat(self, page: Page, chat_messages: Chat) -> None:
        page.get_by_role("link", name="ReleaseNotes").click()
        page.get_by_role("button", name="Edit this page").click()
        editor = page.locator("textarea#text")
        editor.fill(f"{editor.input_value()}\n{self.line}")
        page.get_by_role("button", name="Submit changes").click()
        page.wait_for_url("**/wiki/ReleaseNotes")


class AddMilestone(TrackerTask):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.name = f"Release {self.code}"
        self.goal = f'Add the milestone "{self.name}" to the roadmap.'

    def is_done(self, changes: dict[str, list[Any]]) -> bool:
        return (self.name,) in changes["milestones"]

    def cheat(self, page: Page, chat_messages: Chat) -> None:
        page.get_by_role("link", name="Roadmap").click()
        page.get_by_role("button", name="Add new milestone").click()
        page.locator("input#name").fill(self.name)
        page.get_by_role("button", name="Add milestone").click()
        page.wait_for_url("**/milestone/*")


register_task("tracker.file-ticket", FileTicket)
register_task("tracker.close-ticket", CloseTicket)
register_task("tracker.comment", CommentOnTicket)
register_task("tracker.reassign", ReassignTicket)
register_task("tracker.extend-wiki", ExtendWiki)
register_task("tracker.add-milestone", AddMilestone)
