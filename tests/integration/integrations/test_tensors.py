import io
import json
from unittest.mock import Mock

import pytest
import torch
from PIL import Image

from rollout.core.messages import data_url
from rollout.integrations.tensors import to_tensors
from tests.support import ROOT
from tests.support.served import peer
from tests.support.tutorials import example_in


@pytest.fixture(scope="module")
def processor():
    from tests.support.trl_models import VISION_MODEL, AutoProcessor

    return AutoProcessor.from_pretrained(VISION_MODEL, do_image_splitting=False)


def line(prompt, reply, *colours, advantage=1.0, logprob=-1.0):
    pictures = [io.BytesIO() for _ in colours]
    for picture, colour in zip(pictures, colours, strict=True):
        Image.new("RGB", (8, 8), colour).save(picture, "PNG")
    return {
        "input_ids": prompt + reply,
        "loss_mask": [0] * len(prompt) + [1] * len(reply),
        "logprobs": [0.0] * len(prompt) + [logprob] * len(reply),
        "images": [data_url(each.getvalue()) for each in pictures],
        "advantage": advantage,
    }


def test_rows_are_padded_and_one_with_no_advantage_adds_nothing(processor):
    lines = [line([5, 6], [7, 8]), line([5], [9], advantage=None, logprob=None)]
    batch, padding = to_tensors(lines, processor.tokenizer), processor.tokenizer.pad_token_id
    assert batch.inputs["input_ids"].tolist() == [[5, 6, 7, 8], [5, 9, padding, padding]]
    assert batch.inputs["attention_mask"].tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]]
    assert batch.loss_mask.tolist() == [[0, 0, 1, 1], [0, 1, 0, 0]]
    assert batch.logprobs.nan_to_num(9).tolist() == [[0, 0, -1, -1], [0, 9, 0, 0]]
    assert batch.advantages.tolist() == [1, 0]


def test_pictures_keep_their_order_and_a_sampled_placeholder_asks_for_none(processor):
    mark = processor.image_token_id
    lines = [line([mark, mark], [mark], "black", "white"), line([mark], [7], "white")]
    batch = to_tensors(lines, processor)
    assert (batch.inputs["input_ids"] == mark).sum(dim=1).tolist() == [2, 1]
    assert batch.labels[0, 2] == mark
    brightness = batch.inputs["pixel_values"].mean(dim=(2, 3, 4))
    assert torch.allclose(brightness, torch.tensor([[-1.0, 1.0], [1.0, 0.0]]))


def test_what_cannot_make_a_batch_is_refused(processor):
    with pytest.raises(ValueError, match="token ids"):
        to_tensors([], processor)
    with pytest.raises(ValueError, match="AutoProcessor"):
        to_tensors([line([5], [6], "black")], processor.tokenizer)


@pytest.mark.long
def test_a_qwen_model_gives_the_logprobs_with_which_it_sampled(tmp_path):
    process = peer("verl", "python", ROOT / "tests/support/peers/qwen_tensors.py", tmp_path)
    gaps = json.loads(process.communicate(timeout=400)[0].splitlines()[-1])
    assert gaps["same"] < 1e-3 < gaps["swapped"]


def test_the_manuals_loss_favours_the_sampled_token_of_a_good_episode(processor):
    logits = torch.zeros(1, 1, 10, requires_grad=True)
    model = Mock(device="cpu", return_value=Mock(logits=logits))
    group = Mock(**{"trajectories.return_value": [line([5, 6], [7])]})
    names = {"group": group, "model": model, "processor": processor}
    exec(example_in("training", "to_tensors"), names)
    names["loss"].backward()
    assert (logits.grad < 0).nonzero().tolist() == [[0, 0, 7]]
