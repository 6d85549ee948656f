"""An agent loop for verl. It plays on `rollout serve`, and samples through verl's own servers."""

import asyncio
import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from rollout.core.errors import Cause, ConfigError, EpisodeFailure, FailureKind
from rollout.core.messages import Messages, processor_part
from rollout.core.ranking import Outcome, WorstSoFar
from rollout.core.types import Episode, Observation
from rollout.models.conversation import CONTEXT_FULL, Conversation
from rollout.pool.session import Session
from rollout.remote.pool import RemotePool

logger = logging.getLogger("rollout")
#: Each task's worst episode in this process. One in another process may be unsolved and paid 0.
_worst: defaultdict[str, WorstSoFar] = defaultdict(lambda: WorstSoFar(Outcome(0.0)))
#: The task and seed of each episode under way in this process, by the event that marks its end.
_under_way: dict[asyncio.Event, tuple[str, int]] = {}
_pool_at = cache(RemotePool)
_MOST_ABORTS, _AFTER_ABORT_S = 60, 0.5


@dataclass
class _Sequence:
    """A prompt and what has followed it, as one output for verl."""

    messages: Messages
    images: list[Any]
    ids: list[int]
    #: These two cover the ids that follow the prompt.
    mask: list[int] = field(default_factory=list)
    logprobs: list[float] | None = field(default_factory=list)


