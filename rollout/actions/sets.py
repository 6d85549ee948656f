"""Action sets: typed methods that parsed calls are checked against and dispatched to."""

import inspect
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from rollout.actions.parser import ActionCall, parse_calls
from rollout.core.errors import ActionError, ConfigError, suggest
from rollout.core.types import ChatMessages

Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e7, le=1e7)]
Milliseconds = Annotated[float, Field(allow_inf_nan=False, ge=0)]
_Method = TypeVar("_Method", bound=Callable[..., None])


def action(subsets: str, example: str, listed: bool = True) -> Callable[[_Method], _Method]:
    """Offer a method to agents. Its docstring and `example` go into prompts.

    `subsets` names, with spaces between them, the `action_subsets` that include it. One that is
    not `listed` can be taken, but is left out of prompts.
    """

    def offer(method: _Method) -> _Method:
        method.action = ActionType(method, set(subsets.split()), example, listed)  # type: ignore[attr-defined]
        return method

    return offer


@dataclass
class ActionType:
    method: Callable[..., None]
    subsets: set[str]
    example: str
    listed: bool

    @cached_property
    def signature(self) -> inspect.Signature:
        parameters = list(inspect.signature(self.method).parameters.values())[1:]
        return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])

    @cached_property
    def _checkers(self) -> dict[str, TypeAdapter[Any]]:
        hints = get_type_hints(self.method, include_extras=True)
        return {name: TypeAdapter(hints[name]) for name in self.signature.parameters}

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments."""
        parameters = self.signature.parameters
        return {
            "type": "object",
            "properties": {name: each.json_schema() for name, each in self._checkers.items()},
            "required": [name for name, each in parameters.items() if each.default is each.empty],
        }

    def bind(self, call: ActionCall) -> dict[str, Any]:
        usage = f"Usage: {call.name}{self.signature}, as in {self.example}."
        try:
            arguments = self.signature.bind(*call.args, **call.kwargs).arguments
        except TypeError as error:
            raise ActionError(f"{call.name}: {error}. {usage}") from None
        for name, value in arguments.items():
            try:
                plain = list(value) if isinstance(value, tuple) else value
                arguments[name] = self._checkers[name].validate_python(plain, strict=True)
            except ValidationError as error:
                cause = error.errors()[0]["msg"]
                raise ActionError(f"{call.name}: bad {name}. {cause}. {usage}") from None
        return arguments


@dataclass
class Chat:
    messages: ChatMessages = field(default_factory=list)

    def add_message(self, role: str, msg: str) -> None:
        self.messages.append({"role": role, "timestamp": time.time(), "message": msg})


class Actions:
    """The actions that every back end has; each adds its own in a subclass."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        #: All that the step has acted on so far, and the number of its call that is under way.
        self.targets: list[dict[str, Any]] = []
        self.call = 0
        self.deadline = 0.0
        #: The status with which the agent has ended its episode.
        self.ending: str | None = None

    @property
    def target_box(self) -> list[float] | None:
        """x, y, width and height, in screenshot pixels, of what was last acted on."""
        return self.targets[-1]["box"] if self.targets else None

    @target_box.setter
    def target_box(self, box: list[float] | None) -> None:
        if box:
            self.targets.append({"call": self.call, "box": box, "scrolled": False})

    def wait(self, seconds: float) -> None:
        """Sleeps for `seconds`, if the step has that long."""
        self.check_time_left(seconds)
        time.sleep(seconds)

    def break_off(self) -> None:
        """A call of this step has failed, so those after it will not run."""

    def check_time_left(self, seconds: float) -> None:
        """Raises ActionError unless the step has `seconds` left."""
        # Running into the step's deadline would fail the episode, and so dodge its reward.
        if seconds > self.deadline - time.monotonic():
            raise ActionError("This would take longer than one step may. Spread it over several.")

    @action("always", "noop(500)")
    def noop(self, wait_ms: Milliseconds = 1000) -> None:
        """Do nothing for a number of milliseconds."""
        self.wait(wait_ms / 1000)

    @action("chat", "send_msg_to_user('It opens at nine.')")
    def send_msg_to_user(self, text: str) -> None:
        """Tell the user something, such as the answer to their question."""
        self.chat.add_message("assistant", text)

    @action("infeas", "report_infeasible('The form has no such field.')")
    def report_infeasible(self, reason: str) -> None:
        """Give up, and say why the goal cannot be reached."""
        self.chat.add_message("infeasible", reason)

    @action("always", "end_episode('success', 'It opens at nine.')", listed=False)
    def end_episode(
        self, status: Literal["success", "failure", "context_full"], answer: str = ""
    ) -> None:
        """Stop, with a final answer. The task still decides the score."""
        self.ending = status
        if status == "failure":
            self.report_infeasible(answer)
        elif answer:
            self.send_msg_to_user(answer)

    @action("always", "invalid_reply('It has no action.')", listed=False)
    def invalid_reply(self, reason: str) -> None:
        """Stands for a reply that could not be read. Its reason becomes the action error."""
        raise ActionError(reason or "The reply could not be read.")


def _action_types(actions: type[Actions]) -> dict[str, ActionType]:
    members = (item for owner in reversed(actions.__mro__) for item in vars(owner).items())
    return {name: member.action for name, member in members if hasattr(member, "action")}


class ActionSet:
    """The actions of one back end that an agent is offered."""

    def __init__(
        self,
        actions: type[Actions],
        subsets: Collection[str] | None = None,
        switched: Mapping[str, bool] | None = None,
    ) -> None:
        """`switched` says of some subsets whether they are offered, whatever `subsets` has."""
        types = _action_types(actions)
        known = {subset for each in types.values() for subset in each.subsets} - {"always"}
        for subset in sorted(set(subsets or ()) - known):
            raise ConfigError(f"unknown action subset '{subset}'. {suggest(subset, known)}")
        self.subsets = known if subsets is None else set(subsets)
        for subset, is_offered in (switched or {}).items():
            self.subsets = self.subsets | {subset} if is_offered else self.subsets - {subset}
        offered = {"always", *self.subsets}
        self.types = {name: each for name, each in types.items() if each.subsets & offered}

    def parse(self, text: object) -> list[tuple[str, dict[str, Any]]]:
        """Names and checked arguments. One bad call refuses all, before any has run."""
        if not isinstance(text, str):
            raise ActionError(f"An action is text, such as \"click('12')\", not {text!r:.80}.")
        calls = parse_calls(text, self.types)
        return [(call.name, self.types[call.name].bind(call)) for call in calls]

    def describe(self) -> str:
        return "\n".join(
            f"{name}{each.signature}: {inspect.getdoc(each.method)} Example: {each.example}"
            for name, each in self.types.items()
            if each.listed
        )


class Cheat(str):
    """Asks for the task's `cheat`. It is a type, so that no text from a policy can be one."""


CHEAT = Cheat("cheat()")
