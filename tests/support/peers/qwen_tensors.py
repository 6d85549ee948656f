"""Runs in verl's venv, which has Qwen's processor: samples, and then scores by `to_tensors`."""

import io
import json
import sys

import allow_torchvision  # noqa: F401
import torch
from PIL import Image
from small_qwen import write_small_qwen

from rollout.core.messages import data_url
from rollout.integrations.tensors import to_tensors

torch.manual_seed(0)
MODEL, PROCESSOR = write_small_qwen(sys.argv[1])


def sampled(*colours):
    images = [Image.new("RGB", (96, 64), colour) for colour in colours]
    content = [{"type": "image", "image": image} for image in images]
    inputs = PROCESSOR.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    output = MODEL.generate(
        **inputs, max_new_tokens=5, return_dict_in_generate=True, output_scores=True
    )
    logprobs = MODEL.compute_transition_scores(output.sequences, output.scores, None, True)[0]
    files, given = [io.BytesIO() for _ in images], inputs["input_ids"].shape[1]
    for image, file in zip(images, files, strict=True):
        image.save(file, "PNG")
    return {
        "input_ids": output.sequences[0].tolist(),
        "loss_mask": [0] * given + [1] * len(logprobs),
        "logprobs": [0.0] * given + logprobs.tolist(),
        "images": [data_url(file.getvalue()) for file in files],
        "advantage": 1.0,
    }


def gap(lines):
    batch = to_tensors(lines, PROCESSOR)
    return (batch.logprobs_under(MODEL) - batch.logprobs).abs().max().item()


lines = [sampled("red", "blue"), sampled("green")]
swapped = [each | {"images": each["images"][::-1]} for each in lines]
print(json.dumps({"same": gap(lines), "swapped": gap(swapped)}))
