"""One episode of a WARC-Bench task."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from rollout.core.errors import EpisodeFailure, FailureKind
from rollout.core.types import ChatMessages, Goal, Verdict
from rollout.suites.warc_bench.verifiers import VERIFIERS
from rollout.tasks.base import AbstractBrowserTask
from rollout.tasks.datasets.answers import first_answer

if TYPE_CHECKING:
    from playwright.sync_api import Page


class _Time(BaseModel):
    seconds: int = Field(ge=0, lt=2**35)


class _Environment(BaseModel):
    data_path: str
    start_url: str = ""
    timestamp: _Time | None = None


class _Script(BaseModel):
    script: str


class _Evaluation(BaseModel):
    eval_type: Literal["js_matcher", "string_matcher", "url_matcher", "json_matcher"]
    evaluate_scripts: list[_Script] = Field(min_length=1)


class Definition(BaseModel):
    """An entry of one of the benchmark's task files."""

    task_id: str
    goal: str
    env: _Environment
    eval: _Evaluation

    @property
    def expected(self) -> str:
        """The script, the answer or the address that its verifier is given."""
        return self.eval.evaluate_scripts[0].script


class WarcBenchTask(AbstractBrowserTask):
    """It ends when its verifier holds, or at the agent's first message, which is its answer."""

    forkable = True
    setup_needs_time = False

    def __init__(self, seed: int | None, definition: Definition, archive: Path) -> None:
        super().__init__(seed)
        self._definition, self.archive, self.timeout = definition, archive, 30_000
        if timestamp := definition.env.timestamp:
            self.page_date = datetime.fromtimestamp(timestamp.seconds, UTC)
        # Some verifiers compare a date's text, which names the zone of whoever wrote them.
        self.timezone_id = "America/Los_Angeles" if "(Pacific " in definition.expected else "UTC"
        self.locale = "en-US"

    def setup(self, page: "Page") -> tuple[Goal, dict[str, Any]]:
        page.goto(self._definition.env.start_url)
        if self._passes(page, ""):
            raise EpisodeFailure(FailureKind.TASK, "it passes untouched. Leave it out with `only`")
        return self._definition.goal, {}

    def validate(self, page: "Page", chat_messages: ChatMessages) -> Verdict:
        answer = first_answer(chat_messages)
        passes = self._passes(page, answer or "")
        return float(passes), passes or answer is not None, "", {"success": passes}

    def _passes(self, page: "Page", answer: str) -> bool:
        verifier = VERIFIERS[self._definition.eval.eval_type]
        return verifier(self._definition.expected, answer, page)
