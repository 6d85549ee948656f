"""The vocabulary: what is asked for and what comes back, as plain data that pickles.

A *problem* is a task with its arguments and a seed. An `EpisodeSpec` asks for one play of it:

    spec = EpisodeSpec("miniwob.login-user", seed=3, group_index=0)

An actor resets the environment and steps it. The reset and each step give a `Transition`. Each
action is recorded as a `Step`, and the whole play as an `Episode`:

    episode.steps[0].axtree_txt   # what the agent saw
    episode.steps[0].action       # "fill('16', 'ann')"
    episode.total_reward          # 1.0

A policy answers with an action, or with a `Decision`, which also holds its `ModelCall`s.

`episode.stop_reason` says why it ended. An *attempt* that breaks leaves a `Failure` in
`episode.failures`, and is followed by another only if its `Cause` was the machine. If none is
scored, the episode's `Status` is `failed`, and it has no reward. The episodes of one problem form
a `Group`, whose `advantages` compare them with each other.
"""

import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from rollout.core.errors import Cause, FailureKind
from rollout.core.messages import map_pictures
from rollout.core.ranking import Outcome, advantages
from rollout.core.trajectory import Trajectory, Unit, trajectories

Observation = dict[str, Any]
ChatMessages = list[dict[str, Any]]
#: What a task's `setup` asks for: text, or a list of text and image parts.
Goal = str | list[dict[str, Any]] | None
#: What a task's `validate` returns: the reward, whether it is over, a chat message, and info.
Verdict = tuple[float, bool, str, dict[str, Any]]
#: The `cold_start` that no task can avoid.
FIRST_START = "the browser had just started"
#: How an action error begins when a `cheat` has done what is closed to agents.
ORACLE_ONLY = "No agent can do as the oracle did:"


class Status(StrEnum):
    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    FAILED = "failed"


class StopReason(StrEnum):
    """Why an episode ended."""

    TASK_DONE = "task_done"
    TERMINAL_REWARD = "terminal_reward"
    INFEASIBLE = "infeasible"
    #: The agent said that it had finished.
    AGENT_DONE = "agent_done"
    MAX_STEPS = "max_steps"
    #: The conversation no longer fits the model.
    CONTEXT_FULL = "context_full"
    #: `limits.episode_s` has passed.
    TIME_LIMIT = "time_limit"
    #: A limit of the task's own, as when the agent has left its Android app.
    TASK_LIMIT = "task_limit"
    #: The program of `policy.command` exited with an error.
    AGENT_CRASHED = "agent_crashed"
    BROKE_ENVIRONMENT = "broke_environment"
    MACHINE_FAULT = "machine_fault"
    UNKNOWN_FAULT = "unknown_fault"

    @property
    def is_terminal(self) -> bool:
        """Whether the episode came to an end of its own, and was not cut short."""
        return self in (self.TASK_DONE, self.TERMINAL_REWARD, self.INFEASIBLE, self.AGENT_DONE)


@dataclass(frozen=True)
class Script:
    """Actions to take again, in place of a policy's."""

    actions: tuple[str, ...]
    #: Where their episode began.
    first_url: str
    #: The longest of the random pauses before each.
    pause_s: float = 0.0
    #: `limits.episode_s` had passed by the last of them, which rewards may act on.
    runs_out_of_time: bool = False
    #: The last of them was made the episode's last, for this reason.
    cut_short: tuple[StopReason, str] | None = None


@dataclass
class Position:
    """Where an episode stands, and how to get there."""

    script: Script
    #: What has to be equal in a fork.
    state: dict[str, Any]
    forkable: bool
    #: A virtual clock was cut short by real time, so another play would go otherwise.
    slipped: bool


@dataclass(frozen=True)
class TaskRow:
    """One row of a data set."""

    goal: str
    start_url: str
    #: Any of them is right.
    answers: tuple[str, ...]
    criteria: str
    tags: dict[str, str]
    #: The address of the file that stands in for the network, if one does.
    archive: str | None = None


@dataclass(frozen=True)
class EpisodeSpec:
    """The recipe for one episode. Its ids follow from task, arguments, seed and index alone."""

    task_id: str
    seed: int
    task_kwargs: dict[str, Any] = field(default_factory=dict)
    group_index: int = 0
    policy_version: int | None = None
    policy_options: dict[str, Any] = field(default_factory=dict)
    script: Script | None = None
    #: Its step limit, in place of the config's and the task's.
    max_steps: int | None = None
    #: The model server for this episode, in place of the config's.
    base_url: str | None = None
    #: How many attempts at it have broken.
    attempt: int = 0
    #: These are filled in as it is sent to an actor.
    row: TaskRow | None = None
    tags: dict[str, str] | None = None
    #: The address that it is leased of each site, or why it has none.
    sites: dict[str, str] | None = None
    site_fault: str | None = None
    #: Of those addresses, the ones that it shares, each with the site's `safe_paths`.
    read_only: dict[str, tuple[str, ...]] | None = None

    @cached_property
    def group_id(self) -> str:
        recipe = json.dumps([self.task_id, self.task_kwargs, self.seed], sort_keys=True)
        return hashlib.sha256(recipe.encode()).hexdigest()[:16]

    @property
    def episode_id(self) -> str:
        return f"{self.group_id}-{self.group_index}"


