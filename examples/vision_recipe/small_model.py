"""Loads SmolVLM-256M so that it trains on a CPU."""

import functools

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.modeling_outputs import BaseModelOutput

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
#: A quarter of the model's usual area, which makes 16 tokens of a screenshot.
PICTURE = {"longest_edge": 256}
FROZEN_LAYERS = 10


def load(precision):
    """Returns the model, its processor, and what makes the context for a forward pass."""
    # bfloat16 is more than twice as fast on a CPU that has it, and very slow on others.
    has_bfloat16 = any(has for key, has in torch.cpu.get_capabilities().items() if "bf16" in key)
    is_half = has_bfloat16 if precision == "auto" else precision == "bfloat16"
    processor = AutoProcessor.from_pretrained(
        MODEL, do_image_splitting=False, size=PICTURE, max_image_size=PICTURE, image_seq_len=16
    )
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    model.requires_grad_(False)
    model.model.text_model.layers[FROZEN_LAYERS:].requires_grad_(True)
    for frozen in (each for each in model.modules() if is_half and _is_frozen_linear(each)):
        frozen.bfloat16()  # or autocast would convert it for every pass
    _remember_features(model.model.vision_model)
    return model, processor, functools.partial(torch.autocast, "cpu", enabled=is_half)


def _is_frozen_linear(module):
    return isinstance(module, torch.nn.Linear) and not module.weight.requires_grad


def _remember_features(tower):
    """A frozen tower need see a picture only once, though a group and its windows repeat it."""
    forward = tower.forward

    @functools.lru_cache(1000)
    def features(content, shape):
        pixels = torch.frombuffer(bytearray(content), dtype=torch.float32).view(1, *shape)
        return forward(pixel_values=pixels).last_hidden_state

    def remembering(pixel_values, **others):
        found = [features(each.numpy().tobytes(), each.shape) for each in pixel_values]
        return BaseModelOutput(last_hidden_state=torch.cat(found))

    tower.forward = remembering
