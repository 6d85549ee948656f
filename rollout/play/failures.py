"""Turns errors into stored failures, and settles an episode that broke its environment."""

import copy
import traceback
from dataclasses import replace

from rollout.core.errors import BROKE, Cause, EpisodeFailure, FailureKind, locate
from rollout.core.ranking import WorstSoFar
from rollout.core.secrets import hide_in_text
from rollout.core.text import storable
from rollout.core.types import Episode, Failure, Status, Step, StopReason

_LONGEST_MESSAGE, _LONGEST_TRACEBACK = 4000, 20_000
_LONGEST_CHAIN = 20


def failure_of(error: Exception) -> Failure:
    if isinstance(error, EpisodeFailure):
        kind, message, cause = error.kind, error.message, error.cause
    else:
        kind, message, cause = FailureKind.ACTOR, locate(error), Cause.UNKNOWN
    # The start has the first error of a chain, which is the one in the user's code.
    trace = "".join(traceback.format_exception(error))
    return Failure(
        kind,
        storable(hide_in_text(message)[:_LONGEST_MESSAGE]),
        cause=cause,
        traceback=storable(hide_in_text(trace)[:_LONGEST_TRACEBACK]),
    )


def is_outage(error: BaseException | None) -> bool:
    """Whether a policy's error comes from a server or the system, and not from what it was told.

    HTTP clients wrap the error of the connection, or carry the reply's status.
    """
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            break
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(status, int):
            return status in (408, 429) or status >= 500
        # Not the errors of `requests` that are also a ValueError, such as a reply that is not JSON.
        if isinstance(error, OSError | MemoryError) and not isinstance(error, ValueError):
            return True
        error = error.__cause__ or error.__context__
    return False


def as_broken(attempt: Episode, failure: Failure, broken_reward: float | None) -> Episode:
    """The record of an episode that caused its own break. It keeps its steps, to be trained on."""
    *earlier, last = attempt.steps
    if last.action is None:  # the break came after that observation
        last = earlier.pop()
    last = copy.deepcopy(last)  # `replace` would read what is still in a file
    last.action_error = f"{BROKE} {failure}"[:_LONGEST_MESSAGE]
    episode = replace(
        attempt, steps=[*earlier, last], success=False, stop_reason=StopReason.BROKE_ENVIRONMENT
    )
    if broken_reward is not None:
        last.reward = broken_reward - sum(step.reward or 0.0 for step in earlier)
        last.reward_components = {"broken_reward": last.reward}
        episode.status, episode.total_reward = Status.TERMINATED, broken_reward
        episode.final = Step(len(episode.steps))
    return episode


class WorstReturn:
    """RLlib has no groups, so an episode that broke its environment is ranked against the worst
    episode so far."""

    def __init__(self) -> None:
        self._worst = WorstSoFar()

    def note(self, episode: Episode) -> None:
        self._worst.note(episode.outcome())

    def last_reward(self, broken: Episode) -> float | None:
        """None if it is not paid `broken_reward`, and no episode has been scored yet."""
        total = self._worst.ranked_reward(broken.outcome())
        if total is None:
            return None
        rest = total - sum(step.reward or 0.0 for step in broken.steps[:-1])
        return rest if total == broken.total_reward else min(0.0, rest)
