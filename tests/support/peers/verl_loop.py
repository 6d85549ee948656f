"""Runs in verl's venv, with the light client: verl's own classes, and given replies."""

import asyncio
import importlib.util
import json
import sys

import allow_torchvision  # noqa: F401
import hydra
import ray
from omegaconf import OmegaConf
from transformers import AutoProcessor, AutoTokenizer
from verl.experimental.agent_loop.agent_loop import AgentLoopOutput, DictConfigWrap, ToolListWrap
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.workers.rollout.replica import TokenOutput

import rollout

URL = sys.argv[1]
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROCESSOR = AutoProcessor.from_pretrained(VISION_MODEL, do_image_splitting=False)
TOKENIZER = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


class Sampler:
    def __init__(self, tokenizer, replies):
        self.tokenizer, self.replies, self.pictures = tokenizer, replies, []
        self.prompts, self.has_aborted = [], False

    async def generate(self, request_id, *, prompt_ids, sampling_params, image_data=None, **more):
        if not self.has_aborted:  # in the middle of a reply that would end the episode
            self.has_aborted = True
            ids = self.tokenizer.encode("report_infeasible('')", add_special_tokens=False)
            return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids), stop_reason="aborted")
        self.prompts.append(prompt_ids)
        reply = self.replies[len(self.pictures) % len(self.replies)]
        self.pictures.append(len(image_data or ()))
        ids = [*self.tokenizer.encode(reply, add_special_tokens=False), self.tokenizer.eos_token_id]
        versions = dict.fromkeys(("min_global_steps", "max_global_steps"), len(self.pictures))
        return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids), extra_fields=versions)


async def play(task, replies, seed=0, processor=None, length=2000, prompt_length=4000, **options):
    tokenizer = processor.tokenizer if processor else TOKENIZER
    lengths = {"prompt_length": prompt_length, "response_length": length}
    config = OmegaConf.create({"actor_rollout_ref": {"rollout": lengths}, "data": {}})
    options["inputs"] = ["screenshot" if processor else "axtree"]
    entry = {"_target_": "rollout.integrations.verl.RolloutAgentLoop", "name": "gui", "url": URL}
    sampler = Sampler(tokenizer, replies)
    loop = hydra.utils.instantiate(  # as verl's worker does
        config=OmegaConf.create({**entry, "conversation": options}),
        trainer_config=DictConfigWrap(config),
        server_manager=sampler,
        tokenizer=tokenizer,
        processor=processor,
        hf_model_type="idefics3" if processor else "llama",
        dataset_cls=RLHFDataset,
        data_config=DictConfigWrap(config.data),
        tools=ToolListWrap([]),
    )
    output = await loop.run({"temperature": 1}, extra_info={"task": task, "seed": seed})
    if not isinstance(output, AgentLoopOutput):
        assert [each.prompt_ids for each in output] == sampler.prompts[: len(output)]
        return [summary(each, tokenizer, processor) for each in output]
    versions = [output.extra_fields[f"{end}_global_steps"] for end in ("min", "max")]
    assert versions == [1, len(sampler.pictures)]
    tensors = output.as_dict()
    mask = tensors["response_mask"].bool()
    assert tensors["rollout_log_probs"].tolist() == (-tensors["response_mask"]).tolist()
    ids = output.prompt_ids + output.response_ids
    return {
        "sampled": tokenizer.decode(tensors["responses"][mask], skip_special_tokens=True),
        "reward": output.reward_score,
        "stop_reason": output.extra_fields["stop_reason"],
        "pictures": [*sampler.pictures, len(output.multi_modal_data.get("images", ()))],
        "placeholders": ids.count(processor.image_token_id) // processor.image_seq_len
        if processor
        else 0,
    }


def summary(output, tokenizer, processor):
    """Of one step's output: its reply, its reward, and its pictures as given and as tokens."""
    tensors = output.as_dict()
    assert tensors["response_mask"].all() and output.extra_fields["reward_extra_info"]
    placeholders = output.prompt_ids.count(processor.image_token_id) // processor.image_seq_len
    reply = tokenizer.decode(tensors["responses"], skip_special_tokens=True)
    return [reply, output.reward_score, len(output.multi_modal_data["images"]), placeholders]


async def refusal(playing):
    try:
        await playing
    except rollout.ConfigError as error:
        return str(error)


async def main():
    replies = ["noop(0)", "click('13')"]
    with rollout.RemotePool(URL) as pool:
        group = pool.submit("miniwob.click-test", 0, 2).result(100)
    return {
        "ray": ray.__version__,
        "has_playwright": bool(importlib.util.find_spec("playwright")),
        "group": [each.total_reward for each in group.episodes],
        "text": await play("miniwob.click-test", replies),
        "pictures": await play("miniwob.click-test", replies, processor=PROCESSOR),
        "window": await play(
            "miniwob.click-test",
            ["noop(0)", *replies],
            0,
            PROCESSOR,
            context="window",
            screenshots=2,
        ),
        "overlong": await refusal(play("miniwob.click-test", replies, prompt_length=50)),
        "short": await play("miniwob.click-test", replies, length=20),
        "killed": await play("test.faulty", ["noop(0)"], seed=1),
    }


print(json.dumps(asyncio.run(main())))
