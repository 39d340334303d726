"""The manual's examples run."""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from gaex.agents import dqn_gaex_chain

from gaex.cli import main
from gaex.experiments.plan import read_plan
from gaex.experiments.scripts import find_script
from gaex.runs.checkpoints import load_checkpoint
from test_training import train

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [code for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.fixture
def corridor(tmp_path, monkeypatch):
    (code,) = (code for code in blocks("python") if "class Corridor" in code)
    (tmp_path / "corridor.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("corridor", None)
    gym.registry.pop("Corridor-v0", None)


def test_getting_started_ends_in_the_report_that_it_names(tmp_path, monkeypatch, corridor):
    page = (ROOT / "docs/getting-started.md").read_text()
    command = re.search(r"PYTHONPATH=\. gaex (.*)", page)[1].split()
    monkeypatch.chdir(tmp_path)
    main([*command, "--seeds", "1", "--bonuses", "gaex", "--total-timesteps", "2000"])
    assert "where the agent has been" in next(tmp_path.rglob("*-visits.svg")).read_text()
    assert Path(re.search(r"open `(.*?)`", page)[1]).exists()


@pytest.mark.parametrize("code", blocks("python"), ids=range(len(blocks("python"))))
def test_python_examples(code, tmp_path, monkeypatch, corridor):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})


def test_training_commands_parse():
    commands = re.findall(r"(?:python agents/|gaex train )(\w+)(?:\.py)?([^\n#]*)", "".join(blocks("sh")))
    assert len(commands) > 5
    for script, flags in commands:
        assert find_script(script).Args.parse(shlex.split(flags)).total_timesteps > 0


def test_the_sweep_example(tmp_path):
    (text,) = blocks("toml")
    (tmp_path / "grid.toml").write_text(text)
    assert len(read_plan(tmp_path / "grid.toml").jobs) == 24


@pytest.mark.parametrize("name", ["Distance", "FirstVisit", "Surprise"])
def test_the_manuals_bonuses_work_in_a_script(tmp_path, monkeypatch, name):
    (code,) = (code for code in blocks("python") if f"class {name}" in code)
    (tmp_path / f"my_{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    train(dqn_gaex_chain, tmp_path / "run", f"--bonus my_{name}:{name} --total-timesteps 800")
    rows = train(dqn_gaex_chain, tmp_path / "run", "--resume --total-timesteps 900")
    assert float(rows[-1]["bonus_mean"]) > 0 and float(rows[-1]["bonus_std"]) > 0


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    page, script = (ROOT / "docs/tutorial.md").read_text(), (ROOT / "agents/ppo_gaex.py").read_text()
    for change in re.findall(r"```diff\n(.*?)```", page, re.DOTALL):
        old, new = ("".join(line[1:] for line in change.splitlines(True) if line[0] != sign) for sign in "+-")
        assert script.count(old) == 1, old
        script = script.replace(old, new)
    monkeypatch.chdir(tmp_path)
    Path("two_heads.py").write_text(script)
    start, resume, evaluate = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    subprocess.run([sys.executable, *start.split()[1:]], check=True)
    before = load_checkpoint(Path("runs/two-heads"))
    main(["train", *resume.split()[1:]])
    main(evaluate.split()[1:])
    after = load_checkpoint(Path("runs/two-heads"))
    assert after["step"] >= 50_000 and after["config"]["bonus_gamma"] == 0.8
    heads = [state["parts"]["network"]["bonus_critic.4.weight"] for state in (before, after)]
    assert not heads[0].equal(heads[1]) and float(re.search(r"interval: (\S+)", capsys.readouterr().out)[1]) > 100


@pytest.mark.parametrize("script", sorted(ROOT.glob("agents/*.py")), ids=lambda path: path.stem)
def test_scripts_import_only_what_the_manual_documents(script):
    imports = [node for node in ast.walk(ast.parse(script.read_text())) if isinstance(node, ast.ImportFrom)]
    ours = [node for node in imports if node.module.startswith("gaex")]
    documented = set(re.findall(r"`(?:gaex\.)?(\w+)", "".join(page.read_text() for page in PAGES)))
    assert {node.module for node in ours} == {"gaex", "gaex.training"}
    assert {alias.name for node in ours for alias in node.names} <= documented


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
