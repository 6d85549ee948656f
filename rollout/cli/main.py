"""Arguments and exit status: 0 done, 1 some episodes failed, 2 bad input."""

import sys
from typing import Annotated

import typer

from rollout.errors import ConfigError, RunAborted

app = typer.Typer(
    help="Run browser and Android agents' episodes on Ray.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
Settings = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE.yaml ...] [key=value ...]",
        help="Files merge left to right; overrides apply last.",
        show_default=False,
    ),
]


@app.command()
def run(settings: Settings = None) -> None:
    """Play episodes and store them. The same command again resumes."""
    from rollout.cli.run import run_command

    raise typer.Exit(run_command(settings or []))


@app.command()
def tasks(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATTERN | FILE.textproto ...] [imports=MODULE]",
            help="A YAML config lists its own tasks.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """List and validate tasks. Needs no browser or device."""
    from rollout.cli.tasks import tasks_command

    raise typer.Exit(tasks_command(names or []))


@app.command()
def doctor(settings: Settings = None) -> None:
    """Tell what this node can run, and how to mend what it cannot."""
    from rollout.cli.doctor import doctor_command

    raise typer.Exit(doctor_command(settings or []))


def main() -> None:
    try:
        app(prog_name="rollout")
    except ConfigError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except RunAborted as error:
        print(f"stopped: {error}", file=sys.stderr)
        sys.exit(1)
