"""The manual's examples, its links, and the files in conf/."""

import ast
import html
import inspect
import random
import re
import shlex
import subprocess
import sys
import textwrap
import types
from functools import partial

import pytest
import typer
import yaml

import rollout
from rollout.cli.main import app
from rollout.config.load import merge
from rollout.config.schema import RunConfig
from rollout.planning.plan import load_plan
from rollout.planning.sweep import load_sweep
from tests.support import ROOT
from tests.support.surface import config_keys
from tests.support.tutorials import example_in

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TRAINERS = ROOT / "docs/trainers.md"


def blocks(language, pages=PAGES):
    return [
        pytest.param(text, id=f"{page.stem}-{index}")
        for page in pages
        for index, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("android_sdk", "ray_cluster")
@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    exec(code, vars(script))


def test_the_trainers_examples_run_up_to_the_training(tmp_path, monkeypatch, cluster):
    """The `py` blocks need a server and a large model, so a pool and a spy stand in for those."""
    import pandas as pd
    import trl

    trained = []
    signature = inspect.signature(trl.GRPOTrainer)

    def trainer(*arguments, **named):
        given = signature.bind(*arguments, **named).arguments
        return types.SimpleNamespace(train=lambda: trained.append(len(given["train_dataset"])))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trl.GRPOTrainer", trainer)
    monkeypatch.setattr("trl.GRPOConfig", partial(trl.GRPOConfig, use_cpu=True))
    with rollout.Pool(
        "tasks=miniwob.click-button", "observation=screenshot", "output=null"
    ) as pool:
        monkeypatch.setitem(vars(rollout), "RemotePool", lambda url: pool)
        exec("\n".join(block.values[0] for block in blocks("py", [TRAINERS])), {})
    assert trained == [100, 100]
    assert len(pd.read_parquet("gui.parquet")) == 1000


def test_the_example_of_an_app_defines_a_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example_in("apps", "rollout.App"), names := {"rollout": rollout})
    assert isinstance(names["Checkout"].shop, rollout.App)


def test_the_curriculum_draws_the_task_that_teaches_most():
    exec(example_in("training", "next_task"), names := {"random": random.Random(0)})
    stats = {"easy": types.SimpleNamespace(success=1), "open": types.SimpleNamespace(success=0.5)}
    pool = types.SimpleNamespace(tasks=list(stats), task_stats=lambda: stats)
    assert 80 < [names["next_task"](pool) for _ in range(100)].count("open") < 100


@pytest.fixture(scope="module")
def api_page(tmp_path_factory):
    """Building it also checks the links into it."""
    site = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", site]
    subprocess.run(command, cwd=ROOT, check=True)
    return " ".join(html.unescape(re.sub("<.*?>", "", (site / "api.html").read_text())).split())


@pytest.mark.parametrize("name", sorted({*rollout.__all__} - {"ChatMessages", "Verdict"}))
def test_the_api_page_describes_a_public_name(name, api_page):
    opening = inspect.getdoc(getattr(rollout, name)).replace("`", "").split()[:6]
    assert " ".join(opening) in api_page


@pytest.mark.parametrize(
    "name",
    """AbstractAndroidTask AbstractBrowserTask AbstractReward App Conversation Decision Ending Pool
    RemotePool ReplyFormat Session Suite register_task run""".split(),
)
def test_a_docstrings_example_is_code_with_real_names(name):
    text = inspect.getdoc(getattr(rollout, name))
    code = textwrap.dedent(re.search(r"\n\n((?:    .*\n+)+)", f"{text}\n")[1])
    owners = {"rollout": rollout, "pool": rollout.Pool, "session": rollout.Session}
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute) and (owner := owners.get(ast.unparse(node.value))):
            assert hasattr(owner, node.attr)


def test_the_api_page_describes_attributes(api_page):
    assert "The only files that the agent may upload." in api_page


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_yaml_example_loads(text):
    assert load_plan([yaml.safe_load(text)]).tasks


@pytest.mark.parametrize("text", blocks("sh"))
def test_the_commands_of_a_shell_example_are_valid(text):
    for program, command, *arguments in (shlex.split(x, comments=True) for x in text.splitlines()):
        if program == "make":
            assert f"\n{command}:" in (ROOT / "Makefile").read_text()
            continue
        assert program == "rollout"
        # Parsing refuses an unknown flag, a bad choice and a missing argument, and runs nothing.
        given = (
            typer.main.get_command(app).commands[command].make_context(command, arguments).params
        )
        if command == "sweep":
            assert len(load_sweep(given["settings"])) > 1
        else:
            words = [x for key in ("settings", "arguments", "names") for x in given.get(key) or ()]
            settings = [x for x in words if "=" in x or x.endswith(".yaml")]
            assert merge(settings).resolve(RunConfig).tasks


def lines_of(blocks, start):
    return [x for each in blocks for x in each.values[0].splitlines() if re.search(start, x)]


@pytest.mark.parametrize("line", lines_of(blocks("text"), r"^(ray job .*-- )?rollout \w"))
def test_a_command_that_cannot_run_here_has_real_flags_and_keys(line):
    name, *words = shlex.split(line.partition("rollout ")[2].partition("   [")[0].replace("'s", ""))
    command = typer.main.get_command(app).commands[name]
    known = {flag for each in command.params for flag in each.opts}
    assert set(re.findall(r"--[a-z-]+", line.partition("rollout ")[2])) <= known
    settings = [x for x in words if re.match(r"[a-z_.]+=", x) and "..." not in x]
    merge(settings).resolve(RunConfig)


@pytest.mark.parametrize("text", blocks("text"))
def test_any_other_block_is_a_config_or_code_with_real_names(text):
    if re.match(r"(tasks|policy):", text):
        RunConfig(**yaml.safe_load(text.replace("{...}", "{}")))
    elif re.match(r"(async )?with |\w+\.\w+\(", text):
        compile(text, "block", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    owners = {"rollout": rollout, "pool": rollout.Pool, "session": rollout.Session}
    for owner, name in re.findall(r"(?<![\w.])(rollout|pool|session)\.(\w+)\(", text):
        assert hasattr(owners[owner], name)
    for path in re.findall(r"\b(?:examples|conf)/[\w/.]+", text):
        assert (ROOT / path).exists()
    for module, name in re.findall(r"_target_: (\S+)\.(\w+)", text):
        assert f"class {name}(" in (ROOT / f"{module.replace('.', '/')}.py").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*.yaml")), ids=lambda path: path.name)
def test_a_config_loads(path):
    is_sweep = "sweep" in yaml.safe_load(path.read_text())
    assert (load_sweep([str(path)])[0].plan if is_sweep else load_plan([path])).tasks


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("docs/tutorials/*"))], ids=lambda x: x.stem
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor and not anchor.startswith("rollout."):  # mkdocs checks those of docstrings
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_every_config_key_is_in_the_manual():
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in PAGES)))
    assert [key for key in config_keys() if key.rpartition(".")[2] not in words] == []
