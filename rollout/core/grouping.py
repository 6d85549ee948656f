"""Says which stored episodes are compared with each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from rollout.core.ranking import NO_SPREAD, Outcome, ranked_rewards
from rollout.core.types import StopReason

#: The tag under which a pool stores the first `group_index` of an episode's submission. Two
#: submissions of one problem and version may have been played by different models.
SUBMISSION_TAG = "rollout.submission"
#: The tag of the episodes of `pool.evaluate`.
EVALUATION_TAG = "rollout.evaluation"
#: Its agent drove the browser itself, so its steps do not hold what it did.
UNREPLAYABLE_TAG = "rollout.not_replayable"


def is_evaluation(tags: Any) -> bool:
    """`tags` are an episode's, or a stored row's."""
    return EVALUATION_TAG in dict(tags or ())


def group_name(group_id: str, policy_version: int | None, submission: str | None) -> str:
    """The name is the same for the episodes that make up one group."""
    name = f"{group_id}@{'' if policy_version is None else policy_version}"
    return name if submission is None else f"{name}-{submission}"


def group_key(row: Mapping[str, Any]) -> str:
    """Names the group of a row of `episodes`."""
    submission = dict(row["tags"] or ()).get(SUBMISSION_TAG)
    return group_name(row["group_id"], row["policy_version"], submission)


def outcome_of(row: Mapping[str, Any]) -> Outcome:
    """Returns what decides the rank of a row of `episodes`."""
    broke = row["stop_reason"] == StopReason.BROKE_ENVIRONMENT
    return Outcome(row["total_reward"], bool(row["success"]), broke)


def has_signal(group: Sequence[Outcome]) -> bool:
    """A trainer can learn from a group only if its episodes do not all rank alike."""
    rewards = [reward for reward in ranked_rewards(group) if reward is not None]
    return bool(rewards) and max(rewards) - min(rewards) > NO_SPREAD
