"""One of two TRL processes, whose sampling is collective, as with sharded weights or one vLLM."""

import json
import sys

import torch
from transformers import AutoTokenizer

import rollout
from rollout.integrations.trl import RolloutFunc, rows
from tests.support.trl_models import TEXT_MODEL, GRPOTrainer, small_text_model, train

URL, FOLDER = sys.argv[1:]


class Collective(GRPOTrainer):
    """Process 0 ends its episodes at once, and process 1 plays them out."""

    turns = 0

    def _generate_single_turn(self, prompt_ids, *others):
        torch.distributed.all_reduce(processes := torch.ones(1))
        assert processes.item() == 2
        self.turns += 1
        reply = ["report_infeasible('no')", "click('1')"][self.accelerator.process_index]
        return [self.processing_class.encode(f"{reply}<|im_end|>") for _ in prompt_ids], None, None


with rollout.RemotePool(URL) as pool:
    rollouts = RolloutFunc(pool)
    trainer = train(
        small_text_model(),
        AutoTokenizer.from_pretrained(TEXT_MODEL),
        rows(pool.tasks, range(4)),
        FOLDER,
        Collective,
        size=2,
        reward_funcs=rollouts.reward,
        rollout_func=rollouts,
    )
print(json.dumps({"steps": trainer.state.global_step, "turns": trainer.turns}))
