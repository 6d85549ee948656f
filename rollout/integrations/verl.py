"""An agent loop for verl. It plays on `rollout serve`, and samples through verl's own servers."""

import asyncio
import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from rollout.core.errors import Cause, ConfigError, EpisodeFailure
from rollout.core.messages import Messages, processor_part
from rollout.core.ranking import Outcome, WorstSoFar
from rollout.core.types import Episode
from rollout.models.conversation import CONTEXT_FULL
from rollout.pool.session import Session
from rollout.remote.pool import RemotePool

logger = logging.getLogger("rollout")
#: Each task's worst episode in this process. One in another process may be unsolved and paid 0.
_worst: defaultdict[str, WorstSoFar] = defaultdict(lambda: WorstSoFar(Outcome(0.0)))
#: The task and seed of each episode under way in this process, by the event that marks its end.
_under_way: dict[asyncio.Event, tuple[str, int]] = {}
_pool_at = cache(RemotePool)


class RolloutAgentLoop(AgentLoopBase):  # type: ignore[misc]
    """Plays the row's `task` and `seed` as one sequence. verl builds one for each episode.

    `conversation` has the options of a `Conversation`, whose context is `append`.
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
        if self._options["context"] != "append":
            raise ConfigError("this agent loop gives verl one sequence, so `context` is append.")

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
            return []
        _worst[task].note(episode.outcome())
        if episode.broke_environment:  # it is ranked once the rest of its group has been noted
            for other in [each for each, played in _under_way.items() if played == (task, seed)]:
                await other.wait()
        reward = _worst[task].ranked_reward(episode.outcome())
        return [] if reward is None else self._output(episode, reward)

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
        observation, _ = await session.areset(seed)
        self._messages = [_for_processor(each) for each in conversation.messages(observation)]
        self._images = self._images_in(self._messages)
        self._ids = await self.ct_build_initial_tokens(self._messages, images=self._images or None)
        self._mask: list[int] = []
        self._logprobs: list[float] | None = []
        self._sampling_s = 0.0
        self._extra_fields: dict[str, Any] = {}
        while True:
            room = self.rollout_config.response_length - len(self._mask)
            prompt_ids, limit = self._ids, min(room, sampling.get("max_tokens") or room)
            reply = await self._sample(request_id, {**sampling, "max_tokens": limit})
            text = self.tokenizer.decode(reply.token_ids, skip_special_tokens=True)
            self._messages.append({"role": "assistant", "content": text})
            cut_off = len(reply.token_ids) >= limit
            tokens = {"prompt_token_ids": prompt_ids, "response_token_ids": reply.token_ids}
            decision = conversation.decision(text, cut_off, logprobs=reply.log_probs, **tokens)
            observation, *_ = await session.astep(decision)
            if session.episode:
                return
            if not await self._add(_for_processor(conversation.messages(observation)[-1])):
                await session.astep(CONTEXT_FULL)
                return

    async def _sample(self, request_id: str, sampling: dict[str, Any]) -> Any:
        started = time.monotonic()
        reply = await self.server_manager.generate(
            request_id=request_id,
            prompt_ids=self._ids,
            sampling_params=sampling,
            image_data=self._images or None,
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
        )
        self._sampling_s += time.monotonic() - started
        # The trainer reads the first and the last version of the weights from these.
        self._extra_fields = {**reply.extra_fields, **self._extra_fields}
        if "max_global_steps" in reply.extra_fields:
            self._extra_fields["max_global_steps"] = reply.extra_fields["max_global_steps"]
        has_logprobs = bool(reply.log_probs) and self._logprobs is not None
        merged, self._mask, self._logprobs = await self.ct_merge_assistant_token(
            self._ids,
            reply.token_ids,
            self._mask,
            self._logprobs if has_logprobs else None,
            assistant_logprobs=reply.log_probs if has_logprobs else None,
        )
        self._ids = merged.token_ids
        return reply

    async def _add(self, message: dict[str, Any]) -> bool:
        """Adds the message and returns True, unless the reply would then have no room."""
        messages = [*self._messages, message]
        images = self._images_in([message])
        merged, mask, logprobs = await self.ct_merge_context_msg(
            self._messages, messages, self._ids, self._mask, self._logprobs
        )
        if len(mask) >= self.rollout_config.response_length:
            return False
        self._messages, self._images = messages, self._images + images
        self._ids, self._mask, self._logprobs = merged.token_ids, mask, logprobs
        return True

    def _images_in(self, messages: Messages) -> list[Any]:
        parts = (
            x for each in messages if isinstance(each["content"], list) for x in each["content"]
        )
        images = [part["image"] for part in parts if part["type"] == "image"]
        self._assert_mm_supported(bool(images))
        return images

    def _output(self, episode: Episode, reward: float) -> Any:
        start = len(self._ids) - len(self._mask)
        about = {"episode_id": episode.episode_id, "stop_reason": str(episode.stop_reason)}
        return AgentLoopOutput(
            prompt_ids=self._ids[:start],
            response_ids=self._ids[start:],
            response_mask=self._mask,
            response_logprobs=self._logprobs or None,
            multi_modal_data={"images": self._images} if self._images else {},
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
            reward_score=reward,
            num_turns=sum(each["role"] != "system" for each in self._messages),
            metrics={"generate_sequences": self._sampling_s, "tool_calls": episode.env_s},
            extra_fields={**self._extra_fields, "turn_scores": [], "tool_rewards": [], **about},
        )


def _for_processor(message: dict[str, Any]) -> dict[str, Any]:
    content = message["content"]
    return {
        **message,
        "content": content if isinstance(content, str) else [*map(processor_part, content)],
    }
