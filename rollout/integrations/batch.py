"""Plays a batch of episodes with a model that samples for many prompts at a time."""

import queue
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from rollout.core.errors import ConfigError, EpisodeFailure
from rollout.core.messages import Messages, pictures_in
from rollout.core.ranking import Outcome, ranked_rewards
from rollout.core.trajectory import prompt_length, token_sequences
from rollout.core.types import Episode, ModelCall
from rollout.models.conversation import CONTEXT_FULL
from rollout.pool.pool import BasePool

#: From prompts' ids to the replies' ids, and their logprobs if there are any.
Generate = Callable[[list[list[int]]], tuple[list[list[int]], list[list[float]] | None]]
_MOST_AT_ONCE = 256
#: Stands for the reply while the text that follows it is rendered.
_REPLY = "\ue000reply\ue000"


@dataclass
class Played:
    """One episode as one sequence. The sampled tokens are kept, and never tokenised again."""

    prompt_ids: list[int] = field(default_factory=list)
    completion_ids: list[int] = field(default_factory=list)
    #: 1 for the tokens of `completion_ids` that were sampled.
    mask: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    #: None if a lost connection left no record.
    episode: Episode | None = None

    @classmethod
    def of(cls, calls: Sequence[ModelCall], episode: Episode | None) -> "Played":
        """Each call's prompt has to extend the call before it."""
        if not (lines := token_sequences(calls)):
            return cls(episode=episode)
        (line,) = lines
        ids, start = line["input_ids"], prompt_length(line)
        logprobs = [each or 0.0 for each in line["logprobs"][start:]]
        return cls(ids[:start], ids[start:], line["loss_mask"][start:], logprobs, episode)


def group_rewards(
    problems: Sequence[Hashable], episodes: Sequence[Episode | None]
) -> list[float | None]:
    """Ranks each problem's episodes as a pool does. Every training process has to call it."""
    from accelerate.utils import gather_object

    outcomes = [each.outcome() if each else Outcome(None) for each in episodes]
    own = list(zip(problems, outcomes, strict=True))
    groups: defaultdict[Hashable, list[Outcome]] = defaultdict(list)
    for problem, outcome in gather_object(own):  # a group may be spread over the processes
        groups[problem].append(outcome)
    return [ranked_rewards([*groups[problem], outcome])[-1] for problem, outcome in own]


@dataclass
class BatchPlayer:
    """The model and the tokenizer are used on the caller's thread only. Resets and steps run
    beside it, and episodes beyond the pool's actors start as earlier ones end."""

    pool: BasePool
    tokenizer: Any
    generate: Generate
    #: For `session.conversation`.
    options: Mapping[str, Any]
    #: For a whole sequence, up to the start of its last reply.
    max_tokens: int
    #: The tokens at which the model stops, beside the tokenizer's special ones.
    end_ids: Sequence[int]
    template_options: Mapping[str, Any]
    #: Given by each training process, it says whether any of them has given True. They then all
    #: sample the same number of times, as they must if they share weights or a vLLM.
    in_any_process: Callable[[bool], bool] = bool

    def play(self, problems: Sequence[tuple[str, int]]) -> list[Played]:
        most = [self.pool.max_sessions(task) or _MOST_AT_ONCE for task in {x for x, _ in problems}]
        members = [_Member(self, *problem) for problem in problems]
        waiting, room = deque(members), max(1, min(_MOST_AT_ONCE, *most))
        arrivals: queue.SimpleQueue[tuple[_Member, Future[Any]]] = queue.SimpleQueue()
        resetting: set[_Member] = set()
        stepping: set[_Member] = set()
        ready: list[_Member] = []

        def start(member: _Member, among: set[_Member], *call: Any) -> None:
            among.add(member)
            threads.submit(*call).add_done_callback(lambda done: arrivals.put((member, done)))

        def has_work() -> bool:
            return bool(waiting or resetting or stepping or ready)

        def take_arrivals() -> None:
            while has_work():
                while waiting and len(resetting) + len(stepping) + len(ready) < room:
                    member = waiting.popleft()
                    start(member, resetting, member.session.reset, member.seed)
                try:
                    # A reset is not waited for long: another trainer may hold the actors.
                    member, done = arrivals.get(timeout=None if stepping else 0.5 * bool(resetting))
                except queue.Empty:
                    return
                resetting.discard(member)
                stepping.discard(member)
                if not member.goes_on_after(done):
                    member.session.close()
                elif member.add_observation():
                    ready.append(member)
                else:
                    start(member, stepping, member.session.step, CONTEXT_FULL)

        with ThreadPoolExecutor(room) as threads:
            try:
                while self.in_any_process(has_work()):
                    take_arrivals()
                    if self.in_any_process(bool(ready)):
                        for member, decision in self._decide(ready):
                            start(member, stepping, member.session.step, decision)
                        ready.clear()
            finally:
                for member in members:
                    member.session.close()
        return [Played.of(member.calls, member.episode) for member in members]

    def _decide(self, members: list["_Member"]) -> list[tuple["_Member", Any]]:
        # A process with nothing to ask still has to take part.
        prompts = [member.ids for member in members] or [[self.tokenizer.eos_token_id]]
        replies, logprobs = self.generate(prompts)
        return [
            (member, member.add_reply(list(replies[index]), logprobs[index] if logprobs else None))
            for index, member in enumerate(members)
        ]


