"""Lays the turns of an episode out as chat messages, and shortens them when they do not fit."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rollout.config.imports import load_target
from rollout.config.schema import PromptConfig
from rollout.core.errors import ConfigError, suggest
from rollout.core.messages import Messages, image_part
from rollout.models.formats import FORMATS
from rollout.models.formats.base import ReplyFormat
from rollout.models.prompt import BRIEF, PastStep, Template

Variables = dict[str, Any]
#: Messages, and what was left out of them.
Prompt = tuple[Messages, str | None]
_SHORTEST_TREE = 200
_SHORTEST_CHAT = _FEWEST_NOTES = 4
_NO_PICTURE = "(An earlier screen.)"


@dataclass
class Turn:
    """One observation as the model is shown it, and then the model's reply."""

    #: The template's. Their `chat` is the whole chat so far.
    variables: Variables
    #: As URLs.
    pictures: list[str]
    goal_parts: list[dict[str, Any]] = field(default_factory=list)
    #: The format's, if the template has none.
    system_prompt: str | None = None
    #: It is sent as a tool's response, unless it opens the prompt.
    is_tool_response: bool = False
    reply: str = ""
    action: str = ""


@dataclass(frozen=True)
class Prompter:
    """The prompt's settings, checked and with their files read. It travels to the actors."""

    config: PromptConfig
    template: Template
    #: None for our own calls.
    format: type[ReplyFormat] | None

    @classmethod
    def of(cls, config: PromptConfig) -> "Prompter":
        if config.format == "calls":
            for key in sorted(x for x in ("min_pixels", "max_pixels") if getattr(config, x)):
                raise ConfigError(f"`{key}` is for a vision model's `format`, such as qwen3-vl.")
        elif not {"screenshot", "set_of_marks"} & {*config.inputs}:
            raise ConfigError("this `format` acts on a picture. Add screenshot to `inputs`.")
        if config.screenshots and config.context == "append":
            raise ConfigError("`screenshots` is for context=window. With append, all are kept.")
        if config.max_pixels and (config.min_pixels or 0) > config.max_pixels:
            raise ConfigError("`min_pixels` is above `max_pixels`.")
        return cls(config, Template.read(config.template), _format_class(config.format))

    @property
    def screenshots(self) -> int:
        return self.config.screenshots or (self.format.screenshots if self.format else 1)

    def prompts(self, turns: Sequence[Turn]) -> Iterator[Prompt]:
        """The prompt for the last of `turns`, and then ever shorter ones."""
        if self.config.context == "append":
            yield self._dialogue(turns, len(turns), len(turns), turns[-1].variables), None
            return
        lay_out = self._dialogue if self.format else self._summary
        pictured = min(self.screenshots, len(turns))
        # In a dialogue the history comes before the turns that have pictures.
        kept = min(self.config.history + (pictured if self.format else 1), len(turns))
        variables = turns[-1].variables
        cuts: dict[str, str] = {}

        def prompt() -> Prompt:
            return lay_out(turns, kept, pictured, variables), "; ".join(cuts.values()) or None

        yield prompt()
        if kept > (fewest := pictured if self.format else 1):
            kept, cuts["history"] = fewest, "history dropped"
            yield prompt()
        while pictured > 1 and turns[-1].pictures:
            pictured //= 2
            kept, cuts["pictures"] = min(kept, pictured), f"screenshots cut to {pictured}"
            yield prompt()
        if (brief := _brief(variables)) != variables:
            variables, cuts["chat"] = brief, "chat, addresses and error cut"
            yield prompt()
        tree = whole = variables["axtree"]
        while tree and len(tree) > _SHORTEST_TREE:
            half = tree[: len(tree) // 2]
            tree = half.rpartition("\n")[0] or half
            variables = {**variables, "axtree": f"{tree}\n(the rest of the screen is left out)"}
            cuts["tree"] = f"tree cut to {len(tree)} of {len(whole)} characters"
            yield prompt()

    def _summary(self, turns: Sequence[Turn], kept: int, pictured: int, now: Variables) -> Messages:
        """One user message, which lists the earlier actions."""
        variables = {**now, "first": True, "history": _past_steps(turns)[len(turns) - kept :]}
        parts = [image_part(url) for turn in turns[-pictured:] for url in turn.pictures]
        user = self._user(variables, [*turns[-1].goal_parts, *parts])
        return [*self._system(turns[-1], variables), user]

    def _dialogue(
        self, turns: Sequence[Turn], kept: int, pictured: int, now: Variables
    ) -> Messages:
        """A user message and a reply for each turn."""
        start, heard = len(turns) - kept, 0
        # An appended prompt must go on starting alike, even if the screen has turned.
        opening = turns[0 if self.config.context == "append" else -1]
        messages = self._system(opening, {**opening.variables, "first": True, "history": []})
        for index, turn in enumerate(turns[start:], start):
            seen = now if turn is turns[-1] else turn.variables
            variables = {
                **seen,
                "first": index == start,
                "history": [],
                "chat": seen["chat"][heard:],
            }
            heard = len(seen["chat"])
            parts = [*turn.goal_parts] if index == start else []
            if index >= len(turns) - pictured:
                parts += map(image_part, turn.pictures)
            else:
                variables["axtree"] = None
            user = self._user(variables, parts)
            messages.append(_wrapped(user) if turn.is_tool_response and index > start else user)
            messages.append({"role": "assistant", "content": turn.reply})
        return messages[:-1]

    def _system(self, turn: Turn, variables: Variables) -> Messages:
        text = turn.system_prompt
        if text is None or self.template.has("system"):
            text = self.template.render("system", variables, "system")
        return [{"role": "system", "content": text}] if text else []

    def _user(self, variables: Variables, parts: list[dict[str, Any]]) -> dict[str, Any]:
        text = self.template.render("user", variables, "vision_user" if self.format else "user")
        if not parts:  # plain text, since servers of text models may take nothing else
            return {"role": "user", "content": text or _NO_PICTURE}
        return {"role": "user", "content": [{"type": "text", "text": text}] * bool(text) + parts}


def _wrapped(user: dict[str, Any]) -> dict[str, Any]:
    opening, content, closing = "<tool_response>\n", user["content"], "\n</tool_response>"
    if isinstance(content, str):
        return user | {"content": opening + content + closing}
    first, last = ({"type": "text", "text": text} for text in (opening, closing))
    return user | {"content": [first, *content, last]}


def _past_steps(turns: Sequence[Turn]) -> list[PastStep]:
    return [
        PastStep(number, turn.action, following.variables["last_action_error"], turn.reply)
        for number, (turn, following) in enumerate(itertools.pairwise(turns), 1)
    ]


def _brief(variables: Variables) -> Variables:
    """The agent decides how long these get, and must not be able to fail its episode by that."""
    chat = variables["chat"][-_SHORTEST_CHAT:]
    return variables | {
        "chat": tuple({**each, "message": each["message"][:BRIEF]} for each in chat),
        "tabs": tuple(url[:BRIEF] for url in variables["tabs"]),
        "notes": tuple(note[:BRIEF] for note in variables["notes"][-_FEWEST_NOTES:]),
        **{key: variables[key][:BRIEF] for key in ("url", "last_action_error")},
    }


def _format_class(given: Any) -> type[ReplyFormat] | None:
    if isinstance(given, str) and ":" not in given:
        if given != "calls" and given not in FORMATS:
            hint = suggest(given, ["calls", *FORMATS])
            raise ConfigError(f"there is no `format` '{given}'. {hint} Your own is module:Class.")
        return FORMATS.get(given)
    found = load_target(given)
    if not (isinstance(found, type) and issubclass(found, ReplyFormat)):
        raise ConfigError(f"the `format` {given} is not a subclass of rollout.ReplyFormat.")
    if missing := sorted(found.__abstractmethods__):
        raise ConfigError(f"the `format` {given} must define {', '.join(missing)}.")
    return found
