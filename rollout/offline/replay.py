"""Takes a run's stored actions again, and compares what they lead to with what is stored."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rollout.actions.sets import CHEAT
from rollout.config.load import literal, merge
from rollout.config.schema import BrowserConfig, EnvConfig, RunConfig
from rollout.core.errors import Cause, ConfigError, FailureKind
from rollout.core.secrets import HIDDEN, without_secrets
from rollout.core.types import Episode, EpisodeSpec, Failure, Script, Status, Step, StopReason
from rollout.planning.plan import Plan, make_plan
from rollout.play.compare import difference
from rollout.results.open_run import Backlog, OpenRun
from rollout.store.calls import restored_calls
from rollout.store.files.location import Location
from rollout.store.reader import Row, RunReader

_SEEN = ("url", "axtree_txt", "screenshot")
_OF_THE_MODEL = (
    "messages response prompt_token_ids response_token_ids logprobs prompt_shortened policy_info"
).split()


def replay_plan(reader: RunReader, settings: Sequence[Any]) -> Plan:
    """The run's own config, less where it ran and what it wrote, with `settings` over it."""
    stored = reader.config.model_dump(exclude={"ray", "retry_failed"})
    stored["output"] = None
    for key in (
        "actors",
        "cpus_per_actor",
        "episodes_per_actor",
        "record_video_dir",
        "record_trace_dir",
    ):
        stored["browser"][key] = BrowserConfig.model_fields[key].default
    if stored["browser"]["network"] == "record":
        stored["browser"]["network"] = "live"
    merged = merge([literal(stored), *settings])
    config = merged.resolve(RunConfig)
    for key, value in config.model_dump(include={"tasks", *EnvConfig.model_fields}).items():
        if HIDDEN in repr(value):
            raise ConfigError(f"`{key}` holds a secret, which is not stored. Give `{key}` again.")
    if rescores(reader, config):
        config.output = config.output or "auto"
    if config.output and Location(config.output).path == reader.location.path:
        raise ConfigError("output: a replay is stored in a new folder, not in the run's own.")
    return make_plan(config, merged.place, with_policy=False)


def rescores(reader: RunReader, config: RunConfig) -> bool:
    before, now = (each.reward_function.model_dump() for each in (reader.config, config))
    return bool(before != without_secrets(now))