class RolloutAgentLoop(AgentLoopBase):  # type: ignore[misc]
    """Plays the row's `task` and `seed`. verl builds one for each episode.

    `conversation` has the options of a `Conversation`. With the context `append`, which is the
    default here, verl gets one sequence. With `window`, it gets one for each step.
    """

    def __init__(
        self,
        *args: Any,
        url: str = "http://127.0.0.1:8800",
        conversation: Mapping[str, Any] | None = None,
        retries: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._pool, self._retries = _pool_at(url), retries
        self._options = {"context": "append", **(conversation or {})}
        self._has_window = self._options["context"] == "window"
        self._takes_lists = self.config.get("trainer", {}).get("use_v1", True)
        if self._has_window and not self._takes_lists:
            raise ConfigError("only verl's V1 trainer takes windows. Set trainer.use_v1=true.")

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> Any:
        """An empty list for an episode that a fault took, of which verl then stores nothing."""
        problem = {**(row.get("extra_info") or {}), **row}
        if not {"task", "seed"} <= problem.keys():
            raise ConfigError("each row needs `task` and `seed`, as columns or in its extra_info.")
        task, seed = str(problem["task"]), int(problem["seed"])
        _under_way[ended := asyncio.Event()] = task, seed
        try:
            episode = await self._episode(task, seed, sampling_params)
        finally:
            del _under_way[ended]
            ended.set()
        if episode is None:
            return self._nothing(task, seed)
        _worst[task].note(episode.outcome())
        if episode.broke_environment:  # it is ranked once the rest of its group has been noted
            for other in [each for each, played in _under_way.items() if played == (task, seed)]:
                await other.wait()
        reward = _worst[task].ranked_reward(episode.outcome())
        if reward is None:
            return self._nothing(task, seed)
        outputs = [self._output(each, episode, reward) for each in self._sequences]
        return outputs if self._has_window else outputs[0]

    def _nothing(self, task: str, seed: int) -> list[Any]:
        if not self._takes_lists:
            raise ConfigError(
                f"a fault took {task} seed {seed}, and this trainer cannot leave an episode out. "
                "Set trainer.use_v1=true."
            )
        logger.warning("%s seed %d was lost to a fault, so its group is one smaller", task, seed)
        return []

    async def _episode(self, task: str, seed: int, sampling: dict[str, Any]) -> Episode | None:
        for _ in range(self._retries + 1):
            with self._pool.session(task) as session:
                try:
                    await self._play(session, seed, sampling)
                except EpisodeFailure as error:
                    logger.warning("%s seed %d: %s (cause: %s)", task, seed, error, error.cause)
                    if error.cause is Cause.MACHINE:
                        continue
                return session.episode
        return None

    async def _play(self, session: Session, seed: int, sampling: dict[str, Any]) -> None:
        conversation, request_id = session.conversation(**self._options), uuid.uuid4().hex
        self._sequences: list[_Sequence] = []
        self._sampling_s = 0.0
        self._extra_fields: dict[str, Any] = {}
        if not await self._begin(conversation, await _reset(session, seed)):
            raise ConfigError("a first prompt does not fit. Raise data.max_prompt_length.")
        while True:
            sequence = self._sequences[-1]
            room = self.rollout_config.response_length - len(sequence.mask)
            prompt_ids, limit = sequence.ids, min(room, sampling.get("max_tokens") or room)
            reply = await self._sample(sequence, request_id, {**sampling, "max_tokens": limit})
            text = self.tokenizer.decode(reply.token_ids, skip_special_tokens=True)
            sequence.messages.append({"role": "assistant", "content": text})
            cut_off = len(reply.token_ids) >= limit
            tokens = {"prompt_token_ids": prompt_ids, "response_token_ids": reply.token_ids}
            decision = conversation.decision(text, cut_off, logprobs=reply.log_probs, **tokens)
            observation, *_ = await session.astep(decision)
            if session.episode:
                return
            show = self._begin if self._has_window else self._append
            if not await show(conversation, observation):
                await session.astep(CONTEXT_FULL)
                return

    async def _begin(self, conversation: Conversation, observation: Observation) -> bool:
        """Starts a sequence with the longest prompt that fits. Returns False if none does."""
        prompt: Messages | None = conversation.messages(observation)
        while prompt:
            messages = [_for_processor(each) for each in prompt]
            images = self._images_in(messages)
            # Not by `ct_build_initial_tokens`, which cuts the start off a prompt that is too long.
            build = self.continuous_token_builder.build_initial_tokens
            ids = await asyncio.to_thread(build, messages, images=images or None)
            if len(ids) <= self.rollout_config.prompt_length:
                self._sequences.append(_Sequence(messages, images, ids))
                return True
            prompt = conversation.shorter()
        return False

    async def _append(self, conversation: Conversation, observation: Observation) -> bool:
        """Adds the observation and returns True, unless the reply would then have no room."""
        sequence = self._sequences[-1]
        message = _for_processor(conversation.messages(observation)[-1])
        messages, images = [*sequence.messages, message], self._images_in([message])
        merged, mask, logprobs = await self.ct_merge_context_msg(
            sequence.messages, messages, sequence.ids, sequence.mask, sequence.logprobs
        )
        if len(mask) >= self.rollout_config.response_length:
            return False
        images = sequence.images + images
        self._sequences[-1] = _Sequence(messages, images, merged.token_ids, mask, logprobs)
        return True

    async def _sample(self, sequence: _Sequence, request_id: str, sampling: dict[str, Any]) -> Any:
        started = time.monotonic()
        reply = await self._whole_reply(sequence, request_id, sampling)
        self._sampling_s += time.monotonic() - started
        # The trainer reads the first and the last version of the weights from these.
        self._extra_fields = {**reply.extra_fields, **self._extra_fields}
        if "max_global_steps" in reply.extra_fields:
            self._extra_fields["max_global_steps"] = reply.extra_fields["max_global_steps"]
        has_logprobs = bool(reply.log_probs) and sequence.logprobs is not None
        merged, sequence.mask, sequence.logprobs = await self.ct_merge_assistant_token(
            sequence.ids,
            reply.token_ids,
            sequence.mask,
            sequence.logprobs if has_logprobs else None,
            assistant_logprobs=reply.log_probs if has_logprobs else None,
        )
        sequence.ids = merged.token_ids
        return reply

    async def _whole_reply(self, sequence: _Sequence, name: str, sampling: dict[str, Any]) -> Any:
        """The server aborts a reply as it loads new weights, and that part of one is no action."""
        for _ in range(_MOST_ABORTS):
            reply = await self.server_manager.generate(
                request_id=name,
                prompt_ids=sequence.ids,
                sampling_params=dict(sampling),
                image_data=sequence.images or None,
                mm_processor_kwargs=self._get_mm_processor_kwargs(),
            )
            if reply.stop_reason not in ("aborted", "abort"):
                return reply
            await asyncio.sleep(_AFTER_ABORT_S)
        raise EpisodeFailure(FailureKind.MODEL, "the server aborts every reply", Cause.MACHINE)

    def _images_in(self, messages: Messages) -> list[Any]:
        parts = (
            x for each in messages if isinstance(each["content"], list) for x in each["content"]
        )
        images = [part["image"] for part in parts if part["type"] == "image"]
        self._assert_mm_supported(bool(images))
        return images

    def _output(self, sequence: _Sequence, episode: Episode, reward: float) -> Any:
        start = len(sequence.ids) - len(sequence.mask)
        about = {"episode_id": episode.episode_id, "stop_reason": str(episode.stop_reason)}
        # verl reports these for each data source, and reads the key if there are several outputs.
        solved = {"success": float(episode.outcome().is_solved)}
        scores = {"reward_extra_info": solved, "turn_scores": [], "tool_rewards": []}
        return AgentLoopOutput(
            prompt_ids=sequence.ids[:start],
            response_ids=sequence.ids[start:],
            response_mask=sequence.mask,
            response_logprobs=sequence.logprobs or None,
            multi_modal_data={"images": sequence.images} if sequence.images else {},
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
            reward_score=reward,
            num_turns=sum(each["role"] != "system" for each in sequence.messages),
            metrics={"generate_sequences": self._sampling_s, "tool_calls": episode.env_s},
            extra_fields={**self._extra_fields, **scores, **about},
        )


async def _reset(session: Session, seed: int) -> Observation:
    """Waits for as long as it takes, since an episode that gave up would shrink its group."""
    while True:
        try:
            return (await session.areset(seed))[0]
        except TimeoutError as error:
            logger.warning("an episode is still waiting for an actor: %s", error)
            await asyncio.sleep(1)


def _for_processor(message: dict[str, Any]) -> dict[str, Any]:
    content = message["content"]
    return {
        **message,
        "content": content if isinstance(content, str) else [*map(processor_part, content)],
    }
