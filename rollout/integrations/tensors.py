"""Trajectories as the tensors that a Hugging Face model takes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from rollout.core.messages import image_of
from rollout.core.trajectory import Trajectory

__all__ = ["TensorBatch", "to_tensors"]


@dataclass
class TensorBatch:
    """A row for each trajectory, padded on the right.

    This is the loss of GRPO for one update on fresh episodes:

        batch = to_tensors(group.trajectories(by="step"), processor)
        loss = -(batch.advantages[:, None] * batch.logprobs_under(model)).sum() / len(batch)
    """

    #: The model's arguments: `input_ids`, `attention_mask`, and the processor's for the pictures.
    inputs: dict[str, torch.Tensor]
    #: The tokens as they were sampled. `input_ids` has padding for a sampled picture placeholder.
    labels: torch.Tensor
    #: True at the sampled tokens.
    loss_mask: torch.Tensor
    #: The sampler's. They are 0 outside the mask, and NaN where the server gave none.
    logprobs: torch.Tensor
    #: One for each row, or 0 if it has none, so that it adds nothing to a loss.
    advantages: torch.Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def to(self, device: Any) -> "TensorBatch":
        """Returns a copy on that device."""
        moved = {name: each.to(device) for name, each in vars(self).items() if name != "inputs"}
        return TensorBatch({name: each.to(device) for name, each in self.inputs.items()}, **moved)

    def logprobs_under(self, model: Any, temperature: float = 1.0) -> torch.Tensor:
        """Runs the model, and returns its logprob of each sampled token, laid out as `logprobs`.

        `temperature` is the one at which they were sampled.
        """
        sampled = self.loss_mask.any(dim=0).nonzero()[:, 0]
        # Logits for a whole prompt of pictures would take more memory than the model.
        logits = model(**self.inputs, logits_to_keep=sampled - 1, use_cache=False).logits
        chosen = self.labels[:, sampled, None]
        found = (logits.float() / temperature).log_softmax(dim=-1).gather(-1, chosen)[..., 0]
        return torch.zeros_like(self.logprobs).index_copy(1, sampled, found) * self.loss_mask


def to_tensors(trajectories: Iterable[Trajectory], processor: Any) -> TensorBatch:
    """Makes one batch of `trajectories`, which come from a group, an episode or an export.

    `processor` is the model's processor, set to the picture sizes that the server used, or the
    tokenizer of a text model. The ids are the server's own, and nothing is tokenised again.
    """
    lines = list(trajectories)
    if not lines:
        raise ValueError("there are no trajectories. Check that the server returns token ids.")
    tokenizer = getattr(processor, "tokenizer", processor)
    padding = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    labels = _padded([line["input_ids"] for line in lines], torch.long, padding)
    loss_mask = _padded([line["loss_mask"] for line in lines], torch.bool)
    inputs = {
        "input_ids": labels.masked_fill(loss_mask & _is_placeholder(labels, processor), padding),
        "attention_mask": _padded([[1] * len(line["input_ids"]) for line in lines], torch.long),
    }
    if any(line["images"] for line in lines):
        inputs |= _picture_inputs(lines, processor, inputs["input_ids"])
    logprobs = _padded([_numbers(line["logprobs"]) for line in lines], torch.float32)
    advantages = torch.tensor([line["advantage"] or 0 for line in lines], dtype=torch.float32)
    return TensorBatch(inputs, labels, loss_mask, logprobs, advantages)


def _picture_inputs(lines: list[Trajectory], processor: Any, ids: torch.Tensor) -> dict[str, Any]:
    if not hasattr(processor, "image_processor"):
        raise ValueError("these trajectories have pictures. Pass the model's AutoProcessor.")
    decode = cache(image_of)
    images = [[*map(decode, line["images"])] for line in lines if line["images"]]
    inputs = dict(processor(images=images, return_tensors="pt"))
    if "mm_token_type_ids" in processor.model_input_names:  # Qwen's models place pictures by them
        inputs["mm_token_type_ids"] = torch.tensor(processor.create_mm_token_type_ids(ids))
    return inputs


def _is_placeholder(ids: torch.Tensor, processor: Any) -> torch.Tensor:
    """A model can sample a placeholder, and then refuses it as an input without its picture."""
    found = (getattr(processor, name, None) for name in ("image_token_id", "video_token_id"))
    return torch.isin(ids, ids.new_tensor([each for each in found if each is not None]))


def _numbers(values: Iterable[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _padded(rows: list[list[Any]], dtype: torch.dtype, padding: int = 0) -> torch.Tensor:
    tensors = [torch.tensor(row, dtype=dtype) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=padding)
