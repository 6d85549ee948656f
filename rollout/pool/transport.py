"""What a pool needs of whatever plays its episodes, in this process or behind a server."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from pydantic import Field, JsonValue, field_validator

from rollout.config.validation import StrictModel
from rollout.config.values import BaseUrl, Count, Seconds, Seed, Version
from rollout.core.types import Decision, Episode, Platform, Transition
from rollout.pool.future import GroupFuture
from rollout.pool.groups import Groups

ShortText = Annotated[str, Field(max_length=1000)]


class Submission(StrictModel):
    """The arguments of `submit`, which describes them."""

    task: str
    seed: Seed
    size: Count | None = None
    policy_version: Version | None = None
    task_kwargs: dict[str, JsonValue] = {}
    policy_options: dict[str, Any] = {}
    base_url: BaseUrl | list[BaseUrl] | None = None
    max_episode_steps: Count | None = None
    tags: dict[ShortText, ShortText] = {}
    #: The group belongs to an `evaluate`.
    evaluation: bool = False

    @field_validator("tags")
    @classmethod
    def _refuse_reserved_tags(cls, tags: dict[str, str]) -> dict[str, str]:
        if any(name.strip().casefold().startswith("rollout.") for name in tags):
            raise ValueError("names that begin with 'rollout.' are reserved.")
        return tags


class Arguments(StrictModel):
    """The other arguments of pools and sessions, for checking them one at a time."""

    seed: Seed | None = None
    policy_version: Version = 0
    task_kwargs: dict[str, JsonValue] = {}
    wait_s: Seconds | None = None
    lease_s: Seconds = 600


@dataclass(frozen=True)
class PoolStatus:
    """The state of a pool. The properties of `BasePool` describe the counts."""

    policy_version: int
    is_paused: bool
    stale_groups: int
    replaced_episodes: int
    skipped_groups: int


@dataclass(frozen=True)
class TaskStats:
    """How a task's latest episodes went."""

    #: How many there are, up to 100.
    episodes: int
    #: The share of them that were solved.
    success: float
    #: None if each of them broke its environment.
    mean_reward: float | None


class Stepper(Protocol):
    """Plays the episodes of one session. All calls but `close` come from the session's thread."""

    @property
    def platform(self) -> Platform: ...

    @property
    def episode(self) -> Episode | None:
        """The record of the last episode, once it has ended in any way."""

    def reset(self, seed: int | None) -> Transition: ...

    def step(self, decision: Decision) -> Transition: ...

    def fork(self, count: int) -> Sequence[tuple["Stepper", Transition]]:
        """Returns new steppers where this one is, each with what it sees."""

    def keep_lease(self) -> None: ...

    def close(self) -> None: ...


class Transport(Protocol):
    """Carries out the calls of a pool. It tells `groups` how each group ends."""

    groups: Groups

    def tasks(self) -> list[str]: ...

    def status(self) -> PoolStatus: ...

    def task_stats(self) -> dict[str, TaskStats]: ...

    def set_version(self, version: int) -> None: ...

    def set_paused(self, is_paused: bool) -> None: ...

    def submit(self, submission: Submission) -> GroupFuture: ...

    def stepper(self, task: str, task_kwargs: dict[str, Any], wait_s: float | None) -> Stepper: ...

    def max_sessions(self, task: str) -> int | None: ...

    def close(self) -> None: ...
