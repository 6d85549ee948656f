"""Arguments and exit status: 0 done, 1 some episodes failed, 2 bad input."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from rollout.cluster.on_ray.signals import raising
from rollout.core.errors import ConfigError, RunAborted

app = typer.Typer(
    help="Run browser and Android agents' episodes on Ray.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="On loopback. 0 takes a free one.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Only episodes with this tag. May be repeated."),
]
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
def sweep(settings: Settings = None) -> None:
    """Run or train a grid of configs, such as max_steps=5,10, and compare them."""
    from rollout.cli.sweep import sweep_command

    raise typer.Exit(sweep_command(settings or []))


@app.command()
def train(settings: Settings = None) -> None:
    """Train with RLlib. The same command again resumes."""
    from rollout.cli.train import train_command

    raise typer.Exit(train_command(settings or []))


@app.command()
def serve(settings: Settings = None) -> None:
    """Serve sessions and groups to trainers in other processes or on other machines."""
    from rollout.cli.serve import serve_command

    raise typer.Exit(serve_command(settings or []))


@app.command()
def export(
    run: RunFolder,
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[numeric.key=value ...]", show_default=False)
    ] = None,
    format: Annotated[
        Literal["rllib", "chat", "tokens", "trajectories"],
        typer.Option(help="For RLlib, fine-tuning or GRPO."),
    ] = "rllib",
    to: Annotated[
        Path | None, typer.Option(help="A new folder. By default RUN/export/FORMAT.")
    ] = None,
    successes_only: Annotated[
        bool, typer.Option("--successes-only", help="Leave the rest out.")
    ] = False,
    where: Where = None,
    evaluations: Annotated[
        bool, typer.Option("--evaluations", help="Include the episodes of pool.evaluate.")
    ] = False,
    by: Annotated[
        Literal["sequence", "step"], typer.Option(help="What a line of trajectories holds.")
    ] = "sequence",
) -> None:
    """Write a run's episodes as training data."""
    from rollout.cli.stored.export import export_command

    chosen = where or [], evaluations, by
    raise typer.Exit(export_command(run, format, to, successes_only, settings or [], *chosen))


@app.command()
def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders or URIs.")],
    k: Annotated[str, typer.Option(help="The counts of tries for pass@k, such as 1,4.")] = "1",
    by: Annotated[str | None, typer.Option(metavar="TAG", help="Also for each value.")] = None,
    where: Where = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, and no table.")] = False,
) -> None:
    """Give runs' success, pass@k, steps and tokens, and the last one's gain over the first."""
    from rollout.cli.stored.compare import compare_command

    compare_command(runs, k, by, where or [], json)


@app.command()
def report(
    run: RunFolder,
    episodes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EPISODE_ID ...]", help="To be put in the report for sure."),
    ] = None,
) -> None:
    """Write a run's report.html."""
    from rollout.report import write_report
    from rollout.store.damage import check_whole
    from rollout.store.files.location import Location
    from rollout.store.reader import RunReader

    check_whole(reader := RunReader(Location(run)))
    print(write_report(reader, episodes or []))


@app.command()
def profile(run: RunFolder) -> None:
    """Tell where a run's time went, what its steps waited for, and which setting would help."""
    from rollout.cli.stored.profile import profile_command

    profile_command(run)


@app.command()
def view(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders or URIs.")],
    port: Port = 8810,
) -> None:
    """Show runs in your browser, while they are still going, and compare them."""
    from rollout.cli.view import view_command

    raise typer.Exit(view_command(runs, port))


@app.command()
def play(
    task: Annotated[str, typer.Argument(help="An id, a pattern, a task file, a config or a URL.")],
    settings: Settings = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the first episode.")] = 0,
    port: Port = 8811,
) -> None:
    """Play a task by hand in your browser. With output=FOLDER, its episodes are stored."""
    from rollout.cli.view import play_command

    raise typer.Exit(play_command(task, settings or [], seed, port))


@app.command()
def prepare(
    suite: Annotated[Literal["mobilegym", "android-world"], typer.Argument(metavar="SUITE")],
    checkout: Annotated[Path, typer.Argument(help="The folder that you have cloned.")],
    settings: Settings = None,
) -> None:
    """Build MobileGym's phone, or set up an AVD with AndroidWorld's apps."""
    from rollout.cli.prepare import prepare_command

    prepare_command(suite, checkout, settings or [])


@app.command()
def score(run: RunFolder, settings: Settings = None) -> None:
    """Score a run's episodes with another reward_function, into `output`. It needs no browser."""
    from rollout.cli.stored.score import score_command

    raise typer.Exit(score_command(run, settings or []))


@app.command()
def replay(
    run: RunFolder,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[EPISODE_ID ...] [FILE.yaml ...] [key=value ...]",
            help="With a reward_function, the episodes are scored anew into `output`.",
            show_default=False,
        ),
    ] = None,
    video: Annotated[Path | None, typer.Option(help="A folder for a GIF of each episode.")] = None,
    trace: Annotated[Path | None, typer.Option(help="A folder for Playwright traces.")] = None,
    pause: Annotated[
        float, typer.Option(min=0, max=3600, help="Wait up to this many seconds before each step.")
    ] = 0.0,
) -> None:
    """Take a run's actions again. Exits with 1 if an observation or a reward differs."""
    from rollout.cli.stored.replay import replay_command

    raise typer.Exit(replay_command(run, arguments or [], video, trace, pause))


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
    check: Annotated[
        bool, typer.Option("--check", help="Play them, to find those that cannot be trusted.")
    ] = False,
    probe: Annotated[
        list[str] | None,
        typer.Option(help="Check only with idle, random, claim or oracle. May be repeated."),
    ] = None,
) -> None:
    """List and validate tasks. Only --check needs a browser or a device."""
    from rollout.cli.tasks import check_command, tasks_command

    if check or probe:
        raise typer.Exit(check_command(names or [], probe or []))
    raise typer.Exit(tasks_command(names or []))


@app.command()
def doctor(settings: Settings = None) -> None:
    """Tell what this node can run, and how to mend what it cannot."""
    from rollout.cli.doctor import doctor_command

    raise typer.Exit(doctor_command(settings or []))


@app.command()
def resources(settings: Settings = None) -> None:
    """Print this node's flags for `ray start`, from usable KVM, cores and memory."""
    from rollout.cluster.on_ray.connection import own_resources
    from rollout.config.load import merge
    from rollout.config.schema import RunConfig

    has = own_resources(merge(settings or []).resolve(RunConfig).android)
    # No spaces or quotes, so that `ray start $(rollout resources)` works.
    slots = f' --resources={{"kvm":{has["kvm"]:.0f}}}' if has["kvm"] else ""
    print(f"--num-cpus={has['CPU']:.0f}{slots}")


def main() -> None:
    signal.signal(signal.SIGTERM, raising(KeyboardInterrupt))
    try:
        app(prog_name="rollout")
    except ConfigError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except RunAborted as error:
        print(f"stopped: {error}", file=sys.stderr)
        sys.exit(1)
