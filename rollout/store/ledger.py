"""One run's account: what is left to play, what awaits storing, and the totals so far."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from rollout.config.schema import TaskChoice
from rollout.episode import Episode, EpisodeSpec
from rollout.errors import ConfigError, RunAborted
from rollout.plan import Plan
from rollout.store.schema import episode_row
from rollout.store.writer import RunWriter, output_address
from rollout.tally import Tally

_PART_BYTES = 64 * 2**20
_PART_EPISODES = 5000
_ROW_BYTES = 500
#: The first parts follow each other this closely. The gap grows, or a long run would leave
#: a great many small files.
_FIRST_GAP_S, _GAP_GROWTH = 0.25, 1.05


class Ledger:
    def __init__(self, plan: Plan, eager: bool = True) -> None:
        """`eager` stores early and often, for a caller that is waiting for the episodes."""
        self.plan = plan
        self.tally = Tally()
        config = plan.config
        self.requested = len(plan.choices) * len(config.seed_list) * config.group_size
        self.writer = RunWriter(output_address(config.output), config) if config.output else None
        self._thread = ThreadPoolExecutor(1, "rollout-store")
        #: The tasks of which an episode was scored before this run resumed.
        self.scored_tasks: set[str] = set()
        try:
            stored = self._read_stored()
            self.resumed = len(stored)
            #: For each of the plan's choices, its missing episodes and their number.
            self.remaining = [self._missing(choice, stored) for choice in plan.choices]
            if self.resumed + sum(count for _, count in self.remaining) != self.requested:
                raise ConfigError(
                    f"output: {config.output} holds episodes that this config does not ask for: "
                    "a task is gone, or a secret among its arguments has changed. Choose another "
                    "output. Secrets that change belong in the environment."
                )
        except BaseException:
            self.close()
            raise
        self._gap_s = _FIRST_GAP_S if eager else config.limits.commit_s / 2
        self._batch: list[Episode] = []
        self._batch_bytes = 0
        self._due = math.inf
        self._writing: tuple[Future[None], list[Episode]] | None = None

    def _read_stored(self) -> set[str]:
        stored = set()
        for row in (
            self.writer.reader.episodes(["episode_id", *Tally.COLUMNS]) if self.writer else ()
        ):
            stored.add(row["episode_id"])
            self.tally.add(row)
            if row["total_reward"] is not None:
                self.scored_tasks.add(row["task_id"])
        return stored

    def _missing(self, choice: TaskChoice, stored: set[str]) -> tuple[Iterator[EpisodeSpec], int]:
        specs = self.plan.specs
        if not stored:
            return specs(choice), self.requested // len(self.plan.choices)
        count = sum(spec.episode_id not in stored for spec in specs(choice))
        return (spec for spec in specs(choice) if spec.episode_id not in stored), count

    def add(self, episode: Episode) -> None:
        self.tally.add(episode_row(episode))
        self._batch.append(episode)
        self._batch_bytes += sum(
            _ROW_BYTES + len(step.screenshot or b"") + len(step.axtree_txt or "")
            for step in (*episode.steps, episode.final)
            if step
        )
        self._due = min(self._due, time.monotonic() + self._gap_s)

    @property
    def full(self) -> bool:
        return self._batch_bytes >= _PART_BYTES or len(self._batch) >= _PART_EPISODES

    def take_stored(self, flush: bool = False) -> list[Episode]:
        """Keep the writing going, and give the episodes that have become safe."""
        if self.writer is None:
            return self._take_batch()
        safe = self._finish_writing(wait=flush)
        if (
            self._batch
            and not self._writing
            and (flush or self.full or time.monotonic() >= self._due)
        ):
            batch = self._take_batch()
            self._writing = self._thread.submit(self.writer.commit, batch), batch
            self._gap_s = min(self._gap_s * _GAP_GROWTH, self.plan.config.limits.commit_s)
        return safe + self._finish_writing(wait=flush)

    def close(self) -> None:
        self._thread.shutdown()
        if self.writer:
            self.writer.close()

    def _take_batch(self) -> list[Episode]:
        batch, self._batch, self._batch_bytes, self._due = self._batch, [], 0, math.inf
        return batch

    def _finish_writing(self, wait: bool) -> list[Episode]:
        if self._writing is None or not (wait or self._writing[0].done()):
            return []
        (future, batch), self._writing = self._writing, None
        try:
            future.result()
        except OSError as error:
            assert self.writer
            raise RunAborted(f"{self.writer.location.label} cannot be written: {error}") from error
        return batch
