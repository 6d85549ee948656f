"""Episodes as the tools of TRL's `environment_factory`, with pictures."""

import json
from collections.abc import Callable
from time import monotonic
from typing import Any

from rollout.config.schema import PromptConfig
from rollout.config.validation import validate
from rollout.core.errors import ConfigError, EpisodeFailure
from rollout.core.messages import processor_part
from rollout.core.ranking import WorstByTask
from rollout.integrations import trl_compat
from rollout.integrations.batch import group_rewards
from rollout.pool.pool import BasePool
from rollout.remote.pool import RemotePool

Content = str | list[dict[str, Any]]
_RENEWAL_S = 1.0
_OVER = "The episode is over. Call no more tools."


def environment_factory(
    pool: BasePool, format: str = "calls", **options: Any
) -> Callable[[], "Environment"]:
    """Returns what TRL takes as `environment_factory`, which plays on `pool`, with pictures.

    The model gets one tool, so its chat template has to support tools. That is `act` for the
    `format` `calls`, and `computer_use` for Qwen's formats, which works only in the browser. The
    `options` are those of a `Conversation`. Pictures count towards `max_completion_length`. When
    the model calls no more tools, or runs out of tokens, the task scores what it has done.

    TRL resets a whole batch before it samples, so a batch larger than `pool.max_sessions(task)` is
    refused. With several processes on one server, their batches have to fit together, or a `reset`
    raises `TimeoutError` after 300 s.

    Two settings of vLLM's `colocate` mode are refused. With pictures, TRL would have their
    placeholders expanded twice, so use `vllm_mode="server"`. With several processes, sleep mode
    would hang them once their episodes differ in length.

    `AsyncGRPOTrainer` takes the factory too, with a `RemotePool` and `inputs=["axtree"]`, since it
    turns pictures into text. It scores each episode alone, so one that broke its environment is
    ranked as in verl's loop. That trainer needs vLLM, and has not been run.
    """
    if format not in ("calls", "qwen2.5-vl", "qwen3-vl"):
        raise ConfigError("TRL parses tool calls, so `format` is calls, qwen2.5-vl or qwen3-vl.")
    trl_compat.check_context(options.get("context", "append"))
    return _Factory(_Batch(pool, {**options, "format": format, "context": "append"}))


