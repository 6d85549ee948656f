"""Writes one attempt's observations, decisions and scores into its record."""

import time
from collections.abc import Sequence
from dataclasses import replace

from rollout.core.decisions import pictures_of, plain_decision, with_pictures
from rollout.core.messages import OWN_SCREENSHOT, address_of, data_url, map_pictures, pictures_in
from rollout.core.text import as_json, storable
from rollout.core.types import (
    Decision,
    Episode,
    ModelCall,
    Observation,
    Script,
    Step,
    StopReason,
    Transition,
)
from rollout.env.rules import Rules
from rollout.play.record import note_ending, note_facts, note_score, stored_info
from rollout.store.spool import Spool
from rollout.store.staging import StepsFile

_KNOWN_PICTURES = 128


class EpisodeRecorder:
    """Each step is `note_decision` and then `note_step`. It does not matter who decides."""

    #: The newest transition, and the monotonic time at which it came.
    last: Transition
    observed_at: float

    def __init__(self, episode: Episode, spool: Spool) -> None:
        self.episode, self.spool = episode, spool
        #: The step under way, which has its observation and no outcome yet.
        self.row = Step(0)
        #: As they were given. The steps hold them in a form that can be stored.
        self._actions: list[str] = []
        self.first_url = ""
        self.cut_short: tuple[StopReason, str] | None = None
        self._first_info: object = None
        self._pictures: dict[str, str] = {}
        #: Those of a session's last step, which its next one gives by their addresses.
        self._sent: set[str] = set()
        self._known_messages = self._shown = 0

    def script(self, runs_out_of_time: bool = False) -> Script:
        return Script(tuple(self._actions), self.first_url, 0.0, runs_out_of_time, self.cut_short)

    def decision_of(self, answer: object) -> Decision:
        """Checks what a policy has returned, and holds each of its pictures once."""
        return plain_decision(answer, self._pictures, self.last.observation.get("screenshot"))

    def decision_sent(self, answer: object) -> Decision:
        """As `decision_of`, for a session, which sends no picture twice running."""
        sent = {address_of(url): url for url in self._sent}
        decision = with_pictures(plain_decision(answer, {}), lambda url: sent.get(url, url))
        self._sent = set(pictures_of(decision))
        return plain_decision(decision, self._pictures)

    def note_first(self, first: Transition) -> None:
        self.episode.goal = storable(first.observation["goal"])
        self.episode.cold_start = first.info["cold_start"]
        self.first_url, self._first_info = first.observation["url"], first.info["task_info"]
        self._note(first)

    def note_look(self, seen: Observation) -> None:
        """Replaces the observation of the step under way."""
        self._note(replace(self.last, observation=self.last.observation | seen))

    def note_decision(self, decision: Decision) -> None:
        row, action = self.row, decision.action
        row.action, row.policy_info = storable(str(action)), stored_info(decision.info)
        if decision.calls:
            self._note_calls(decision.calls)
        self._actions.append(action if isinstance(action, str) else "")  # an error either way
        self._shown = len(pictures_of(decision))

    def note_step(self, result: Transition, rules: Rules, waits: dict[str, float]) -> None:
        row, (facts, score) = self.row, rules.last
        note_facts(row, facts, self._known_messages)
        note_score(row, score)
        self._known_messages = len(rules.chat.messages)
        row.timings = waits | result.info["timings"]
        row.target_box, row.targets = result.info["target_box"], result.info["targets"]
        self.episode.steps.append(row)
        self._note(result)
        self.spool.take(self.episode.steps)
        for url in list(self._pictures)[: -(_KNOWN_PICTURES + 2 * self._shown)]:
            del self._pictures[url]

    def steps_so_far(self) -> list[Step]:
        """The last has the newest observation, and an action only if that broke."""
        return [*self.episode.steps, self.row] if self.row.url is not None else []

    def finish(self) -> StepsFile | None:
        """Completes `episode`. Returns the file of its steps, if it is large."""
        episode, info = self.episode, self.last.info
        rows = [*episode.steps, self.row]
        steps_file = self.spool.finish(rows, is_whole=True)
        *episode.steps, episode.final = rows
        note_ending(episode, info.get("stop_reason"), info.get("success", False))
        first, last = self._first_info, info["task_info"]
        episode.task_info = stored_info(
            first | last if isinstance(first, dict) and isinstance(last, dict) else last
        )
        return steps_file

    def _note(self, transition: Transition) -> None:
        observation = transition.observation
        picture, episode = observation.get("screenshot"), self.episode
        place = {"episode_id": episode.episode_id, "task_id": episode.task_id, "seed": episode.seed}
        observation.update(place, step=len(episode.steps))
        self.last, self.observed_at = transition, time.monotonic()
        self.row = Step(
            step=len(episode.steps),
            url=observation["url"],
            axtree_txt=observation.get("axtree_txt"),
            screenshot=picture and picture.encoded(),
        )

    def _note_calls(self, calls: Sequence[ModelCall]) -> None:
        """The step's own columns describe the last one."""
        row, last = self.row, calls[-1]
        goal = pictures_in(list(self.last.observation["goal_object"]))
        own = row.screenshot and data_url(row.screenshot)

        def name(url: str) -> str:
            return OWN_SCREENSHOT if url == own else url if url in goal else address_of(url)

        row.model_calls, row.response, row.logprobs = calls, last.response, last.logprobs
        row.messages = as_json(map_pictures(last.messages, name)) if last.messages else None
        row.prompt_token_ids, row.response_token_ids = (
            last.prompt_token_ids,
            last.response_token_ids,
        )
