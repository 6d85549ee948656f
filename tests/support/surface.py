"""Everything that is public. `python -m tests.support.surface` prints it."""

import inspect
import json

import typer
from pydantic import BaseModel

import rollout
from rollout.cli.main import app
from rollout.config.schema import RunConfig
from rollout.store.schema import EPISODES, STEPS


def config_keys(model=RunConfig):
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{key}" for key in config_keys(field.annotation))
        else:
            yield name


def surface():
    def members(name):
        thing = getattr(rollout, name)
        ours = [x for x in getattr(thing, "__mro__", ()) if x.__module__.startswith("rollout")]
        own = [item for each in ours[::-1] for item in vars(each).items()]
        public = {x: y for x, y in own if not x.startswith(("_", "model_"))}
        yield from (f"{name}.{x}" for x in {*public, *getattr(thing, "__dataclass_fields__", ())})
        for label, each in {"": thing, **public}.items():
            if inspect.isfunction(each) or each in (
                rollout.Pool,
                rollout.RemotePool,
                rollout.Conversation,
            ):
                arguments = set(inspect.signature(each).parameters) - {"self"}
                yield from (f"{name}.{label}({x})".replace(".(", "(") for x in arguments)

    commands = typer.main.get_command(app).commands
    return {
        "python": sorted(
            [*rollout.__all__, *(x for name in rollout.__all__ for x in members(name))]
        ),
        "backends": sorted(rollout.backends.__all__),
        "commands": sorted(
            f"{name} {flag}"
            for name, x in commands.items()
            for each in x.params
            for flag in each.opts
        ),
        "keys": sorted(config_keys()),
        "columns": [
            *(f"episodes.{x}" for x in EPISODES.names),
            *(f"steps.{x}" for x in STEPS.names),
        ],
    }


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0))