class _Factory:
    def __init__(self, batch: "_Batch") -> None:
        self._batch = batch

    def __call__(self) -> "Environment":
        if trainer := trl_compat.calling_trainer():
            self._batch.trainer = trainer
        is_calls = self._batch.options["format"] == "calls"
        return (CallsEnvironment if is_calls else QwenEnvironment)(self._batch)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only `AsyncGRPOTrainer` pickles its factory, to play in a process of its own."""
        if not isinstance(self._batch.pool, RemotePool):
            raise ConfigError("AsyncGRPOTrainer plays in another process, so pass a RemotePool.")
        if self._batch.has_pictures:
            raise ConfigError("AsyncGRPOTrainer turns pictures into text. Use GRPOTrainer.")
        return _Factory, (_Stream(self._batch.pool, self._batch.options),)


class _Batch:
    """The environments that TRL has reset since it last asked for rewards."""

    def __init__(self, pool: BasePool, options: dict[str, Any]) -> None:
        self.pool, self.options = pool, options
        self.members: list[Environment] = []
        self._rewards: dict[Environment, float | None] = {}
        self._renewed_at = 0.0
        self.trainer: Any = None

    @property
    def has_pictures(self) -> bool:
        return validate(PromptConfig, self.options).inputs != ["axtree"]

    def make_room(self, member: "Environment", task: str) -> None:
        if self.trainer:
            trl_compat.check_for_tools(self.trainer, self.has_pictures)
        if self._rewards or member in self.members:
            self._close()
        self._check_room(task, "generation_batch_size")

    def _check_room(self, task: str, setting: str) -> None:
        most = self.pool.max_sessions(task)
        if most is not None and len(self.members) >= most:
            self._close()
            raise ConfigError(
                f"this batch needs more than {most} sessions at once, which is all that there can "
                f"be. Raise browser.actors or android.actors, or lower TRL's {setting}."
            )

    def renew_leases(self) -> None:
        """Those that call no more tools are ended only with the batch, and must not fail before."""
        if monotonic() > self._renewed_at + _RENEWAL_S:
            self._renewed_at = monotonic()
            for each in list(self.members):
                if not each._is_over:
                    each._session.keep_lease()

    def reward_of(self, member: "Environment") -> float | None:
        if not self._rewards:
            for each in self.members:
                each._end()
            problems = [each._problem for each in self.members]
            episodes = [each._session.episode for each in self.members]
            self._rewards = dict(zip(self.members, group_rewards(problems, episodes), strict=True))
            if self.trainer:
                trl_compat.log_success(self.trainer, episodes)
        return self._rewards[member]

    def _close(self) -> None:
        for each in self.members:
            each._session.close()
        self.members, self._rewards = [], {}


class _Stream(_Batch):
    """The environments of `AsyncGRPOTrainer`, which scores each while the others go on."""

    def __init__(self, pool: BasePool, options: dict[str, Any]) -> None:
        super().__init__(pool, options)
        self._worst = WorstByTask()

    def make_room(self, member: "Environment", task: str) -> None:
        if member in self.members:  # the trainer has cancelled its last episode
            self.members.remove(member)
            member._session.close()
        self._check_room(task, "max_inflight_tasks")

    def reward_of(self, member: "Environment") -> float | None:
        self.members.remove(member)
        member._end()
        if (episode := member._session.episode) is None:
            return None
        self._worst[episode.task_id].note(episode.outcome())
        return self._worst[episode.task_id].ranked_reward(episode.outcome())


class Environment:
    """TRL makes a tool of every other public method, so the helpers are private."""

    def __init__(self, batch: _Batch) -> None:
        self._batch = batch
        self._is_over = self._is_stepping = False
        self._error: Exception | None = None

    def reset(self, task: str, seed: int, **row: Any) -> Content:
        self._batch.make_room(self, task)
        self._problem, self._session = (task, seed), self._batch.pool.session(task)
        self._conversation = self._session.conversation(**self._batch.options)
        self._batch.members.append(self)
        self._is_over = False
        try:
            self._session.reset(seed)
        except EpisodeFailure:
            return self._over()
        return self._show(self._introduction())

    def get_reward(self) -> float | None:
        """None for an episode that a fault took, which TRL then leaves out."""
        return self._batch.reward_of(self)

    async def _take(self, reply: str) -> Content:
        if self._is_over:
            return _OVER
        if self._is_stepping:  # TRL runs the calls of one reply together
            return "Make one call at a time."
        self._is_stepping = True
        self._batch.renew_leases()
        try:
            await self._session.astep(self._conversation.decision(reply))
        except EpisodeFailure:
            return self._over()
        except Exception as error:  # TRL would show it to the model, and go on
            self._error = error
            return self._over()
        return self._over() if self._session.episode else self._show()

    def _end(self) -> None:
        """A model that calls no more tools has finished, and the task scores what it did."""
        error, self._error = self._error, None
        try:
            if not self._is_over:
                self._session.step("end_episode('success')")
        except EpisodeFailure:
            pass
        self._over()
        if error:
            raise error

    def _over(self) -> str:
        self._is_over = True
        self._session.close()
        return _OVER

    def _introduction(self) -> str:
        return ""

    def _show(self, introduction: str = "") -> Content:
        self._is_stepping = False
        assert self._session.observation
        content = self._conversation.messages(self._session.observation)[-1]["content"]
        if isinstance(content, str):
            return introduction + content
        parts = [processor_part(part) for part in content]
        return [{"type": "text", "text": introduction}, *parts] if introduction else parts


class CallsEnvironment(Environment):
    async def act(self, action: str) -> Content:
        """Take an action on the screen.

        Args:
            action: One of the listed actions, such as click('12').

        Returns:
            The screen after it.
        """
        return await self._take(str(action))

    def _introduction(self) -> str:
        actions = self._session.platform.actions
        return f"Reach the goal with the tool `act`. Its actions are:\n{actions}\n\n"


class QwenEnvironment(Environment):
    async def computer_use(
        self,
        action: str,
        coordinate: list[float] | None = None,
        keys: list[str] | None = None,
        text: str | None = None,
        pixels: float | None = None,
        time: float | None = None,
        status: str | None = None,
        url: str | None = None,
    ) -> Content:
        """Use the mouse or the keyboard.

        Args:
            action: One of key, type, mouse_move, left_click, right_click, middle_click,
                double_click, triple_click, left_click_drag, scroll, hscroll, navigate, go_back,
                wait, answer and terminate.
            coordinate: [x, y], from the top left corner.
            keys: For key.
            text: For type and answer.
            pixels: For scroll. Positive is up.
            time: Seconds, for wait.
            status: For terminate: success or failure.
            url: For navigate.

        Returns:
            The screen after it.
        """
        given = {"action": action, "coordinate": coordinate, "keys": keys, "text": text, "url": url}
        given |= {"pixels": pixels, "time": time, "status": status}  # type: ignore[dict-item]
        arguments = {name: value for name, value in given.items() if value is not None}
        call = json.dumps({"name": "computer_use", "arguments": arguments})
        return await self._take(f"<tool_call>\n{call}\n</tool_call>")

    def _introduction(self) -> str:
        if self._session.platform.is_phone:
            raise ConfigError("computer_use is for the browser. On Android, use format=calls.")
        return ""
