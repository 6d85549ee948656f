"""Whatever takes an episode from its first observation to its last."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator

from rollout.core.errors import ConfigError, EpisodeFailure, FailureKind, locate
from rollout.core.types import Episode, EpisodeSpec, Observation
from rollout.planning.plan import Plan
from rollout.play.decider import Decider, cause_of
from rollout.play.runner import Runner
from rollout.play.weights import Weights


class Agent(ABC):
    """It owns the loop of one attempt, and the runner records what it does."""

    def __init__(
        self, runner: Runner, plan: Plan, spec: EpisodeSpec, weights: Weights | None = None
    ) -> None:
        self.runner, self.plan, self.spec = runner, plan, spec
        #: The pool was paused during the last question.
        self.was_paused = False
        self._decider = Decider(plan, spec, weights or Weights())

    def play(self) -> Episode:
        """Raises EpisodeFailure if anything breaks."""
        with contextlib.closing(self._decider):
            self.runner.begin(self.plan, self.spec)
            with self._policy_call():
                self._decider.start(self.runner.backend.episode_settings)
            self.run()
            return self.runner.end()

    @abstractmethod
    def run(self) -> None:
        """Takes steps until the episode is over."""

    @contextlib.contextmanager
    def asking(self, question: Observation) -> Iterator[object]:
        """Gives the policy's answer. An error, in the block too, counts as the policy's."""
        episode = self.runner.recorder.episode
        with self._policy_call():
            yield self._decider.decide(question, self.runner.recorder.row)
        self.runner.discount(paused_s := self._decider.take_paused_s())
        self.was_paused = paused_s > 0
        episode.policy_s = max(0.0, episode.policy_s - paused_s)

    @contextlib.contextmanager
    def _policy_call(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except (Exception, SystemExit) as error:
            self.runner.break_in_policy()
            if isinstance(error, EpisodeFailure | ConfigError):
                raise
            raise EpisodeFailure(FailureKind.POLICY, locate(error), cause_of(error)) from error
        self.runner.recorder.episode.policy_s += time.monotonic() - started


class PolicyAgent(Agent):
    """Asks the plan's policy for each action."""

    def run(self) -> None:
        recorder = self.runner.recorder
        while not recorder.last.over:
            with self.asking(recorder.last.observation) as answer:
                decision = recorder.decision_of(answer)
            self.runner.take(decision)
