"""An episode's model calls as sequences of the server's own tokens, with a loss mask."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, get_args

from rollout.core.messages import Messages, pictures_in

Trajectory = dict[str, Any]
#: A line holds as many calls as extend each other, or one call.
Unit = Literal["sequence", "step"]
#: What every line repeats of its episode.
EPISODE_KEYS = ("episode_id", "group_id", "task_id", "seed", "total_reward", "stop_reason")


class SampledCall(Protocol):
    """The fields of a `ModelCall` that a trajectory is made from."""

    messages: Messages | None
    prompt_token_ids: list[int] | None
    response_token_ids: list[int] | None
    logprobs: list[float] | None


def trajectories(
    episode: Mapping[str, Any],
    steps: Iterable[tuple[int, int | None, Sequence[SampledCall]]],
    advantage: float | None,
    by: Unit = "sequence",
) -> list[Trajectory]:
    """`steps` has each one's number, policy version and calls. Those with no ids are left out."""
    if by not in get_args(Unit):
        raise ValueError(f"`by` is 'step' or 'sequence', not {by!r:.80}")
    lines: list[Trajectory] = []
    for number, version, calls in steps:
        for call in calls:
            prompt, response = call.prompt_token_ids, call.response_token_ids
            if not (prompt and response):
                continue
            images = pictures_in(call.messages)
            earlier = lines[::-1] if by == "sequence" else []
            line = next((each for each in earlier if _extends(each, prompt, images)), None)
            if line is None:
                line = {key: episode[key] for key in EPISODE_KEYS} | {"advantage": advantage}
                lists = ("input_ids", "loss_mask", "logprobs", "steps", "policy_versions")
                lines.append(line := line | {key: [] for key in lists})
            given = len(prompt) - len(line["input_ids"])
            has_logprobs = call.logprobs is not None and len(call.logprobs) == len(response)
            sampled: Any = call.logprobs if has_logprobs else [None] * len(response)
            line["input_ids"] = prompt + response
            line["loss_mask"] += [0] * given + [1] * len(response)
            line["logprobs"] += [0.0] * given + sampled
            line["images"] = images
            line["steps"].append(number)
            line["policy_versions"].append(version)
    return lines


def token_sequences(calls: Sequence[SampledCall], by: Unit = "sequence") -> list[Trajectory]:
    """Returns the trajectories of an adapter's own calls, with nothing of their episode."""
    return trajectories(dict.fromkeys(EPISODE_KEYS), [(0, None, calls)], None, by)


def prompt_length(line: Trajectory) -> int:
    """Returns how many tokens come before the first that was sampled."""
    return int(line["loss_mask"].index(1))


def _extends(line: Trajectory, prompt: list[int], images: list[str]) -> bool:
    """Two pictures of one size have the same ids, so the pictures are compared too."""
    ids, shown = line["input_ids"], line["images"]
    return bool(prompt[: len(ids)] == ids and images[: len(shown)] == shown)
