"""The built-in reward components. Each works on both back ends."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from rollout.config.imports import load_target
from rollout.core.errors import suggest
from rollout.rewards.base import AbstractReward, AgentHistoryItem

State = dict[str, Any]


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
    return pattern


Regex = Annotated[str, AfterValidator(_compiles)]


class _NoVerdict(AbstractReward):
    """It passes on what the task decides, or is a cost. So it cannot score a task by itself."""

    reads_page = False

    @property
    def scores_goal(self) -> bool:
        return False


class TaskReward(_NoVerdict, discriminator="task"):
    """What the task's `validate` paid."""

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> float:
        return float(state["task_reward"])


class ActionPenalty(_NoVerdict, discriminator="action-penalty"):
    """A cost for each step."""

    class ConfigSchema(AbstractReward.ConfigSchema):
        type: str = "action-penalty"
        action_penalty: float = -1.0
        do_nothing_penalty: float = 0.0

    config: ConfigSchema

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> float:
        calls = last_action_response.response.data.get("calls") or [last_action_response.action]
        idle = set(calls) == {"noop"}
        return self.config.do_nothing_penalty if idle else self.config.action_penalty


class InvalidActionPenalty(_NoVerdict, discriminator="invalid-action-penalty"):
    """A cost for each step that ends with an action error."""

    class ConfigSchema(AbstractReward.ConfigSchema):
        type: str = "invalid-action-penalty"
        penalty: float = -1.0

    config: ConfigSchema

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> float:
        return self.config.penalty if last_action_response.response.status == "failure" else 0.0


class ConditionReward(AbstractReward):
    """Pays when a condition first holds and, if sticky, at every later step too."""

    class ConfigSchema(AbstractReward.ConfigSchema):
        reward: float = 1.0
        sticky: bool = False
        terminal: bool = False

    config: ConfigSchema
    reached: bool = False

    @abstractmethod
    def holds(self, state: State) -> bool: ...

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> float:
        # Paying again for each return would let an agent farm it by going back and forth.
        if self.reached:
            return self.config.reward if self.config.sticky else 0.0
        self.reached = self.holds(state)
        return self.config.reward if self.reached else 0.0

    @property
    def ends_episode(self) -> bool:
        return self.reached and self.config.terminal


class UrlMatch(ConditionReward, discriminator="url-match"):
    class ConfigSchema(ConditionReward.ConfigSchema):
        type: str = "url-match"
        pattern: Regex

    config: ConfigSchema

    def holds(self, state: State) -> bool:
        return re.search(self.config.pattern, state["url"]) is not None


class ScreenText(ConditionReward, discriminator="screen-text"):
    class ConfigSchema(ConditionReward.ConfigSchema):
        model_config = {"coerce_numbers_to_str": True}
        type: str = "screen-text"
        text: str | None = None
        pattern: Regex | None = None

        @model_validator(mode="after")
        def _one_of_them(self) -> Self:
            if bool(self.text) == bool(self.pattern):
                raise ValueError("give either `text` or `pattern`.")
            return self

    config: ConfigSchema

    def holds(self, state: State) -> bool:
        pattern = self.config.pattern or re.escape(self.config.text or "")
        return re.search(pattern, state["screen_text"], re.MULTILINE) is not None


class StateValue(ConditionReward, discriminator="state-value"):
    """The number at a path into `state`; with `equals`, a condition on the value there."""

    class ConfigSchema(ConditionReward.ConfigSchema):
        type: str = "state-value"
        path: str | list[str | int]
        equals: Any = None
        default: Any = None
        delta: bool = False

        @model_validator(mode="after")
        def _options_fit_the_mode(self) -> Self:
            given = self.model_fields_set
            if "equals" in given and self.delta:
                raise ValueError("give either `equals` or `delta`.")
            if "equals" not in given and (idle := sorted(given & {"reward", "terminal"})):
                raise ValueError(f"`{idle[0]}` needs `equals`.")
            return self

    config: ConfigSchema
    previous: float | None = None

    def holds(self, state: State) -> bool:
        return bool(self._look_up(state) == self.config.equals)

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> float:
        if "equals" in self.config.model_fields_set:
            return super().calculate(state, last_action_response)
        before, self.previous = self.previous or 0.0, float(self._look_up(state))
        return self.previous - before if self.config.delta else self.previous

    def _look_up(self, state: State) -> Any:
        path = self.config.path
        value: Any = state
        for part in path.split(".") if isinstance(path, str) else path:
            try:
                if isinstance(value, Sequence):
                    value = value[int(part)]
                else:  # as text too, which is what a stored info has for a number
                    value = value[str(part) if str(part) in value else part]
            except (LookupError, TypeError, ValueError):
                if self.config.sticky and self.previous is not None:
                    return self.previous
                if "default" in self.config.model_fields_set:
                    return self.config.default
                hint = suggest(str(part), map(str, value)) if isinstance(value, Mapping) else ""
                raise LookupError(f"state has no '{part}' on the path {path!r}. {hint}") from None
        return value


class LogEvent(AbstractReward, discriminator="log-event"):
    """Pays for lines of an Android device's log."""

    class ConfigSchema(ConditionReward.ConfigSchema):
        type: str = "log-event"
        pattern: Regex
        tag: str | None = None
        once: bool = False

    config: ConfigSchema
    reached: bool = False

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> float:
        config = self.config
        if self.reached and (config.once or config.sticky):
            return config.reward if config.sticky else 0.0
        count = sum(
            config.tag in (None, line["tag"]) and bool(re.search(config.pattern, line["message"]))
            for line in state["log_lines"]
        )
        self.reached |= count > 0
        return config.reward * (min(count, 1) if config.once or config.sticky else count)

    @property
    def ends_episode(self) -> bool:
        return self.reached and self.config.terminal


class ElapsedTime(_NoVerdict, discriminator="elapsed-time"):
    """A rate for each second of the episode past a free allowance."""

    class ConfigSchema(AbstractReward.ConfigSchema):
        type: str = "elapsed-time"
        per_second: float = -1.0
        after_s: float = 0.0

    config: ConfigSchema
    charged_s: float = 0.0

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> float:
        before = self.charged_s
        self.charged_s = max(before, state["elapsed_time"] - self.config.after_s)
        return self.config.per_second * (self.charged_s - before)


class FunctionReward(AbstractReward, discriminator="function"):
    """Calls `target(state, last_action_response, **kwargs)`."""

    class ConfigSchema(AbstractReward.ConfigSchema):
        type: str = "function"
        target: Annotated[str | Callable[..., Any], AfterValidator(load_target)]
        kwargs: dict[str, Any] = {}

    config: ConfigSchema

    def calculate(self, state: State, last_action_response: AgentHistoryItem) -> Any:
        return load_target(self.config.target)(state, last_action_response, **self.config.kwargs)
