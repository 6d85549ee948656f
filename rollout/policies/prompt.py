"""Turns an observation and the steps before it into chat messages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from rollout.backends.registry import BackendType
from rollout.config.schema import PolicyConfig
from rollout.config.textfile import read_text
from rollout.errors import ConfigError, suggest
from rollout.models.client import Messages, image_part

#: Stands for the step's own screenshot in stored messages.
SCREENSHOT = {"type": "image_url", "image_url": {"url": "step:screenshot"}}
_VARIABLES = "actions axtree backend chat goal history last_action_error tabs url".split()
_SHOWN_OF_AN_ACTION = 300
_SHORTEST_TREE = 200
_SHORTEST_CHAT = 4
_JINJA = SandboxedEnvironment(
    undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


@dataclass
class PastStep:
    number: int
    action: str
    error: str
    reply: str

    def __post_init__(self) -> None:
        self.action = " ".join(self.action[:_SHOWN_OF_AN_ACTION].splitlines())


@dataclass(frozen=True)
class Prompter:
    template: str
    inputs: Sequence[str]
    history: int

    @classmethod
    def of(cls, config: PolicyConfig) -> "Prompter":
        """Reads and checks the template, on the driver."""
        source = read_text(Path(config.template).expanduser()) if config.template else ""
        try:
            parsed = _JINJA.parse(source)
            _check_structure(parsed, config.template)
            used = meta.find_undeclared_variables(parsed)
            for name in sorted(used - {*_VARIABLES, *_JINJA.globals}):
                hint = suggest(name, _VARIABLES)
                raise ConfigError(f"{config.template}: there is no variable '{name}'. {hint}")
            for name in _compiled(source).blocks.keys() - {"system", "user"}:
                raise ConfigError(f"{config.template}: name the block '{name}' system or user.")
        except jinja2.TemplateSyntaxError as error:
            raise ConfigError(f"{config.template}:{error.lineno}: {error.message}") from None
        return cls(source, config.inputs, config.history)

    def prompts(
        self, seen: Mapping[str, Any], past: Sequence[PastStep], backend: BackendType, actions: str
    ) -> Iterator[tuple[Messages, str | None]]:
        """The whole prompt, and then ever shorter ones, each with what was left out."""
        tree = whole = seen["axtree_txt"] if "axtree" in self.inputs else None
        goal_parts = seen.get("goal_object", ())
        images = [_goal_image(part) for part in goal_parts if part["type"] == "image_url"]
        images += [SCREENSHOT] * ("screenshot" in self.inputs)
        variables = {
            "actions": actions,
            "backend": backend.name,
            "platform": backend.description,
            "goal": seen["goal"],
            # The chat opens with a greeting and the goal.
            "chat": tuple(seen.get("chat_messages", ())[1 + len(goal_parts) :]),
            "history": past[max(0, len(past) - self.history) :],
            "last_action_error": seen["last_action_error"],
            "tabs": tuple(seen.get("open_pages_urls", ())),
            "url": seen["url"],
            "axtree": tree,
        }
        yield self._messages(variables, images), None
        cuts = []
        if variables["history"]:
            variables["history"], cuts = [], ["history dropped"]
            yield self._messages(variables, images), cuts[0]
        brief = {
            "chat": tuple(
                {**x, "message": _brief(x["message"])} for x in variables["chat"][-_SHORTEST_CHAT:]
            ),
            "tabs": tuple(map(_brief, variables["tabs"])),
            **{key: _brief(variables[key]) for key in ("url", "last_action_error")},
        }
        if any(variables[key] != value for key, value in brief.items()):
            variables |= brief
            cuts.append("chat, addresses and error cut")
            yield self._messages(variables, images), "; ".join(cuts)
        while tree and len(tree) > _SHORTEST_TREE:
            half = tree[: len(tree) // 2]
            tree = half.rpartition("\n")[0] or half
            variables["axtree"] = f"{tree}\n(the rest of the screen is left out)"
            cut = f"tree cut to {len(tree)} of {len(whole or '')} characters"
            yield self._messages(variables, images), "; ".join([*cuts, cut])

    def _messages(self, variables: dict[str, Any], images: list[dict[str, Any]]) -> Messages:
        system, user = (self._render(name, variables) for name in ("system", "user"))
        # Plain text where it can be, since servers of text models may take nothing else.
        content = [{"type": "text", "text": user}, *images] if images else user
        opening = [{"role": "system", "content": system}] if system else []
        return [*opening, {"role": "user", "content": content}]

    def _render(self, block: str, variables: dict[str, Any]) -> str:
        own = _compiled(self.template)
        try:
            if block == "user" and self.template and not own.blocks:
                return own.render(variables).strip()
            template = own if block in own.blocks else _default_template()
            return "".join(template.blocks[block](template.new_context(variables))).strip()
        except jinja2.TemplateError as error:
            raise ConfigError(f"policy.template: {error}") from None


def _check_structure(parsed: nodes.Template, path: str | None) -> None:
    outside = (
        each for part in parsed.body if isinstance(part, nodes.Output) for each in part.nodes
    )
    for each in outside if parsed.find(nodes.Block) else ():
        if not isinstance(each, nodes.TemplateData) or each.data.strip():
            raise ConfigError(
                f"{path}:{each.lineno}: this would not be sent. Move it into a block."
            )
    known = [each.name for each in fields(PastStep)]
    for loop in parsed.find_all(nodes.For):
        if loop.iter == nodes.Name("history", "load") and isinstance(loop.target, nodes.Name):
            for use in loop.find_all(nodes.Getattr):
                if use.node == nodes.Name(loop.target.name, "load") and use.attr not in known:
                    hint = suggest(use.attr, known)
                    raise ConfigError(f"{path}:{use.lineno}: a step has no '{use.attr}'. {hint}")


def with_screenshot(messages: Messages, png: bytes | None) -> Messages:
    """The messages as they are sent: with the picture in place of the reference to it."""
    return [
        {**each, "content": [image_part(png) if x == SCREENSHOT else x for x in each["content"]]}
        if png and isinstance(each["content"], list)
        else each
        for each in messages
    ]


def _brief(text: str) -> str:
    """The agent decides how long these get, and must not be able to fail its episode by that."""
    return text[:_SHOWN_OF_AN_ACTION]


def _goal_image(part: Mapping[str, Any]) -> dict[str, Any]:
    image = part["image_url"]
    return {"type": "image_url", "image_url": {"url": image} if isinstance(image, str) else image}


@cache
def _compiled(source: str) -> jinja2.Template:
    return _JINJA.from_string(source)


@cache
def _default_template() -> jinja2.Template:
    return _compiled((resources.files("rollout.policies") / "prompt.jinja").read_text("utf-8"))
