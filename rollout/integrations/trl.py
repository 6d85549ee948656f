"""The two hooks of TRL's `GRPOTrainer`: `rollout_func` and `environment_factory`."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rollout.core.errors import ConfigError
from rollout.integrations import trl_compat
from rollout.integrations.batch import BatchPlayer, Generate, Played, group_rewards
from rollout.integrations.trl_tools import environment_factory
from rollout.pool.pool import BasePool

__all__ = ["RolloutFunc", "environment_factory", "rows"]


def rows(
    tasks: Iterable[str], seeds: Iterable[int], conversational: bool = False
) -> list[dict[str, Any]]:
    """Returns a row for each of the `tasks` with each of the `seeds`.

    `environment_factory` needs them `conversational`.
    """
    tasks = list(tasks)
    empty = [{"role": "user", "content": ""}]
    return [
        {
            "prompt": empty if conversational else json.dumps([task, seed]),
            "task": task,
            "seed": seed,
        }
        for seed in seeds
        for task in tasks
    ]


class RolloutFunc:
    """Give it as `rollout_func`, and its `reward` as a reward function. It is for text models.

    It plays each episode on `pool` as one appended sequence, in turns if a batch is larger than the
    pool. An episode whose sequence passes `max_tokens` is truncated and scored, and TRL's
    `max_completion_length` limits each reply. The `options` are those of a `Conversation`. Other
    reward functions get `episode_reward` and `episode_success`, and should return None where
    `episode_reward` is None.

    Several training processes sample in step, so they may share weights or a vLLM while their
    episodes differ in length. With vLLM, it refuses a `top_p`, `top_k` or `min_p` that cuts
    anything, since the hook cannot hand TRL the tokens that a cut allowed.
    """

    def __init__(self, pool: BasePool, max_tokens: int = 8192, **options: Any) -> None:
        trl_compat.check_context(options.pop("context", "append"))
        self._pool, self._max_tokens, self._options = pool, max_tokens, options

    def __call__(self, prompts: Sequence[Any], trainer: Any) -> dict[str, Any]:
        trl_compat.check_for_rollout_func(trainer)
        problems = list(map(_problem, prompts))
        tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
        player = BatchPlayer(
            self._pool,
            tokenizer,
            lambda prompt_ids: trl_compat.sample(trainer, prompt_ids),
            self._options,
            self._max_tokens,
            trainer.eos_token_ids,
            trainer.chat_template_kwargs,
            _in_any_process,
        )
        played = player.play(problems)
        rewards = group_rewards(problems, [each.episode for each in played])
        trl_compat.log_success(trainer, [each.episode for each in played])
        for each, reward in zip(played, rewards, strict=True):
            if reward is None:
                each.mask = [0] * len(each.mask)
            if not each.completion_ids:  # its reset failed
                each.prompt_ids = each.completion_ids = [tokenizer.eos_token_id]
                each.mask, each.logprobs = [0], [0.0]
        return {
            "prompt_ids": [each.prompt_ids for each in played],
            "completion_ids": [each.completion_ids for each in played],
            "logprobs": [each.logprobs for each in played] if trainer.use_vllm else None,
            "env_mask": [each.mask for each in played],
            "episode_reward": rewards,
            "episode_success": [each.episode and each.episode.success for each in played],
        }

    def play(
        self,
        problems: Sequence[tuple[str, int]],
        tokenizer: Any,
        generate: Generate,
        end_ids: Sequence[int] = (),
        **template_options: Any,
    ) -> list[Played]:
        """Each task and seed once, with any sampler, as for an evaluation."""
        player = BatchPlayer(
            self._pool,
            tokenizer,
            generate,
            self._options,
            self._max_tokens,
            end_ids,
            template_options,
        )
        return player.play(problems)

    @staticmethod
    def reward(episode_reward: list[float | None], **others: Any) -> list[float | None]:
        """None for an episode that a fault took, which TRL then leaves out."""
        return episode_reward


def _in_any_process(is_true: bool) -> bool:
    from accelerate.utils import gather_object

    return any(gather_object([is_true]))


def _problem(prompt: Any) -> tuple[str, int]:
    try:
        task, seed = json.loads(prompt)
        return task, int(seed)
    except (TypeError, ValueError):
        raise ConfigError(
            f"a prompt names a task and a seed, and {prompt!r:.80} does not. Make the data set "
            "with rollout.integrations.trl.rows()."
        ) from None
