"""A session's episodes on the actors of a pool in this process, and their forks."""

from concurrent.futures import as_completed
from dataclasses import replace

from rollout.api.stepping import SessionRequest
from rollout.backends.screenshot import decoded
from rollout.core.errors import EpisodeFailure, ForkError
from rollout.core.types import Decision, Episode, Platform, Position, Transition
from rollout.play.compare import difference


class LocalStepper:
    """Waits for the answers to a `SessionRequest`, and decodes their pictures."""

    def __init__(self, request: SessionRequest) -> None:
        self.request = request
        self.keep_lease, self.close = request.keep_lease, request.close

    @property
    def platform(self) -> Platform:
        return self.request.plan.platform_of(self.request.task)

    @property
    def episode(self) -> Episode | None:
        return self.request.episode

    def reset(self, seed: int | None) -> Transition:
        return _with_pixels(self.request.begin(seed).result())

    def step(self, decision: Decision) -> Transition:
        return _with_pixels(self.request.act(decision).result())

    def fork(self, count: int) -> list[tuple["LocalStepper", Transition]]:
        request, backend = self.request, self.request.backend
        slots = request.source.coordinator.scaler.stated_slots(backend.name)
        per_actor = backend.needs(request.plan.config).slots
        if slots and per_actor and count >= slots:
            key = f"{backend.config_key}.actors"
            raise ForkError(f"{count} forks need {key}={count // per_actor + 1} or more.")
        forks = [
            SessionRequest(request.source, request.task, request.task_kwargs, request.wait_s)
            for _ in range(count)
        ]
        try:
            position = _position(request)
            if not position.forkable:
                raise ForkError(f"the task '{request.task}' does not set `forkable = True`.")
            arrivals = {fork.begin(request.seed, position.script): fork for fork in forks}
            for arrival in as_completed(arrivals):
                arrival.result()
                if how := difference(position.state, _position(arrivals[arrival]).state):
                    hint = backend.repeatability_hint(request.plan.config)
                    hint = f"{hint} " if hint else ""
                    raise ForkError(f"a fork is not where its parent is. {hint}Its {how}")
        except BaseException as error:
            for fork in forks:
                fork.close()
            if isinstance(error, EpisodeFailure | TimeoutError):
                raise ForkError(f"a fork could not be made: {error}") from error
            raise
        return [
            (LocalStepper(fork), _with_pixels(seen.result())) for seen, fork in arrivals.items()
        ]


def _position(request: SessionRequest) -> Position:
    position = request.locate().result()
    if position.slipped:
        raise ForkError("the page's timers did not all run in time. Raise limits.step_s.")
    return position


def _with_pixels(seen: Transition) -> Transition:
    return replace(seen, observation=decoded(seen.observation))
