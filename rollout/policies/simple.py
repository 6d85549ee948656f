"""The `python`, `oracle` and `random` policies."""

import inspect
import random
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from rollout.actions.parser import Call
from rollout.actions.sets import CHEAT
from rollout.backends.screenshot import decoded
from rollout.backends.tree import parse_tree
from rollout.policies.base import Policy, PolicyContext
from rollout.types import Step


class PythonPolicy(Policy):
    def __init__(
        self, target: Callable[..., Any], options: dict[str, Any], context: PolicyContext
    ) -> None:
        options = options | context.spec.policy_options
        if inspect.isclass(target):
            agent = target(**options)
            self._act: Any = getattr(agent, "act", agent)
        else:
            self._act = partial(target, **options)

    def act(self, observation: dict[str, Any], record: Step) -> object:
        return self._act(decoded(observation))


class OraclePolicy(Policy):
    def __init__(self, context: PolicyContext) -> None:
        pass

    def act(self, observation: dict[str, Any], record: Step) -> object:
        return CHEAT


class RandomPolicy(Policy):
    """Picks evenly among the elements on show, and does what each is for."""

    _NOT_CLICKABLE = frozenset(("Iframe", "MenuListPopup", "RootWebArea", "group", "none"))

    def __init__(self, context: PolicyContext) -> None:
        self._random = random.Random(context.spec.episode_id)
        self._offered = context.action_set.types

    def act(self, observation: dict[str, Any], record: Step) -> object:
        words = re.findall(r"\w+", observation["goal"]) or ["text"]
        calls = []
        for element in parse_tree(observation["axtree_txt"]):
            if not element.bid or element.has("disabled") or element.role in self._NOT_CLICKABLE:
                continue
            if element.takes_text:
                numeric = element.role == "spinbutton"
                text = str(self._random.randrange(10)) if numeric else self._random.choice(words)
                calls.append(Call("fill", (element.bid, text)))
            else:
                calls.append(element.activation())
        calls = [call for call in calls if call.name in self._offered]
        return str(self._random.choice(calls)) if calls else "noop(100)"
