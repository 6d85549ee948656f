"""TRL's real trainer and tokenizers, with models of two small layers. The actors are threads."""

import asyncio
import itertools
import json
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

import rollout
from rollout.backends.registry import BackendType
from rollout.core.errors import Cause, FailureKind
from rollout.integrations import trl_compat
from rollout.integrations.trl import RolloutFunc, environment_factory, rows
from tests.support import ROOT
from tests.support.served import serving
from tests.support.simulated import SETTINGS, Waiting, actors
from tests.support.trl_models import (
    SMALL,
    TEXT_MODEL,
    VISION_MODEL,
    GRPOTrainer,
    small_text_model,
    tool_calling_processor,
    train,
)

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(TEXT_MODEL)


def config(task="test.simulated", length=2, **more):
    return {
        **SETTINGS,
        "tasks": [{"id": task, "kwargs": {"length": length}}],
        "max_steps": 2,
        **more,
    }


def test_two_real_steps_change_the_weights(tokenizer, tmp_path):
    draws = itertools.count()  # a random model solves nothing, and equal rewards teach nothing
    rising = {"type": "function", "options": {"target": lambda state, item: next(draws)}}
    settings = config(output=tmp_path / "run", reward_function={"reward_components": [rising]})
    model = small_text_model()
    before = model.model.layers[0].mlp.up_proj.weight.clone()
    # Fewer actors than the batch has episodes.
    with serving(settings, actors(3)) as url, rollout.RemotePool(url) as pool:
        rollouts = RolloutFunc(pool)
        trainer = train(
            model,
            tokenizer,
            rows(pool.tasks, range(2)),
            tmp_path,
            reward_funcs=rollouts.reward,
            rollout_func=rollouts,
        )
    assert trainer.state.global_step == 2 and not torch.equal(
        before, model.model.layers[0].mlp.up_proj.weight
    )
    stored = pd.read_parquet(tmp_path / "run/episodes")
    logged = [x["reward"] for x in trainer.state.log_history if "reward" in x]
    assert len(stored) == 8 and sum(logged) / 2 == pytest.approx(stored.total_reward.mean())
    assert trainer.state.log_history[0]["success/test.simulated"] == 0


@pytest.mark.long
def test_two_processes_finish_steps_whose_episodes_differ_in_length(tmp_path):
    settings = config(length=3, max_steps=3, output=tmp_path / "run")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "-m"]
    with serving(settings, actors(4)) as url:
        command = [*launch, "tests.support.peers.trl_processes", url, tmp_path]
        output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=400)
    first, second = [json.loads(line) for line in output.splitlines() if '"turns"' in line]
    assert first == second and first["steps"] == 2 and first["turns"] >= 6
    lengths = pd.read_parquet(tmp_path / "run/steps").groupby("episode_id").action.count()
    assert sorted(lengths) == [1] * 4 + [3] * 4


class Scripted:
    """What `rollout_func` needs of a trainer, with replies in place of a model."""

    use_vllm, chat_template_kwargs = True, {}
    eos_token_ids, return_sampling_mask = (), False
    vllm_generation = property(lambda self: self)

    def __init__(self, tokenizer, *replies):
        self.processing_class, self.replies = tokenizer, itertools.cycle(replies)

    def _log_metric(self, name, value):
        pass

    def _generate_single_turn(self, prompts, *others):
        ids = [self.processing_class.encode(f"{next(self.replies)}<|im_end|>") for _ in prompts]
        return ids, [[-1.0] * len(each) for each in ids], None


def prompts(task, count):
    return [rows([task], [0])[0]["prompt"]] * count


def test_a_sequence_is_the_templates_and_its_mask_is_the_replies(tokenizer):
    trainer = Scripted(tokenizer, "So: click('2')", "click('1')")
    with rollout.Pool(config()) as pool:
        output = RolloutFunc(pool)(prompts("test.simulated", 1), trainer)
        (short,) = RolloutFunc(pool, len(output["prompt_ids"][0]) + 10).play(
            [("test.simulated", 0)], tokenizer, lambda x: trainer._generate_single_turn(x)[:2]
        )
        (played,) = RolloutFunc(pool).play(
            [("test.simulated", 0)], tokenizer, lambda x: trainer._generate_single_turn(x)[:2]
        )
    (ids,), (mask,), (logprobs,) = (
        output[key] for key in ("completion_ids", "env_mask", "logprobs")
    )
    assert (
        tokenizer.decode(list(itertools.compress(ids, mask)))
        == "So: click('2')<|im_end|>click('1')<|im_end|>"
    )
    assert logprobs == [-each for each in mask] and output["episode_reward"] == [1]
    last = played.episode.steps[-1].model_calls[0]
    assert tokenizer.decode(last.prompt_token_ids) == tokenizer.apply_chat_template(
        last.messages, tokenize=False, add_generation_prompt=True
    )
    assert short.episode.stop_reason == "context_full" and all(short.mask)


@pytest.fixture
def fourth_is_lost(monkeypatch):
    def validate(self, screen, messages, original=Waiting.validate):
        if screen.clicked == ["3"]:
            raise rollout.EpisodeFailure(FailureKind.BROWSER, "gone", Cause.MACHINE)
        return original(self, screen, messages)

    monkeypatch.setattr(Waiting, "validate", validate)


# Right, unanswered, breaking the task, and lost.
ANSWERS = ["click('1')", "noop(0)", "click('2')", "click('3')"]


