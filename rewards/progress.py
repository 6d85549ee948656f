"""A shaped reward that reads application state: how near the cart is to the shopping list."""

from typing import Any

from rollout import AbstractReward, AgentHistoryItem


class CartProgress(AbstractReward, discriminator="cart-progress"):
    """Pays the change in the cart's score, so that taking an item out and back in earns nothing."""

    class ConfigSchema(AbstractReward.ConfigSchema):
        type: str = "cart-progress"
        wrong_item_cost: float = 1.0

    config: ConfigSchema
    score: float = 0.0

    def calculate(self, state: dict[str, Any], last_action_response: AgentHistoryItem) -> float:
        cart, wanted = set(state["info"]["cart"]), set(state["info"]["wanted"])
        points = len(cart & wanted) - self.config.wrong_item_cost * len(cart - wanted)
        before, self.score = self.score, points / len(wanted)
        return self.score - before
