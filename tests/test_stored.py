"""Files that earlier releases wrote must go on opening. Add a folder for each format version, and change none."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from gaex.agents import dqn_gaex, dqn_gaex_chain

from gaex.bonuses.registry import BONUSES
from gaex.cli import main
from gaex.experiments.evaluate import evaluate
from gaex.runs.checkpoints import load_checkpoint
from test_training import train

STORED = Path(__file__).with_name("stored")
every_version = pytest.mark.parametrize("version", sorted(STORED.iterdir()), ids=lambda path: path.name)


@every_version
def test_saved_bonuses_pay_what_they_did(version):
    for name, scores in json.loads((version / "scores.json").read_text()).items():
        core = BONUSES[name].build(3, seed=9)
        core.load(version / f"{name}.gaex")
        assert core.score([[0, 1, 2], [4, 4, 4]]).tolist() == pytest.approx(scores, abs=1e-5)


@every_version
def test_a_run_is_evaluated_resumed_and_reported(version, tmp_path, capsys):
    run = shutil.copytree(version / "run", tmp_path / "run")
    assert evaluate(run, 1).tolist() == [10]
    rows = train(dqn_gaex_chain, run, "--resume --total-timesteps 3120")
    assert [int(row["step"]) for row in rows] == list(range(12, 3121, 12))
    main(["report", str(run)])
    assert "3,120" in capsys.readouterr().out


def test_an_atari_run_from_before_the_lean_preset_keeps_its_own_settings(tmp_path):
    """Its large weight arrays were overwritten with a short pattern, so that 53 MB compress to fit here."""
    run = shutil.copytree(STORED / "1/atari-run", tmp_path / "run")
    typed = "--preset fast --env-id Breakout --bonus simhash --num-envs 2 --buffer-size 200 --learning-starts 40 "
    fast = dqn_gaex.Args.parse(f"{typed} --batch-size 8 --train-every 16 --total-timesteps 100".split())
    resumed = dqn_gaex.Args.parse(["--resume", "--run-dir", str(run)])
    assert dataclasses.replace(resumed, resume=False, run_dir=None) == fast
    assert (fast.network, fast.double_q, fast.episodic_life, fast.reward_share) == ("nature", True, True, 0)

    assert len(evaluate(run, 1, epsilon=0.9)) == 1
    train(dqn_gaex, run, "--resume --total-timesteps 140")
    after = load_checkpoint(run)
    assert after["step"] == 140 and after["parts"]["optimizer"]["state"][0]["step"] == after["updates"] == 6
