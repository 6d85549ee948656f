"""An agent loop for verl. It plays on `rollout serve`, and samples through verl's own servers."""

import asyncio
import logging
import time
import uuid
from collections.abc import Mapping
from functools import cache
from typing import Any

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from rollout.core.errors import Cause, ConfigError, EpisodeFailure, FailureKind
from rollout.core.messages import Messages, image_of, pictures_in, processor_part
from rollout.core.ranking import WorstByTask
from rollout.core.trajectory import Trajectory, prompt_length, token_sequences
from rollout.core.types import Episode, ModelCall, Observation
from rollout.models.conversation import CONTEXT_FULL, Conversation
from rollout.pool.session import Session
from rollout.remote.pool import RemotePool

logger = logging.getLogger("rollout")
_worst = WorstByTask()
#: The task and seed of each episode under way in this process, by the event that marks its end.
_under_way: dict[asyncio.Event, tuple[str, int]] = {}
_pool_at = cache(RemotePool)
_MOST_ABORTS, _AFTER_ABORT_S = 60, 0.5


class RolloutAgentLoop(AgentLoopBase):  # type: ignore[misc]
    """Plays the row's `task` and `seed` on the server at `url`. verl builds one for each episode.

    `conversation` has the options of a `Conversation`. With the context `append`, which is the
    default here, verl gets one sequence, and an episode past `response_length` is truncated and
    scored. With `window`, it gets one for each step, each with the episode's reward, and a prompt
    past `prompt_length` is shortened here, and never cut by verl. A first prompt that does not fit
    is an error. A reply that the server aborts is sampled again.

    Each episode holds an actor while it is played, and the others go on waiting, with a warning
    after each `serve.wait_s`. After a fault of the machine the episode starts afresh, up to
    `retries` times. If it is still lost, the loop logs that and returns an empty list, for which
    verl's default trainer stores nothing. With `trainer.use_v1=false`, which takes no list, a lost
    episode is an error, and so is `window`.

    A loop cannot see its group. An episode that broke its environment therefore waits for those of
    its problem that are under way in the same process. It is then ranked against the task's worst
    episode so far in that process, and gets at most 0.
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
        lines = token_sequences(self._calls, "step" if self._has_window else "sequence")
        if not lines:
            return self._nothing(task, seed)
        outputs = [self._output(line, episode, reward) for line in lines]
        return outputs if self._has_window or len(outputs) > 1 else outputs[0]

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
        self._calls: list[ModelCall] = []
        #: A picture that is in several windows is one object, which verl then holds once.
        self._decode = cache(image_of)
        #: All tokens of the current sequence so far.
        self._ids: list[int] = []
        self._sampling_s = 0.0
        self._extra_fields: dict[str, Any] = {}
        if not await self._begin(conversation, await _reset(session, seed)):
            raise ConfigError("a first prompt does not fit. Raise data.max_prompt_length.")
        while True:
            limit = min(self._room, sampling.get("max_tokens") or self._room)
            reply = await self._sample(request_id, {**sampling, "max_tokens": limit})
            text = self.tokenizer.decode(reply.token_ids, skip_special_tokens=True)
            decision = conversation.decision(
                text,
                cut_off=len(reply.token_ids) >= limit,
                prompt_token_ids=self._ids,
                response_token_ids=reply.token_ids,
                logprobs=reply.log_probs,
            )
            self._calls += decision.calls
            self._ids = self._ids + reply.token_ids
            self._messages.append({"role": "assistant", "content": text})
            observation, *_ = await session.astep(decision)
            if session.episode:
                return
            show = self._begin if self._has_window else self._append
            if not await show(conversation, observation):
                await session.astep(CONTEXT_FULL)
                return

    @property
    def _room(self) -> int:
        """How many more tokens the output's response may have."""
        return int(self.rollout_config.response_length - (len(self._ids) - self._prompt_length))

    async def _begin(self, conversation: Conversation, observation: Observation) -> bool:
        """Starts a sequence with the longest prompt that fits. Returns False if none does."""
        prompt: Messages | None = conversation.messages(observation)
        while prompt:
            self._messages = [*map(self._for_processor, prompt)]
            self._images = self._images_in(prompt)
            # Not by `ct_build_initial_tokens`, which cuts the start off a prompt that is too long.
            build = self.continuous_token_builder.build_initial_tokens
            ids = await asyncio.to_thread(build, self._messages, images=self._images or None)
            self._ids = ids
            self._prompt_length = len(ids)
            if len(ids) <= self.rollout_config.prompt_length:
                return True
            prompt = conversation.shorter()
        return False

    async def _append(self, conversation: Conversation, observation: Observation) -> bool:
        """Adds the observation and returns True, unless the reply would then have no room."""
        prompt = conversation.messages(observation)
        earlier, self._images = self._messages, self._images_in(prompt)
        self._messages = [*earlier, self._for_processor(prompt[-1])]
        merge = self.continuous_token_builder.merge_context_tokens
        self._ids = (await asyncio.to_thread(merge, earlier, self._messages, self._ids)).token_ids
        return self._room > 0

    async def _sample(self, request_id: str, sampling: dict[str, Any]) -> Any:
        started = time.monotonic()
        reply = await self._whole_reply(request_id, sampling)
        self._sampling_s += time.monotonic() - started
        # The trainer reads the first and the last version of the weights from these.
        self._extra_fields = {**reply.extra_fields, **self._extra_fields}
        if "max_global_steps" in reply.extra_fields:
            self._extra_fields["max_global_steps"] = reply.extra_fields["max_global_steps"]
        return reply

    async def _whole_reply(self, request_id: str, sampling: dict[str, Any]) -> Any:
        """The server aborts a reply as it loads new weights, and that part of one is no action."""
        for _ in range(_MOST_ABORTS):
            reply = await self.server_manager.generate(
                request_id=request_id,
                prompt_ids=self._ids,
                sampling_params=dict(sampling),
                image_data=self._images or None,
                mm_processor_kwargs=self._get_mm_processor_kwargs(),
            )
            if reply.stop_reason not in ("aborted", "abort"):
                return reply
            await asyncio.sleep(_AFTER_ABORT_S)
        raise EpisodeFailure(FailureKind.MODEL, "the server aborts every reply", Cause.MACHINE)

    def _images_in(self, prompt: Messages) -> list[Any]:
        images = [*map(self._decode, pictures_in(prompt))]
        self._assert_mm_supported(bool(images))
        return images

    def _for_processor(self, message: dict[str, Any]) -> dict[str, Any]:
        if isinstance(content := message["content"], str):
            return message
        return {**message, "content": [processor_part(part, self._decode) for part in content]}

    def _output(self, line: Trajectory, episode: Episode, reward: float) -> Any:
        start, images = prompt_length(line), [*map(self._decode, line["images"])]
        about = {"episode_id": episode.episode_id, "stop_reason": str(episode.stop_reason)}
        # verl reports these for each data source, and reads the key if there are several outputs.
        solved = {"success": float(episode.outcome().is_solved)}
        scores = {"reward_extra_info": solved, "turn_scores": [], "tool_rewards": []}
        return AgentLoopOutput(
            prompt_ids=line["input_ids"][:start],
            response_ids=line["input_ids"][start:],
            response_mask=line["loss_mask"][start:],
            response_logprobs=None if None in line["logprobs"] else line["logprobs"][start:],
            multi_modal_data={"images": images} if images else {},
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
            reward_score=reward,
            num_turns=2 * len(self._calls),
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
