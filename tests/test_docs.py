"""The manual's examples run."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gaex.experiments.plan import read_plan
from gaex.experiments.scripts import find_script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [code for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("code", blocks("python"), ids=range(len(blocks("python"))))
def test_python_examples(code, tmp_path, monkeypatch):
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


def test_a_users_bonus_works_in_a_script(tmp_path):
    (code,) = (code for code in blocks("python") if "class Distance" in code)
    (tmp_path / "distance.py").write_text(code)
    for flags in ("--bonus distance:Distance --total-timesteps 800", "--resume --total-timesteps 900"):
        command = [sys.executable, ROOT / "agents/dqn_gaex_chain.py", *flags.split(), "--run-dir", tmp_path / "run"]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert float((tmp_path / "run/episodes.csv").read_text().splitlines()[-1].split(",")[7]) > 0


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
