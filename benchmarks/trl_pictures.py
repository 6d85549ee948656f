"""Two real steps of TRL's GRPO with SmolVLM-256M-Instruct, on screenshots of MiniWoB++.

It needs the model's weights: hf download HuggingFaceTB/SmolVLM-256M-Instruct
"""

import tempfile
import time

import pandas as pd

import rollout
from rollout.integrations.trl import environment_factory, rows
from tests.support.trl_models import VISION_MODEL, tool_calling_processor, train


def main():
    config = {"tasks": "miniwob.click-test", "browser": {"actors": 2}}
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with rollout.Pool(config, f"output={folder}/run") as pool:
            factory = environment_factory(pool, "qwen3-vl")
            data = rows(pool.tasks, range(2), conversational=True)
            trainer = train(
                VISION_MODEL,
                tool_calling_processor(),
                data,
                folder,
                size=2,
                environment_factory=factory,
            )
        stored = pd.read_parquet(f"{folder}/run/episodes")
    print(f"{trainer.state.global_step} steps in {time.monotonic() - started:.0f} s")
    print(f"{len(stored)} episodes, with the rewards {stored.total_reward.tolist()}")


if __name__ == "__main__":
    main()
