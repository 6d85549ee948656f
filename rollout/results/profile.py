"""Works out where a run's time went, and which setting would save some of it."""

import random
import re
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from rollout.config.schema import RunConfig
from rollout.core.errors import ConfigError
from rollout.core.types import FIRST_START
from rollout.store.files.threads import in_threads
from rollout.store.reader import Row, RunReader

PHASES = ("reset", "queue", "model", "act", "settle", "observe", "validate", "reward")
#: A cost gets advice once it has this share of the time.
_NOTABLE = 0.1
_MOST_REQUESTS, _THREADS = 3, 8
_REQUEST = re.compile(r"[A-Z]+ (\w+://\S+)")
#: What looks like an id in an address.
_ID = re.compile(r"(?<=/)(?:\d+|[0-9a-fA-F-]{16,})(?=/|$)")


@dataclass
class Cost:
    count: int = 0
    seconds: float = 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.seconds += seconds


def _costs() -> dict[str, Cost]:
    return defaultdict(Cost)


@dataclass
class Profile:
    """The time of a run's scored episodes, summed over all its actors."""

    config: RunConfig
    phases: dict[str, Cost] = field(default_factory=_costs)
    #: The settling of steps, by what each waited for longest.
    waits: dict[str, Cost] = field(default_factory=_costs)
    #: The resets that got a new context, by the reason.
    cold_starts: dict[str, Cost] = field(default_factory=_costs)
    has_browser: bool = False
    #: How often each request was not in the recording, whatever its query.
    misses: Counter[str] = field(default_factory=Counter)

    @property
    def seconds(self) -> float:
        return sum(cost.seconds for cost in self.phases.values())

    def advice(self) -> Iterator[str]:
        """Yields a sentence or two for each notable cost."""
        model = self.phases["model"].seconds
        if self.has_browser:
            # Of our own time, since a slow model would hide everything else.
            yield from self._browser_advice(_NOTABLE * (self.seconds - model))
        if self.phases["validate"].seconds > 2 * _NOTABLE * (self.seconds - model):
            yield "The task's validate is slow. Move slow checks to validate_end, which runs once."
        if self.has_browser and model > self.seconds / 2 and not self.config.browser.is_shared:
            yield (
                "Episodes mostly wait for the policy. To play more at once in the same memory, set "
                "browser.episodes_per_actor=auto. A model's server may need policy.max_concurrent."
            )

    def _browser_advice(self, notable_s: float) -> Iterator[str]:
        config, phases = self.config, self.phases
        waits = [cause for cause, cost in by_time(self.waits) if cost.seconds > notable_s]
        for request in [*filter(None, map(_REQUEST.fullmatch, waits))][:_MOST_REQUESTS]:
            pattern = re.sub(r"[{},]", r"\\\g<0>", request[1]) + "**"
            setting = shlex.quote(f'browser.settle_ignore=["{pattern}"]')
            yield (
                f"Steps wait for {request[0]}. If the page shows nothing of its answer, add "
                f"{setting}, or refuse it with browser.block."
            )
        if "timers or animations" in waits and config.browser.clock == "real":
            yield "Steps wait for timers or animations. browser.clock=virtual skips those waits."
        for reason, cost in by_time(self.cold_starts):
            if cost.seconds > notable_s:
                yield f"{cost.count} episodes got a new context, which is slower, since {reason}."
        if phases["observe"].seconds > 2 * notable_s:
            if config.policy.type == "openai" and (unread := _unread(config)):
                kinds = ",".join(config.policy.inputs)
                yield f"The model is not shown {unread}. Set observation=[{kinds}]."
            elif "axtree" in config.observation and config.browser.tree == "whole":
                yield (
                    "Reading the page is slow. Set browser.tree=viewport, or "
                    "observation=[screenshot] if the policy reads no tree."
                )
        if phases["queue"].seconds > notable_s:
            yield "Steps wait for a turn in their browser. Lower browser.episodes_per_actor."

    def _add_reset(self, episode: Row) -> None:
        reason = episode["cold_start"]
        self.has_browser |= reason is not None  # only browsers report one
        self.phases["reset"].add(episode["reset_s"])
        if reason not in (None, FIRST_START):
            self.cold_starts[reason].add(episode["reset_s"])

    def _add_step(self, step: Row) -> None:
        for phase, seconds in (timings := step["timings"] or {}).items():
            self.phases[phase].add(seconds)
        self.misses.update(_ID.sub("*", x.partition("?")[0]) for x in step["unrecorded"] or ())
        if cause := step["waited_for"]:
            self.waits[_ID.sub("*", cause)].add(timings.get("settle", 0.0))


def profile_of(
    reader: RunReader, most_episodes: int = sys.maxsize, most_files: int = sys.maxsize
) -> Profile:
    """It stops at `most_files` of steps, or after the part with which it has `most_episodes`.

    Parts come from across the run.
    """

    def steps_in(file: tuple[str, list[Row]]) -> list[Row]:
        ids = {episode["episode_id"] for episode in file[1]}
        return [*reader.step_rows(file[0], ids, ["timings", "waited_for", "unrecorded"])]

    profile = Profile(reader.config)
    columns = ["episode_id", "status", "reset_s", "cold_start", "steps_file"]
    parts = list(reader.parts())
    random.Random(0).shuffle(parts)
    for part in parts:
        if profile.phases["reset"].count >= most_episodes or not most_files:
            break
        by_file = defaultdict(list)
        for row in reader.table("episodes", part, columns).to_pylist():
            if row["status"] != "failed":
                by_file[row["steps_file"] or part].append(row)
        files = [*by_file.items()][:most_files]
        most_files -= len(files)
        for episode in chain.from_iterable(episodes for _, episodes in files):
            profile._add_reset(episode)
        for step in chain.from_iterable(in_threads(steps_in, files, _THREADS)):
            profile._add_step(step)
    if not profile.phases["act"].count:
        raise ConfigError(
            f"{reader.location.label} has no timed step. It has no scored episode, or an earlier "
            "release wrote it. Play it again into a new folder."
        )
    return profile


def by_time(costs: dict[str, Cost]) -> list[tuple[str, Cost]]:
    return sorted(costs.items(), key=lambda each: -each[1].seconds)


def _unread(config: RunConfig) -> str:
    return " or ".join(kind for kind in config.observation if kind not in config.policy.inputs)
