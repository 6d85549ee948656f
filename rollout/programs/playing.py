"""Plays a whole episode with the agent that the plan names."""

from rollout.core.types import Episode, EpisodeSpec
from rollout.planning.plan import Plan
from rollout.play.agents import PolicyAgent
from rollout.play.runner import Runner
from rollout.play.weights import Weights


def play(runner: Runner, plan: Plan, spec: EpisodeSpec, weights: Weights | None = None) -> Episode:
    """A spec's script takes the agent's place. Raises EpisodeFailure if anything breaks."""
    if spec.script:
        runner.begin(plan, spec, recorded_steps=len(spec.script.actions))
        return runner.end()
    if plan.config.policy.type == "command":
        from rollout.programs.agent import ProgramAgent

        return ProgramAgent(runner, plan, spec, weights).play()
    return PolicyAgent(runner, plan, spec, weights).play()
