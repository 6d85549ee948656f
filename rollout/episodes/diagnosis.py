"""Finds the cause of a break, by taking the attempt's actions again without the policy."""

from dataclasses import replace

from rollout.episodes.compare import difference
from rollout.episodes.plan import Plan
from rollout.episodes.runner import Runner
from rollout.errors import Cause, EpisodeFailure
from rollout.types import BrokenAttempt, EpisodeSpec, Step


def diagnose(runner: Runner, plan: Plan, spec: EpisodeSpec, broken: BrokenAttempt) -> Cause:
    """Raises EpisodeFailure if the machine or an earlier step fails, which tells nothing."""
    before = broken.episode.steps
    runner.begin(replace(plan, staging=None), replace(spec, script=None))
    try:
        runner.follow(broken.script)
    except EpisodeFailure as error:
        if error.cause is Cause.MACHINE or len(runner.steps_so_far()) != len(before):
            raise
        return Cause.EPISODE
    now = runner.steps_so_far()
    got_as_far = len(now) > len(broken.script.actions)
    return Cause.MACHINE if got_as_far and _saw_the_same(before, now) else Cause.UNKNOWN


def evidence(broken: BrokenAttempt) -> BrokenAttempt:
    """With only what a diagnosis compares. That is a step's picture only if it has no tree, since
    an animation changes the picture and nothing else."""
    steps = [
        Step(x.step, x.url, tree := x.axtree_txt, x.screenshot if tree is None else None)
        for x in broken.episode.steps
    ]
    return replace(broken, episode=replace(broken.episode, steps=steps))


def _saw_the_same(before: list[Step], now: list[Step]) -> bool:
    for old, new in zip(before, now, strict=False):
        keys = ("url", "screenshot" if old.axtree_txt is None else "axtree_txt")
        if difference({key: getattr(old, key) for key in keys}, vars(new)):
            return False
    return True
