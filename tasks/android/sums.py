"""Add two seeded numbers on Google's Calculator: an Android task in Python, and an agent for it."""

import re
from typing import Any

from rollout import AbstractAndroidTask, register_task

PACKAGE = "com.google.android.calculator"


def key_ids(a: int, b: int) -> list[str]:
    return [f"digit_{a}", "op_add", f"digit_{b}", "eq"]


class Sum(AbstractAndroidTask):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.a, self.b = map(int, self.random.randint(1, 10, 2))

    def setup(self, device: Any) -> tuple[str, dict[str, Any]]:
        device.shell(["pm", "clear", PACKAGE])
        device.start_activity(f"{PACKAGE}/com.android.calculator2.Calculator")
        return f"Work out {self.a} + {self.b} on the calculator.", {}

    def validate(
        self, device: Any, chat_messages: list[dict[str, Any]]
    ) -> tuple[float, bool, str, dict[str, Any]]:
        shown = {view.resource_id: view.text for view in device.views()}
        result = shown.get(f"{PACKAGE}:id/result_final")
        return float(result == str(self.a + self.b)), bool(result), "", {"result": result}

    def cheat(self, device: Any, chat_messages: list[dict[str, Any]]) -> None:
        keys = {view.resource_id: view for view in device.views()}
        for key in key_ids(self.a, self.b):
            device.tap(*keys[f"{PACKAGE}:id/{key}"].center)


register_task("calculator.sum", Sum, nondeterministic=False)


def act(obs: dict[str, Any]) -> str:
    """Presses the keys of the sum in the goal, by their bids."""
    bids = {key: bid for bid, key in re.findall(r"\[(\d+)\].* id='(\w+)'", obs["axtree_txt"])}
    a, b = map(int, re.findall(r"\d", obs["goal"]))
    return "\n".join(f"click('{bids[key]}')" for key in key_ids(a, b))
