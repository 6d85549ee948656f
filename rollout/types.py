"""The vocabulary: what is asked for and what comes back, as plain data that pickles.

A *problem* is a task with its arguments and a seed. An `EpisodeSpec` asks for one play of it:

    spec = EpisodeSpec("miniwob.login-user", seed=3, group_index=0)

An actor resets the environment and steps it. The reset and each step give a `Transition`. Each
action is recorded as a `Step`, and the whole play as an `Episode`:

    episode.steps[0].axtree_txt   # what the agent saw
    episode.steps[0].action       # "fill('16', 'ann')"
    episode.total_reward          # 1.0

An *attempt* that breaks leaves a `Failure` in `episode.failures`. If the last attempt breaks too,
the episode's `Status` is `failed`, and it has no reward. The episodes of one problem form a
`Group`, whose `advantages` compare them with each other.
"""

import hashlib
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from rollout.errors import FailureKind

Observation = dict[str, Any]
ChatMessages = list[dict[str, Any]]
#: What a task's `setup` asks for: text, or a list of text and image parts.
Goal = str | list[dict[str, Any]] | None
#: What a task's `validate` returns: the reward, whether it is over, a chat message, and info.
Verdict = tuple[float, bool, str, dict[str, Any]]
#: Rewards that differ by less are equal but for rounding.
_NO_SPREAD = 1e-9


class Status(StrEnum):
    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    FAILED = "failed"


@dataclass(frozen=True)
class Script:
    """Actions to take again, in place of a policy's."""

    actions: tuple[str, ...]
    #: Where their episode began.
    first_url: str
    #: The longest of the random pauses before each.
    pause_s: float = 0.0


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
class EpisodeSpec:
    """The recipe for one episode. Its ids follow from task, arguments, seed and index alone."""

    task_id: str
    seed: int
    task_kwargs: dict[str, Any] = field(default_factory=dict)
    group_index: int = 0
    policy_version: int | None = None
    policy_options: dict[str, Any] = field(default_factory=dict)
    script: Script | None = None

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


@dataclass
class Episode:
    """One finished episode. If it failed, `success` and `total_reward` are None."""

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
        )

    @property
    def action_errors(self) -> int:
        return sum(bool(step.action_error) for step in self.steps)

    @property
    def unrecorded(self) -> int:
        return sum(len(step.unrecorded or ()) for step in self.steps)

    @property
    def failure(self) -> str | None:
        """Why the last attempt broke, if the episode failed."""
        return str(self.failures[-1]) if self.status is Status.FAILED and self.failures else None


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
        """One for each episode: None if it failed."""
        return advantages([each.total_reward for each in self.episodes])


def advantages(rewards: Sequence[float | None]) -> list[float | None]:
    """Each reward's distance from the mean, in standard deviations. None counts for nothing."""
    scored = [each for each in rewards if each is not None]
    spread = statistics.pstdev(scored) if scored else 0.0
    if spread < _NO_SPREAD:
        return [None if each is None else 0.0 for each in rewards]
    mean = statistics.fmean(scored)
    return [None if each is None else (each - mean) / spread for each in rewards]