@dataclass(frozen=True)
class Failure:
    """One broken attempt at an episode."""

    kind: FailureKind
    message: str
    attempt: int = 0
    actor: str = ""
    node: str = ""
    cause: Cause = Cause.MACHINE
    traceback: str = field(default="", repr=False)
    #: As far as the attempt got. The last has no reward.
    steps: Sequence["Step"] = field(default=(), repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass
class Transition:
    """The outcome of a reset or a step. Its screenshot is still a `Screenshot`."""

    observation: Observation
    info: dict[str, Any]
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated


@dataclass(frozen=True)
class Platform:
    """What a prompt needs to know of a back end."""

    name: str
    description: str
    #: A line for each action that is offered.
    actions: str
    is_phone: bool


@dataclass(kw_only=True)
class ModelCall:
    """One call of a model, as far as the policy knows it.

    A picture in `messages` is a URL, an array or a PIL image, in a part whose `type` is
    `image` or `image_url`. Of a path or a web address, only that text is stored. A `(role,
    content)` pair becomes a dict, and bare text becomes a message of the user. Any other
    message is refused.
    """

    #: Chat messages, as they were sent.
    messages: list[dict[str, Any]] | None = field(default=None, repr=False)
    response: str | None = None
    reasoning: str | None = None
    prompt_token_ids: list[int] | None = field(default=None, repr=False)
    response_token_ids: list[int] | None = field(default=None, repr=False)
    logprobs: list[float] | None = field(default=None, repr=False)
    usage: dict[str, Any] | None = None
    #: The reply's tool calls, as the server gave them.
    tool_calls: list[dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        # A copy, since an agent goes on adding to its own list.
        self.messages = map_pictures(self.messages, lambda picture: picture)


@dataclass
class Decision:
    """An action, with what the policy wants stored beside it.

        call = rollout.ModelCall(messages=messages, response=reply)
        return rollout.Decision("click('13')", info={"tries": 1}, calls=[call])

    `info` is stored as JSON of up to 1 MB, and `calls` are the model calls that led to `action`.
    """

    action: str
    #: Anything that JSON can hold, such as the agent's plan.
    info: Any = None
    calls: Sequence[ModelCall] = ()


@dataclass
class Step:
    """An observation, the action taken on it, and what that earned."""

    step: int
    url: str | None = None
    axtree_txt: str | None = None
    screenshot: bytes | None = field(default=None, repr=False)
    action: str | None = None
    action_error: str | None = None
    target_box: list[float] | None = None
    reward: float | None = None
    reward_components: dict[str, float] | None = None
    reward_info: str | None = None
    unrecorded: list[str] | None = None
    messages: str | None = field(default=None, repr=False)
    response: str | None = None
    prompt_token_ids: list[int] | None = field(default=None, repr=False)
    response_token_ids: list[int] | None = field(default=None, repr=False)
    logprobs: list[float] | None = field(default=None, repr=False)
    prompt_shortened: str | None = None
    policy_version: int | None = None
    policy_info: str | None = None
    model_calls: Sequence[ModelCall] = field(default=(), repr=False)
    task_info: str | None = None
    downloads: list[dict[str, Any]] | None = None
    #: Each box that the action touched: the number of its `call`, the `box`, and whether the
    #: page was `scrolled` to reach it.
    targets: list[dict[str, Any]] | None = None
    #: The seconds that each phase took, and what settling waited for longest.
    timings: dict[str, float] | None = None
    waited_for: str | None = None
    # The rest are what rewards read of the step's outcome. The run folder's manual has each.
    calls: str | None = field(default=None, repr=False)
    ending: str | None = None
    task_reward: float | None = None
    end_reward: float | None = None
    end_info: str | None = field(default=None, repr=False)
    chat_messages: str | None = field(default=None, repr=False)
    elapsed_time: float | None = None
    judging: str | None = field(default=None, repr=False)
    dialogs: list[dict[str, Any]] | None = None
    screen_text: str | None = field(default=None, repr=False)
    log_lines: str | None = field(default=None, repr=False)

    def _held(self) -> dict[str, Any]:
        """The fields that are in memory. A large episode's others are read when asked for."""
        return vars(self)

    def _token_counts(self) -> tuple[int, int]:
        """Of its prompts and its replies, by the server's count, or else by the ids."""

        def count(call: ModelCall, key: str, ids: list[int] | None) -> int:
            used = (call.usage or {}).get(key)
            return used if isinstance(used, int) and 0 < used < 2**31 else len(ids or ())

        return (
            sum(count(x, "prompt_tokens", x.prompt_token_ids) for x in self.model_calls),
            sum(count(x, "completion_tokens", x.response_token_ids) for x in self.model_calls),
        )


@dataclass
class Episode:
    """One finished episode. If it failed, `total_reward` is None.

    It has the columns of `episodes/` as attributes, but for `steps_file` and `error_examples`.
    `steps` is the list of `Step`s, and `final` holds the last observation. A large episode reads
    its pictures, trees and model calls from the run folder when you first ask for them, so leave
    the folder in place. A pickled episode holds everything itself.
    """

    episode_id: str
    group_id: str
    group_index: int
    task_id: str
    task_kwargs: dict[str, Any]
    seed: int
    policy_version: int | None = None
    backend: str = ""
    status: Status = Status.FAILED
    goal: str | None = None
    success: bool | None = None
    total_reward: float | None = None
    steps: list[Step] = field(default_factory=list, repr=False)
    final: Step | None = field(default=None, repr=False)
    attempts: int = 1
    failures: list[Failure] = field(default_factory=list)
    actor: str = ""
    node: str = ""
    started_at: float = 0.0
    duration_s: float = 0.0
    reset_s: float = 0.0
    policy_s: float = 0.0
    env_s: float = 0.0
    stop_reason: StopReason | None = None
    task_info: str | None = None
    tags: dict[str, str] | None = None
    #: What its pages and its actors wrote to their error consoles.
    log: Sequence[str] = field(default=(), repr=False)
    #: Why it could not start with the last episode's caches, if it could not.
    cold_start: str | None = None
    #: How long it waited for its first attempt to start.
    queue_s: float | None = None

    @classmethod
    def of(cls, spec: EpisodeSpec) -> "Episode":
        return cls(
            spec.episode_id,
            spec.group_id,
            spec.group_index,
            spec.task_id,
            spec.task_kwargs,
            spec.seed,
            spec.policy_version,
            tags=spec.tags,
        )

    @property
    def action_errors(self) -> int:
        """How many of its steps had one."""
        return sum(bool(step.action_error) for step in self.steps)

    @property
    def unrecorded(self) -> int:
        """How many of its requests were missing from a recording of the network."""
        return sum(len(step.unrecorded or ()) for step in self.steps)

    @property
    def broke_environment(self) -> bool:
        """Whether its own actions broke it."""
        return self.stop_reason is StopReason.BROKE_ENVIRONMENT

    @property
    def failure(self) -> str | None:
        """Why the last attempt broke, if the episode failed."""
        return str(self.failures[-1]) if self.status is Status.FAILED and self.failures else None

    @property
    def prompt_tokens(self) -> int:
        return sum(step._token_counts()[0] for step in self.steps)

    @property
    def completion_tokens(self) -> int:
        return sum(step._token_counts()[1] for step in self.steps)

    def trajectories(
        self, advantage: float | None = None, by: Unit = "sequence"
    ) -> list[Trajectory]:
        """Returns its model calls as token sequences with that `advantage`, as `rollout export`
        writes them. With `by="step"`, each call is a sequence of its own.
        """
        calls = (call for step in self.steps for call in step.model_calls)
        if not all(call.prompt_token_ids and call.response_token_ids for call in calls):
            warnings.warn(
                "Model calls with no token ids are left out. Use a server that returns them.",
                stacklevel=2,
            )
        steps = ((step.step, step.policy_version, step.model_calls) for step in self.steps)
        return trajectories(vars(self), steps, advantage, by)

    def outcome(self) -> Outcome:
        """Returns what decides the episode's rank in its group."""
        return Outcome(self.total_reward, bool(self.success), self.broke_environment)


@dataclass
class BrokenAttempt:
    """What an actor saves of an attempt that broke, by which its cause can be found."""

    #: Its last step is the one that broke.
    episode: Episode
    script: Script
    #: The policy broke it, so taking the actions again without the policy would tell nothing.
    in_policy: bool = False


@dataclass
class Group:
    """The episodes of one problem that one version of the policy played."""

    task_id: str
    task_kwargs: dict[str, Any]
    seed: int
    policy_version: int
    episodes: list[Episode] = field(repr=False)

    @property
    def advantages(self) -> list[float | None]:
        """One for each episode: (reward - mean) / standard deviation, or 0 if all are equal.

        One that broke its environment ranks last, counts in the mean, and keeps its steps. Any
        other failed member gets None.
        """
        return advantages([each.outcome() for each in self.episodes])

    def trajectories(self, by: Unit = "sequence") -> list[Trajectory]:
        """Returns those of every member that has an advantage. With `by="step"`, each model call
        is a sequence of its own.
        """
        members = zip(self.episodes, self.advantages, strict=True)
        return [
            x for each, gain in members if gain is not None for x in each.trajectories(gain, by)
        ]
