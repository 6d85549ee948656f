"""Runs in verl's venv: its V1 worker, TransferQueue and GRPO, with a stand-in model server."""

import asyncio
import json
import sys
from pathlib import Path

import allow_torchvision  # noqa: F401
import hydra
import numpy as np
import ray
import torch
import transfer_queue as tq
from omegaconf import OmegaConf
from small_qwen import write_small_qwen
from verl import DataProto
from verl.trainer.ppo.v1.agent_loop_tq import AgentLoopWorkerTQ
from verl.trainer.ppo.v1.utils import compute_advantage_for_multi_trajectories
from verl.utils.tensordict_utils import get_tensordict
from verl.workers.rollout.replica import TokenOutput

URL, FOLDER = sys.argv[1], Path(sys.argv[2])
MODEL, PROCESSOR = write_small_qwen(FOLDER / "model")
#: One episode solves the task in three steps, and the other gives up in two.
SCRIPTS = [["noop(0)", "noop(0)", "click('13')"], ["noop(0)", "report_infeasible('no')"]]


class ModelServer:
    def __init__(self):
        self.scripts, self.asked = {}, {}

    async def generate(self, request_id, *, prompt_ids, image_data, **others):
        if request_id not in self.scripts:
            self.scripts[request_id] = iter(SCRIPTS[len(self.scripts)])
        ids = PROCESSOR.tokenizer.encode(f"{next(self.scripts[request_id])}<|im_end|>")
        return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids))


def verls_config():
    conversation = {"context": "window", "screenshots": 2, "inputs": ["screenshot"]}
    loop = {"name": "gui", "_target_": "rollout.integrations.verl.RolloutAgentLoop", "url": URL}
    OmegaConf.save([loop | {"conversation": conversation}], FOLDER / "gui.yaml")
    overrides = [
        "data.max_prompt_length=4096",
        f"actor_rollout_ref.model.path={FOLDER}/model",
        f"actor_rollout_ref.rollout.agent.agent_loop_config_path={FOLDER}/gui.yaml",
        "actor_rollout_ref.rollout.name=vllm",
        "actor_rollout_ref.rollout.n=2",
        "transfer_queue.backend.SimpleStorage.num_data_storage_units=1",
    ]
    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        return hydra.compose("ppo_trainer", overrides)


async def play(config):
    # In this process, which spares the test a second import of verl.
    worker = AgentLoopWorkerTQ.__ray_actor_class__(config, ModelServer())
    problem = {"task": "miniwob.click-test", "seed": 0}
    row = {"uid": "a", "index": 0, "agent_name": "gui", "extra_info": problem, "global_steps": 1}
    await worker.generate_sequences(get_tensordict({key: [row[key]] for key in row}))
    await asyncio.gather(*worker.background_tasks)


def advantages(keys, rows):
    padded = {
        name: torch.nn.utils.rnn.pad_sequence(list(rows[field].unbind()), batch_first=True)
        for name, field in (("response_mask",) * 2, ("token_level_rewards", "rm_scores"))
    }
    data = DataProto.from_dict(padded, {"uid": np.array(["a"] * len(keys), dtype=object)})
    return compute_advantage_for_multi_trajectories(data, keys, "grpo").batch["advantages"][:, 0]


def main():
    config = verls_config()
    ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=10**8)
    tq.init(config.transfer_queue)
    asyncio.run(play(config))
    tags = tq.kv_list("train")["train"]
    keys = sorted(tags.keys() - {"a"})
    rows = tq.kv_batch_get(keys, "train")
    steps = []
    for index, advantage in enumerate(advantages(keys, rows)):
        pictures = rows["multi_modal_inputs"][index]
        # The model raises unless the pictures fit their placeholders.
        MODEL(
            input_ids=rows["input_ids"][index][None],
            position_ids=rows["position_ids"][index][:, None],
            **{key: pictures[key] for key in ("pixel_values", "image_grid_thw")},
        )
        reply = PROCESSOR.decode(rows["responses"][index], skip_special_tokens=True)
        steps.append([reply, len(pictures["image_grid_thw"]), round(advantage.item(), 2)])
    ray.shutdown()
    print(json.dumps({"status": tags["a"]["status"], "steps": sorted(steps)}))


main()
