"""The vision recipe's own code, with SmolVLM and Chromium."""

import itertools
import json
import subprocess
import sys

import pytest
import torch

import rollout
from tests.support import ROOT

RECIPE = ROOT / "examples/vision_recipe"


@pytest.mark.usefixtures("cluster", "chromium")
def test_one_step_starts_from_the_samplers_logprobs_and_changes_the_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.syspath_prepend(RECIPE)
    import recipe

    torch.manual_seed(0)
    sampler = recipe.Sampler(*recipe.small_model.load("float32"))
    weight = sampler.model.model.text_model.layers[-1].mlp.up_proj.weight
    before, draws = weight.clone(), itertools.count()
    # The untrained model solves nothing, and equal rewards teach nothing.
    rising = {"type": "function", "options": {"target": lambda state, item: next(draws) ** 2}}
    with recipe.serving(sampler) as url:
        config = recipe.pool_config(url, tmp_path)
        config["reward_function"] = {"reward_components": [rising]}
        config["browser"] |= {"actors": 2, "episodes_per_actor": 1}
        with rollout.Pool(config) as pool:
            (figures,) = recipe.grpo(pool, sampler, steps=1, groups=1, size=2)
    assert (figures["samples"], figures["windows"]) == (4, 2)
    assert figures["logprob_gap"] < 1e-3
    assert not torch.equal(before, weight)


@pytest.mark.long
def test_the_whole_script_runs(tmp_path):
    few = ["--examples=1", "--epochs=1", "--steps=1", "--seeds=2"]
    output = subprocess.check_output([sys.executable, RECIPE / "recipe.py", tmp_path, *few])
    stages = [json.loads(line).get("stage") for line in output.splitlines()]
    assert stages == ["untrained", "warm start", None, "grpo", "blank screenshots"]
    assert (tmp_path / "model/model.safetensors").exists()
