"""Numbers and stores episodes that are asked for as time goes on, by a pool or a sampler."""

import bisect
import copy
import pickle
import threading
from array import array
from collections import defaultdict
from dataclasses import replace

from rollout.config.schema import RunConfig
from rollout.core.grouping import SUBMISSION_TAG
from rollout.core.types import Episode, EpisodeSpec
from rollout.results.recent import RecentResults
from rollout.store.outbox import Outbox
from rollout.store.stored_step import whole_file_of

_BUCKET_BITS, _COUNT_BITS = 12, 31


class ProblemCounts:
    """How many episodes each problem has had, in 8 bytes for each problem.

    An entry is 33 bits of the group's id and the count, in a sorted array that 12 further bits
    choose. Two problems that share all 45 share a count: their indices skip, and never repeat.
    """

    def __init__(self) -> None:
        self._buckets: defaultdict[int, array[int]] = defaultdict(lambda: array("Q"))

    def add(self, group_id: str, count: int) -> int:
        """Returns the count before."""
        bits = int(group_id, 16)
        bucket = self._buckets[bits % 2**_BUCKET_BITS]
        key = bits >> _COUNT_BITS << _COUNT_BITS
        at = bisect.bisect_left(bucket, key)
        if at == len(bucket) or bucket[at] - key >= 2**_COUNT_BITS:
            bucket.insert(at, key)
        bucket[at] += count
        return bucket[at] - key - count


class Recorder:
    """Gives each episode an id of its own, and stores it if the config names an `output`."""

    def __init__(self, config: RunConfig) -> None:
        self.outbox = Outbox(config, eager=False)
        self._counts, self.recent = ProblemCounts(), RecentResults()
        self._lock = threading.Lock()
        writer = self.outbox.writer
        try:
            for row in writer.reader.episodes(["group_id", "group_index"]) if writer else ():
                known = self._counts.add(row["group_id"], 0)
                self._counts.add(row["group_id"], max(0, row["group_index"] + 1 - known))
        except BaseException:
            self.outbox.close()
            raise

    def numbered(self, spec: EpisodeSpec, count: int) -> list[EpisodeSpec]:
        """From any thread. It continues `group_index` from where the problem's last group ended."""
        with self._lock:
            first = self._counts.add(spec.group_id, count)
        return [replace(spec, group_index=first + index) for index in range(count)]

    def add(self, episode: Episode, submission: int | None = None) -> None:
        """A copy is stored, since the trainer may change the episode.

        `submission` is the first `group_index` of the group that it was submitted in, if any.
        """
        self.recent.add(episode)
        if not self.outbox.writer:
            return
        if episode.failures or whole_file_of(episode):
            stored = copy.deepcopy(episode)  # to pickle it would read its files
        else:
            stored = pickle.loads(pickle.dumps(episode))
        if submission is not None:
            stored.tags = {**(stored.tags or {}), SUBMISSION_TAG: str(submission)}
        self.outbox.add(stored)

    def close(self) -> None:
        try:
            self.outbox.take_stored(flush=True)
        finally:
            self.outbox.close()
