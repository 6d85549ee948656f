"""The text of prompts: the built-in templates, and the checks on a user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from rollout.config.textfile import read_text
from rollout.core.errors import ConfigError, suggest

_VARIABLES = """actions axtree backend chat first goal height history last_action_error marks
    notes platform tabs url width""".split()
BRIEF = 300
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
        self.action = " ".join(self.action[:BRIEF].splitlines())


@dataclass(frozen=True)
class Template:
    """A user's template, or none. It has the blocks `system` and `user`, or is the user message."""

    source: str = ""

    @classmethod
    def read(cls, path: str | None) -> "Template":
        source = read_text(Path(path).expanduser()) if path else ""
        try:
            parsed = _JINJA.parse(source)
            _check_structure(parsed, path)
            used = meta.find_undeclared_variables(parsed)
            for name in sorted(used - {*_VARIABLES, *_JINJA.globals}):
                hint = suggest(name, _VARIABLES)
                raise ConfigError(f"{path}: there is no variable '{name}'. {hint}")
            for name in _compiled(source).blocks.keys() - {"system", "user"}:
                raise ConfigError(f"{path}: name the block '{name}' system or user.")
        except jinja2.TemplateSyntaxError as error:
            raise ConfigError(f"{path}:{error.lineno}: {error.message}") from None
        return cls(source)

    def has(self, block: str) -> bool:
        return block in _compiled(self.source).blocks

    def render(self, block: str, variables: Mapping[str, Any], default: str) -> str:
        """`default` names the block of prompt.jinja that stands in for a missing one."""
        own = _compiled(self.source)
        try:
            if block == "user" and self.source and not own.blocks:
                return own.render(variables).strip()
            template, name = (own, block) if self.has(block) else (_built_in(), default)
            return "".join(template.blocks[name](template.new_context(dict(variables)))).strip()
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


@cache
def _compiled(source: str) -> jinja2.Template:
    return _JINJA.from_string(source)


@cache
def _built_in() -> jinja2.Template:
    return _compiled((resources.files("rollout.models") / "prompt.jinja").read_text("utf-8"))
