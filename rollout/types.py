"""What is asked for and what comes back: plain, picklable data."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from rollout.errors import FailureKind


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