@pytest.mark.usefixtures("fourth_is_lost")
def test_a_fault_is_excluded_and_a_break_ranks_last_in_both_hooks(tokenizer):
    with rollout.Pool(config("test.touchy", 1, max_steps=1), actors(4)) as pool:
        output = RolloutFunc(pool)(prompts("test.touchy", 4), Scripted(tokenizer, *ANSWERS))
        said = [
            tokenizer.decode(each, skip_special_tokens=True) for each in output["completion_ids"]
        ]
        outcomes = dict(
            zip(
                said,
                zip(output["episode_reward"], map(any, output["env_mask"]), strict=True),
                strict=True,
            )
        )
        assert [outcomes[x] for x in ANSWERS] == [(1, True), (0, True), (0, True), (None, False)]

        factory = environment_factory(pool)
        environments = [factory() for _ in ANSWERS]
        for each in environments:
            assert "click(bid)" in each.reset("test.touchy", 0)
        for each, answer in zip(environments, ANSWERS, strict=True):
            if answer != "noop(0)":
                assert "is over" in asyncio.run(each.act(answer))
        assert [each.get_reward() for each in environments] == [1, 0, 0, None]


def test_a_batch_that_cannot_be_held_is_refused(tokenizer):
    with rollout.Pool(config(), actors(2)) as pool:
        factory = environment_factory(pool)
        with pytest.raises(rollout.ConfigError, match="more than 2 sessions"):
            for _ in range(3):
                factory().reset("test.simulated", 0)


@pytest.mark.parametrize("name", [pytest.param("calls", marks=pytest.mark.long), "qwen3-vl"])
def test_the_tool_loop_trains_on_pictures(tmp_path, monkeypatch, name):
    from transformers import AutoConfig, AutoModelForImageTextToText

    monkeypatch.setattr(BackendType, "point_action", "mouse_click")  # so it is no phone
    small = AutoConfig.from_pretrained(VISION_MODEL, dtype="float32")
    small.vision_config.update(SMALL | {"num_hidden_layers": 1})
    small.text_config.update(SMALL | {"num_key_value_heads": 2, "head_dim": 16})
    processor, pictures = tool_calling_processor(), []
    tool, arguments = (
        ("act", {"action": "click('1')"})
        if name == "calls"
        else ("computer_use", {"action": "wait", "time": 0})
    )

    class CallsTools(GRPOTrainer):
        """A random model writes no tool call, so its replies are given."""

        def _generate_single_turn(self, prompt_ids, images, *others, **options):
            pictures.append(len(images[0]))
            call = json.dumps({"name": tool, "arguments": arguments})
            text = f"<tool_call>\n{call}\n</tool_call>" if len(pictures) % 3 else "Done."
            return [processor.tokenizer.encode(f"{text}<|im_end|>") for _ in prompt_ids], None, None

    with rollout.Pool(
        config(observation=["screenshot"], output=tmp_path / "run"), actors(2)
    ) as pool:
        factory = environment_factory(pool, name, inputs=["screenshot"])
        model, data = (
            AutoModelForImageTextToText.from_config(small),
            rows(pool.tasks, [0, 2], conversational=True),
        )
        trainer = train(
            model,
            processor,
            data,
            tmp_path,
            CallsTools,
            size=2,
            length=600,
            environment_factory=factory,
        )
    assert pictures == [1, 2, 2] * 2
    assert [x["reward"] for x in trainer.state.log_history if "reward" in x] == [
        float(name == "calls")
    ] * 2
    assert trainer.state.log_history[0]["success/test.simulated"] == float(name == "calls")
    actions = pd.read_parquet(tmp_path / "run/steps").action.dropna()
    assert actions.tolist() == ["click('1')" if name == "calls" else "noop(0)"] * 8


def test_settings_that_would_train_on_wrong_data_or_hang_are_refused(tokenizer, monkeypatch):
    args = SimpleNamespace(
        vllm_mode="colocate", vllm_enable_sleep_mode=True, vllm_tensor_parallel_size=1
    )
    trainer = Scripted(tokenizer, "noop(0)")
    trainer.args, trainer.accelerator = args, SimpleNamespace(num_processes=2)
    trainer.return_sampling_mask = True
    monkeypatch.setattr(trl_compat, "calling_trainer", lambda: trainer)
    with rollout.Pool(config()) as pool:
        for hook in (RolloutFunc, environment_factory):
            with pytest.raises(rollout.ConfigError, match="to_tensors"):
                hook(pool, context="window")
        with pytest.raises(rollout.ConfigError, match="top_p=1"):
            RolloutFunc(pool)(prompts("test.simulated", 1), trainer)
        for inputs, mend in (("screenshot", "vllm_mode=server"), ("axtree", "sleep_mode=False")):
            with pytest.raises(rollout.ConfigError, match=mend):
                environment_factory(pool, inputs=[inputs])().reset("test.simulated", 0)
        with pytest.raises(rollout.ConfigError, match="RemotePool"):
            pickle.dumps(environment_factory(pool))


def test_a_pickled_factory_scores_one_episode_while_another_goes_on():
    with serving(config(length=1), actors(2)) as url, rollout.RemotePool(url) as pool:
        factory = pickle.loads(pickle.dumps(environment_factory(pool)))
        first, second = factory(), factory()
        for each in (first, second):
            each.reset("test.simulated", 0)
        assert first.get_reward() == 0
        asyncio.run(second.act("click('1')"))
        assert second.get_reward() == 1


def test_a_model_that_stops_early_is_scored_however_long_the_others_take():
    with rollout.Pool(config(length=9, max_steps=9), actors(2), lease_s=2.5) as pool:
        factory = environment_factory(pool)
        idle, busy = factory(), factory()
        for each in (idle, busy):
            each.reset("test.simulated", 0)
        for _ in range(3):
            asyncio.run(busy.act("noop(1100)"))
        assert [idle.get_reward(), busy.get_reward()] == [0, 0]
