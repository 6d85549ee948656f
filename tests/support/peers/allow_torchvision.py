"""Lets PyPI's torchvision load beside a CPU build of torch, which cannot load its C++ operators.

Qwen's processors need only its transforms, which are Python.
"""

import torch

for name in ("nms", "qnms"):
    torch.library.define(
        f"torchvision::{name}", "(Tensor boxes, Tensor scores, float iou) -> Tensor"
    )