class ReplayOpenRun(OpenRun):
    """An episode that sees other pages counts as failed, so that it is never given a new score."""

    def __init__(
        self,
        plan: Plan,
        source: RunReader,
        episode_ids: Collection[str],
        pause_s: float,
        watch: Callable[[Episode, str | None, str | None], None],
    ) -> None:
        """`watch` is shown each replayed episode, with how its pages and its score differ."""
        self._source, self._ids, self._pause_s, self._watch = source, episode_ids, pause_s, watch
        self._rescoring = rescores(source, plan.config)
        self._expected: dict[str, tuple[Row, list[Row]]] = {}
        self._kwargs = {
            (each.id, json.dumps(without_secrets(each.kwargs), sort_keys=True)): each.kwargs
            for each in plan.choices
        }
        super().__init__(plan, eager=False)
        plan.staging = None  # `add` reads and changes every step

    def add(self, episode: Episode) -> None:
        row, steps = self._expected.pop(episode.episode_id)
        if episode.status is not Status.FAILED:
            how = page_difference(row, steps, episode)
            self._watch(episode, how, score_difference(row, steps, episode, not self._rescoring))
            for step, stored, calls in zip(
                episode.steps, steps, restored_calls(steps), strict=False
            ):
                vars(step).update({key: stored[key] for key in _OF_THE_MODEL}, model_calls=calls)
                step.policy_version = stored["policy_version"]
            was_cut_short = row["stop_reason"] and row["status"] == Status.TRUNCATED
            if was_cut_short and episode.stop_reason is StopReason.MAX_STEPS:
                episode.stop_reason = StopReason(row["stop_reason"])  # the script ended there
            if how:
                failure = Failure(FailureKind.REPLAY, how, episode.attempts, cause=Cause.UNKNOWN)
                episode.failures.append(failure)
                episode.stop_reason = StopReason.UNKNOWN_FAULT
                episode.status, episode.steps = Status.FAILED, []
                episode.final = episode.success = episode.total_reward = None
        super().add(episode)

    def _survey(self, stored: set[str]) -> tuple[int, list[Backlog]]:
        if self._source.config.browser.cdp and self._source.config.policy.type == "command":
            raise ConfigError(
                f"{self._source.location.label} is not replayable, since its agent drove the "
                "browser through DevTools. `rollout score` works without a replay."
            )
        columns = "episode_id task_id task_kwargs seed group_index backend status stop_reason"
        rows = [
            row
            for row in self._source.episodes(columns.split())
            if self._is_replayed(row) and (not self._ids or row["episode_id"] in self._ids)
        ]
        label = self._source.location.label
        for name in sorted(set(self._ids) - {row["episode_id"] for row in rows}):
            raise ConfigError(f"{label} has no scored episode '{name}'.")
        if not rows:
            raise ConfigError(f"{label} has no scored episode.")
        for task in sorted(
            x for x in {row["task_id"] for row in rows} if not self.plan.has_task(x)
        ):
            raise ConfigError(f"tasks: the run has episodes of '{task}', which is not listed.")
        left = [row for row in rows if self._spec(row).episode_id not in stored]
        return len(rows), [
            Backlog(name, self._specs({x["episode_id"] for x in left if x["backend"] == name}), n)
            for name, n in Counter(row["backend"] for row in left).items()
        ]

    def _is_replayed(self, row: Row) -> bool:
        """One that broke its task belongs in a stored replay, where a mended task may score it."""
        broke = row["stop_reason"] == StopReason.BROKE_ENVIRONMENT
        return row["status"] != Status.FAILED or (broke and self.writer is not None)

    def _spec(self, row: Row, script: Script | None = None) -> EpisodeSpec:
        kwargs = json.loads(row["task_kwargs"])
        kwargs = self._kwargs.get((row["task_id"], json.dumps(kwargs, sort_keys=True)), kwargs)
        spec = EpisodeSpec(row["task_id"], row["seed"], kwargs, row["group_index"], script=script)
        tags = dict(row.get("tags") or ())
        return replace(spec, policy_version=row.get("policy_version"), tags=tags)

    def _specs(self, episode_ids: set[str]) -> Iterator[EpisodeSpec]:
        by_oracle = self._source.config.policy.type == "oracle"
        broken = (
            (row, [*steps, dict.fromkeys(steps[0]) | {"model_calls": []}])  # it has no final row
            for row, steps in self._source.broken_trajectories()
            if row["episode_id"] in episode_ids
        )
        for row, steps in itertools.chain(self._source.trajectories(episode_ids), broken):
            actions = tuple(
                CHEAT
                if by_oracle and x["action"] == CHEAT and not x["action_error"]
                else x["action"]
                for x in steps[:-1]
            )
            is_late = row["stop_reason"] == StopReason.TIME_LIMIT
            spec = self._spec(row, Script(actions, steps[0]["url"], self._pause_s, is_late))
            if row["stop_reason"] == StopReason.MAX_STEPS:  # its group may have had its own limit
                spec = replace(spec, max_steps=len(actions))
            self._expected[spec.episode_id] = row, steps
            yield spec


def page_difference(row: Row, steps: list[Row], now: Episode) -> str | None:
    """Returns the first difference in what the episode saw, or in whether an action failed."""
    if how := difference({"goal": row["goal"]}, vars(now)):
        return f"step 0, after the reset: {how}"
    replayed: list[Step] = [*now.steps, *filter(None, [now.final])]
    after = "the reset"
    for index, (stored, step) in enumerate(zip(steps, replayed, strict=False)):
        seen = {key: stored[key] for key in _SEEN if None not in (stored[key], vars(step)[key])}
        if how := difference(seen, vars(step)):
            return f"step {index}, after {after}: {how}"
        if step.action is None:
            break
        after = f"{stored['action']!s:.100}"
        # Not by their text, in which Playwright logs its attempts.
        keys = ["action_error"] * (bool(stored["action_error"]) != bool(step.action_error))
        if how := difference({key: stored[key] for key in keys}, vars(step)):
            return f"step {index}, at {after}: {how}"
    return None


def score_difference(row: Row, steps: list[Row], now: Episode, with_rewards: bool) -> str | None:
    """Returns the first difference in the task's verdicts and, `with_rewards`, in any reward."""
    for stored, step in zip(steps[:-1], now.steps, strict=False):
        before = dict(stored["reward_components"] or ()) if with_rewards else {}
        if stored["task_reward"] is not None:
            before = {"of the task": stored["task_reward"]} | before
        paid = {"of the task": step.task_reward} | (step.reward_components or {})
        if how := difference(before, paid):
            return f"step {step.step}, at {step.action!s:.100}: the reward {how}"
        was_done, is_done = (x["ending"] == StopReason.TASK_DONE for x in (stored, vars(step)))
        if stored["calls"] and was_done != is_done:
            return f"step {step.step}: the task {'now' if is_done else 'no longer'} ends here"
    if row["status"] == Status.FAILED:
        return f"it no longer breaks, and scores {now.total_reward:g}"
    ending = {"steps": len(now.steps), "status": now.status.value, "success": now.success}
    if with_rewards and (how := difference({key: row[key] for key in ending}, ending)):
        return f"step {len(now.steps)}, at the end: {how}"
    return None
