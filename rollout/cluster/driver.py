"""Runs plans to their end on a fleet, and streams the episodes once they are stored."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from rollout.analysis.report import try_to_write_report
from rollout.cluster import connection
from rollout.cluster.dispatcher import Dispatcher
from rollout.cluster.fleet import Fleet
from rollout.cluster.handle import Shipment
from rollout.cluster.scheduler import Scheduler
from rollout.episodes.ledger import Ledger
from rollout.errors import RunAborted
from rollout.types import Episode

_TICK_S = 0.1


@dataclass(eq=False)
class _Run:
    ledger: Ledger
    shipment: Shipment


def stream(
    ledgers: Sequence[Ledger], on_tick: Callable[[Fleet], None] = lambda fleet: None
) -> Generator[Episode, None, None]:
    """All the runs share one fleet. However this ends, the episodes that came in are stored."""
    try:
        if any(ledger.resumed < ledger.requested for ledger in ledgers):
            yield from _play(ledgers, on_tick)
    finally:
        for ledger in ledgers:
            try_to_write_report(ledger.writer)


def _play(
    ledgers: Sequence[Ledger], on_tick: Callable[[Fleet], None]
) -> Generator[Episode, None, None]:
    limit = min(ledger.plan.config.call_limit for ledger in ledgers)
    with connection.connected([ledger.plan for ledger in ledgers]):
        runs = [_Run(ledger, Shipment(ledger.plan)) for ledger in ledgers]
        scheduler = _queue(runs)
        fleet = Fleet(
            [run.shipment for run in runs],
            lambda backend: min(limit, scheduler.waiting[backend] + scheduler.running[backend]),
        )
        with contextlib.ExitStack() as finish:
            finish.callback(fleet.close)
            for ledger in ledgers:
                finish.callback(ledger.outbox.take_stored, flush=True)
            yield from _drive(Dispatcher(fleet, scheduler, limit), ledgers, on_tick)


def _queue(runs: Sequence[_Run]) -> Scheduler:
    scheduler = Scheduler(any(run.ledger.tally.overall.scored for run in runs))
    for run in runs:
        retries = run.ledger.plan.config.limits.retries
        for index, left in enumerate(run.ledger.backlogs):
            key = (run, index)
            scheduler.add(key, left.backend, left.specs, left.count, run, retries, left.proven)
    return scheduler


def _drive(
    dispatcher: Dispatcher, ledgers: Sequence[Ledger], on_tick: Callable[[Fleet], None]
) -> Generator[Episode, None, None]:
    fleet, scheduler = dispatcher.fleet, dispatcher.scheduler
    unread: deque[Episode] = deque()
    last_failure, last_part = None, 0
    while scheduler.unfinished and not scheduler.hopeless:
        for outcome in fleet.poll(0 if unread else _TICK_S):
            last_failure = outcome.answer.failure or last_failure
            if episode := dispatcher.conclude(outcome):
                outcome.errand.owner.ledger.add(episode)
        stored = [episode for ledger in ledgers for episode in ledger.outbox.take_stored()]
        unread += stored
        last_part = len(stored) or last_part
        # A slow reader or a slow disk leaves actors idle, rather than filling memory. Episodes
        # come a part at a time, so a reader is slow only once it is a whole part behind.
        if len(unread) <= len(fleet.workers) + last_part and not any(
            x.outbox.full for x in ledgers
        ):
            dispatcher.assign()
        on_tick(fleet)
        if unread:
            yield unread.popleft()
    for ledger in ledgers:
        unread += ledger.outbox.take_stored(flush=True)
    yield from unread
    if scheduler.unfinished:
        raise RunAborted(f"every episode is failing. The last cause: {last_failure}")
