"""The task that plays a row of a data set."""

import re
from typing import TYPE_CHECKING, Any

from rollout.core.errors import Cause, EpisodeFailure, FailureKind
from rollout.core.types import ChatMessages, Goal, TaskRow, Verdict
from rollout.tasks.base import AbstractBrowserTask
from rollout.tasks.datasets.answers import first_answer, is_same_answer

if TYPE_CHECKING:
    from playwright.sync_api import Page, Response

_LOAD_MS = 30_000
_CHALLENGE_HEADERS = {"cf-mitigated", "x-amzn-waf-action", "x-vercel-mitigated"}
_CHALLENGE = re.compile(
    r"just a moment\.\.\.|attention required!|checking your browser|access denied|robot check"
    r"|pardon our interruption|are you a (robot|human)|unusual traffic|request unsuccessful"
    r"|(verify(ing)?|confirm|prove) (that )?you(('| a)re) (a )?human|make sure you're not a robot"
    r"|enable javascript and cookies to continue",
    re.IGNORECASE,
)
#: A page with more text is about such things, and is not one.
_LONGEST_CHALLENGE = 800


class RowTask(AbstractBrowserTask):
    """Opens the row's page. The agent's first message is its answer, and ends the episode."""

    def __init__(self, seed: int | None, row: TaskRow | None = None) -> None:
        super().__init__(seed)
        assert row, "the runner gives it"
        self._row, self.archive, self.forkable = row, row.archive, bool(row.archive)

    def setup(self, page: "Page") -> tuple[Goal, dict[str, Any]]:
        from playwright.sync_api import Error as PlaywrightError

        url = self._row.start_url
        try:
            response = page.goto(url, wait_until="domcontentloaded", timeout=_LOAD_MS)
            problem = None if self.archive else _refusal(page, response)
        except PlaywrightError as error:
            problem = error.message.partition("\n")[0]
        if problem:
            message = f"the start page {url} cannot be used: {problem}"
            raise EpisodeFailure(FailureKind.SITE, message, Cause.MACHINE)
        return self._row.goal, {}

    def validate(self, page: "Page", chat_messages: ChatMessages) -> Verdict:
        said = first_answer(chat_messages)
        is_right = said is not None and any(is_same_answer(said, x) for x in self._row.answers)
        success = is_right if self._row.answers else None
        return float(is_right), said is not None, "", {"answer": said, "success": success}

    @property
    def judging(self) -> dict[str, Any]:
        """For a judge. It is kept out of the info, which a session shows to whoever steps it."""
        return {"criteria": self._row.criteria, "answers": self._row.answers}


def _refusal(page: "Page", response: "Response | None") -> str | None:
    from playwright.sync_api import Error as PlaywrightError

    if response and response.status == 429:
        return "HTTP 429. Set limits.per_host to have fewer episodes there at once"
    if response and response.status >= 400:
        return f"HTTP {response.status}"
    if response and _CHALLENGE_HEADERS & response.headers.keys():
        return "it is a challenge for robots"
    try:
        text = f"{page.title()}\n{page.locator('html').inner_text(timeout=2000)}"
    except PlaywrightError:  # it is on its way to another page
        return None
    found = len(text) < _LONGEST_CHALLENGE and _CHALLENGE.search(text)
    return f"it is a challenge for robots ({found[0]!r})" if found else None
