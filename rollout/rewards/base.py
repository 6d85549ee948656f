"""The contract that reward authors subclass."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from rollout.config.validation import StrictModel, dotted, validate
from rollout.core.errors import ConfigError, suggest


class ActionResponse(BaseModel):
    status: Literal["success", "failure"] = "success"
    data: dict[str, Any] = {}


class AgentHistoryItem(BaseModel):
    """What the agent did in one step, and how that went."""

    timestep: int
    action: str
    parameters: dict[str, Any] = {}
    response: ActionResponse = Field(default_factory=ActionResponse)
    reward: float | None = None
    reward_info: dict[str, Any] = {}


class AbstractReward(BaseModel):
    """One component of a reward. It is built afresh for each episode, so fields may hold state.

    Register a subclass with `class Mine(AbstractReward, discriminator="mine")`.

        class Short(rollout.AbstractReward, discriminator="short"):
            def calculate(self, state, last_action_response):
                return -0.1 * (state["step"] > 10)
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, defer_build=True)

    class ConfigSchema(StrictModel):
        type: str = ""

    config: "AbstractReward.ConfigSchema"

    #: False promises that nothing which a script in the page can change decides it.
    reads_page: ClassVar[bool] = True
    _registry: ClassVar[dict[str, type["AbstractReward"]]] = {}

    def __init_subclass__(cls, discriminator: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if discriminator is None:
            return
        taken = cls._registry.get(discriminator, cls)
        # The same class may be defined again, as when a notebook's cell is run twice.
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ConfigError(
                f"the reward type '{discriminator}' already belongs to {taken.__module__}."
                f"{taken.__name__}. Give {cls.__name__} another discriminator."
            )
        cls._registry[discriminator] = cls

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "AbstractReward":
        """Build the component that `config["type"]` names, with the other keys as options."""
        name = config.get("type") or cls.ConfigSchema.model_fields["type"].default
        component = reward_class(name)
        options = validate(
            component.ConfigSchema,
            {**config, "type": name},
            lambda key: f"reward '{name}'" + (f", option {dotted(key)}" if key else ""),
        )
        return component(config=options)

    @abstractmethod
    def calculate(self, state: dict[str, Any], last_action_response: AgentHistoryItem) -> float:
        """Returns this step's reward, before weighting. `state` has these keys:

        - `backend`, `task_id` and `goal` are the episode's. `step` counts this one too.
        - `elapsed_time` is the seconds since the first observation.
        - `task_reward` and `info` are what `validate` returned, with `validate_end` at the last
          step. Put application state in `info`.
        - `judging` is the task's attribute of that name, or an empty dict.
        - `done` is whether the task, the agent or a limit ends the episode with this step.
        - `url` is the activity on Android. `screen_text` is fetched only if it is read.
        - `chat_messages` are dicts of `role`, `timestamp` and `message`.
        - `observation` is the new one. Its `["screenshot"]` has `.png()` and `.pixels()`.
        - `log_lines`, on Android, are this step's, each with `tag` and `message`.
        - In a browser, `unrecorded` has this step's requests that a recording lacks. Its
          `downloads` have `name`, `url`, `size` and `state`, and its `dialogs` have `type` and
          `message`.

        `last_action_response` has `timestep`, `action`, `parameters`, `response`, `reward` and
        `reward_info`. `action` and `parameters` describe the step's last call, and `action` is
        `invalid` if no call was parsed. `response.status` is `success` or `failure`.
        `response.data` has `text`, `error`, `calls` (their names) and `attempted` (the name and
        arguments of each call that was begun). What you put into `reward_info` is passed on in the
        step's info.
        """

    @property
    def ends_episode(self) -> bool:
        """True once this component has seen the goal reached: the episode ends as a success."""
        return False

    @property
    def allowance_s(self) -> float:
        """The longest that `calculate` waits for something else. It is added to a step's deadline,
        or a server that hangs would look like the agent's doing."""
        return 0.0

    @property
    def observations(self) -> Collection[str]:
        """The kinds of observation that it reads."""
        return ()

    @property
    def scores_goal(self) -> bool:
        """Whether it can tell by itself that a goal is reached, as a penalty cannot."""
        return True


def is_known(name: str) -> bool:
    return name in AbstractReward._registry


def reward_class(name: str) -> type[AbstractReward]:
    known = AbstractReward._registry
    if name not in known:
        raise ConfigError(
            f"unknown reward type '{name}'. {suggest(str(name), known)} "
            "Rewards of your own are loaded through `imports`."
        )
    return known[name]


def adopt(classes: Mapping[str, type[AbstractReward]]) -> None:
    """Register classes that arrived by pickle, which drops the `discriminator` keyword."""
    AbstractReward._registry.update(classes)
