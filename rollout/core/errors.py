"""What can go wrong, sorted by who has to act on it."""

import itertools
import traceback
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum

#: Comparing a name with all of a large data set would take seconds.
_MOST_COMPARED = 5000
#: How the action error of a step begins if that step broke its environment.
BROKE = "The environment broke."


class ConfigError(ValueError):
    """Bad input, or a fault that no retry can mend. The command line exits with 2."""


class ActionError(Exception):
    """The agent's own mistake: it shows in `last_action_error` and the episode goes on."""


class FailureKind(StrEnum):
    """What broke an attempt."""

    BROWSER = "browser"
    DEVICE = "device"
    SITE = "site"
    TASK = "task"
    REWARD = "reward"
    POLICY = "policy"
    MODEL = "model"
    TIMEOUT = "timeout"
    ACTOR = "actor"
    NODE = "node"
    REPLAY = "replay"


class Cause(StrEnum):
    """Whose doing a break was. Only the machine's earns a new attempt."""

    #: A lost actor, browser, device or server, or anything before the first action.
    MACHINE = "machine"
    #: The same actions broke it again.
    EPISODE = "episode"
    UNKNOWN = "unknown"


class EpisodeFailure(RuntimeError):
    """The episode broke, so it has no reward.

    `kind` says what broke, and `message` how. `cause` is `machine`, `episode` or `unknown`.
    Play the seed again only if it is `machine`.
    """

    def __init__(self, kind: FailureKind, message: str, cause: Cause = Cause.UNKNOWN) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class RequestRefused(EpisodeFailure):
    """A model server refused a request, as with a 400, and would refuse it again."""


class RunAborted(RuntimeError):
    """A run stopped before its last episode. What it stored can be resumed."""


class ForkError(RuntimeError):
    """A session could not be forked, or a fork did not arrive where its parent is."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of `known`, or lists them if none is near."""
    names = sorted(itertools.islice(known, _MOST_COMPARED))
    by_plain = {_plain(each): each for each in names}
    if nearest := get_close_matches(_plain(name), by_plain, n=1, cutoff=0.5):
        return f"Did you mean '{by_plain[nearest[0]]}'?"
    if not names:
        return "There are none to choose from."
    return f"Known: {', '.join(names[:25])}{', ...' if len(names) > 25 else ''}."


def locate(error: BaseException) -> str:
    """The error with the innermost place in users' code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if "site-packages" not in each.filename] or frames
    return describe(error) + (f" ({own[-1].filename}:{own[-1].lineno})" if own else "")
