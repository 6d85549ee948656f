"""What the adapters use of TRL's private parts, and the settings with which they cannot work."""

import inspect
import sys
from collections.abc import Iterable
from typing import Any

from rollout.core.errors import ConfigError
from rollout.core.types import Episode


def sample(trainer: Any, prompt_ids: list[list[int]]) -> Any:
    """TRL has no public way to sample, and this one serves transformers and vLLM alike."""
    return trainer._generate_single_turn(prompt_ids, None, {}, 1)[:2]


def log_success(trainer: Any, episodes: Iterable[Episode | None]) -> None:
    for episode in episodes:
        if episode and episode.outcome().is_judged:
            trainer._log_metric(f"success/{episode.task_id}", float(episode.outcome().is_solved))


def calling_trainer() -> Any:
    """Returns the `GRPOTrainer` that has led to this call, since TRL gives a factory nothing."""
    module, frame = sys.modules.get("trl.trainer.grpo_trainer"), inspect.currentframe()
    while module and frame:
        if isinstance(caller := frame.f_locals.get("self"), module.GRPOTrainer):
            return caller
        frame = frame.f_back
    return None


def check_context(context: str) -> None:
    if context != "append":
        raise ConfigError(
            "TRL takes one sequence for an episode, so `context` is append. To train on windows, "
            "use verl, or give a pool's group.trajectories(by='step') to "
            "rollout.integrations.tensors.to_tensors."
        )


def check_for_rollout_func(trainer: Any) -> None:
    if trainer.use_vllm and trainer.vllm_generation.return_sampling_mask:
        raise ConfigError(
            "TRL's rollout_func cannot return the tokens that sampling allowed, so the importance "
            "ratio would be wrong. Set top_p=1, top_k=0 and min_p=None, or use environment_factory."
        )


def check_for_tools(trainer: Any, has_pictures: bool) -> None:
    args = trainer.args
    is_colocated = trainer.use_vllm and args.vllm_mode == "colocate"
    if is_colocated and has_pictures:
        raise ConfigError(
            "with vllm_mode=colocate, TRL has each picture's placeholders expanded twice, which "
            "spoils the prompt. Use vllm_mode=server."
        )
    # TRL keeps its processes in step only for a vLLM server and for tensor parallelism.
    reloads = is_colocated and args.vllm_enable_sleep_mode and args.vllm_tensor_parallel_size == 1
    if reloads and trainer.accelerator.num_processes > 1:
        raise ConfigError(
            "vLLM's sleep mode makes all processes load weights together at each turn, and they "
            "hang once their episodes differ in length. Set vllm_enable_sleep_mode=False."
        )
