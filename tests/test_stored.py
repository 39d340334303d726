"""Files that earlier releases wrote must go on opening. Add a folder for each format version, and change none."""

import json
import shutil
from pathlib import Path

import pytest
from gaex.agents import dqn_gaex_chain

from gaex.bonuses.registry import BONUSES
from gaex.cli import main
from gaex.runs.evaluate import evaluate
from test_training import train

pytestmark = pytest.mark.parametrize(
    "version", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name
)


def test_saved_bonuses_pay_what_they_did(version):
    for name, scores in json.loads((version / "scores.json").read_text()).items():
        core = BONUSES[name].build(3, seed=9)
        core.load(version / f"{name}.gaex")
        assert core.score([[0, 1, 2], [4, 4, 4]]).tolist() == pytest.approx(scores, abs=1e-5)


def test_a_run_is_evaluated_resumed_and_reported(version, tmp_path, capsys):
    run = shutil.copytree(version / "run", tmp_path / "run")
    assert evaluate(run, 1).tolist() == [10]
    rows = train(dqn_gaex_chain, run, "--resume --total-timesteps 3120")
    assert [int(row["step"]) for row in rows] == list(range(12, 3121, 12))
    main(["report", str(run)])
    assert "3,120" in capsys.readouterr().out