class _Member:
    """One episode of a batch."""

    def __init__(self, player: BatchPlayer, task: str, seed: int) -> None:
        self._player, self._tokenizer, self.seed = player, player.tokenizer, seed
        self.session = player.pool.session(task)
        self._conversation = self.session.conversation(**player.options, context="append")
        #: All tokens so far, which the next prompt extends.
        self.ids: list[int] = []
        self.calls: list[ModelCall] = []
        self.episode: Episode | None = None

    def goes_on_after(self, call: Future[Any]) -> bool:
        try:
            call.result()
        except EpisodeFailure:
            self.episode = self.session.episode
            return False
        self.episode = self.session.episode
        return self.episode is None

    def add_observation(self) -> bool:
        """Adds the observation and returns True, unless the sequence would then be too long."""
        assert self.session.observation
        messages = self._conversation.messages(self.session.observation)
        if pictures_in(messages):
            raise ConfigError(
                "TRL's rollout_func cannot train on pictures. Use environment_factory."
            )
        if not self.ids:
            self.ids = self._encode(self._render(messages))
            if len(self.ids) > self._player.max_tokens:
                raise ConfigError(f"a first prompt has {len(self.ids)} tokens. Raise max_tokens.")
            return True
        stand_ins = [{"role": "user", "content": "."}, {"role": "assistant", "content": _REPLY}]
        text = self._render([*stand_ins, messages[-1]])
        ids = self._encode(text.partition(_REPLY)[2])
        self.ids = self.ids + (ids[1:] if ids[:1] == self.ids[-1:] and self._has_ended else ids)
        return len(self.ids) <= self._player.max_tokens

    def add_reply(self, ids: list[int], logprobs: list[float] | None) -> Any:
        prompt_ids, self.ids = self.ids, self.ids + ids
        decision = self._conversation.decision(
            self._tokenizer.decode(ids, skip_special_tokens=True),
            cut_off=not self._has_ended,
            prompt_token_ids=prompt_ids,
            response_token_ids=ids,
            logprobs=logprobs,
        )
        self.calls += decision.calls
        return decision

    @property
    def _has_ended(self) -> bool:
        """The last reply closed with an end token, and not at the token limit."""
        return self.ids[-1] in {*self._tokenizer.all_special_ids, *self._player.end_ids}

    def _render(self, messages: Messages) -> str:
        options = {
            "tokenize": False,
            "add_generation_prompt": True,
            **self._player.template_options,
        }
        return str(self._tokenizer.apply_chat_template(messages, **options))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))
