"""`gaex compare` and `gaex novelty`."""

import numpy as np
import pytest

from gaex.cli import main
from gaex.experiments import novelty
from gaex.experiments.compare import comparison


def test_compare_trains_each_bonus_and_ends_with_the_table(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = [
        "compare",
        "--env-id",
        "CartPole-v1",
        "--bonuses",
        "E3B",
        "none",
        "--seeds",
        "4",
        "--total-timesteps",
        "2048",
    ]
    main(command)
    printed = capsys.readouterr().out
    assert [line.split()[:3] for line in printed.splitlines()[1:3]] == [
        ["CartPole-v1", "e3b", "1"],
        ["CartPole-v1", "none", "1"],
    ]
    assert (tmp_path / "runs/compare-CartPole-v1/report/report.html").exists()
    main([*command, "--dry-run"])
    assert capsys.readouterr().out.count("seed-4 (finished)") == 2


@pytest.mark.parametrize(
    ("env_id", "script"), [("venture", "dqn_gaex"), ("ChainMDP", "dqn_gaex_chain"), ("Acrobot-v1", "ppo_gaex")]
)
def test_compare_picks_a_learner(env_id, script):
    plan = comparison(env_id, ["gaex", "rnd*e3b"], [1, 2, 2], {}, script=None)
    assert [job.script for job in plan.jobs] == [script] * 4


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("compare --env-id CartPole-v1 --bonuses gaex novled", "Did you mean 'noveld'"),
        ("compare --env-id CartPole-v1 --flags seed=4", "Use --env-id, --seeds"),
        ("compare --env-id CartPole-v1 --envpool", "is for MiniGrid"),
        ("novelty --env-ids Chain-5 --bonuses gaex icm", "gaex compare"),
        ("novelty --env-ids Chain-5 CartPole-v1", "true states of CartPole-v1"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(tmp_path, monkeypatch, command, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=words):
        main(command.split())
    assert not list(tmp_path.iterdir())


def test_auroc_by_hand():
    assert novelty.auroc(np.array([1, 2, 2, 3]), np.array([False, False, True, True])) == 3.5 / 4


def test_novelty_tells_exact_counts_from_a_constant(tmp_path, capsys):
    flags = "--env-ids Chain-30 --bonuses Count constant --steps 2e4 --scored 5000 --seeds 1"
    main(["novelty", *flags.split(), "--cache", str(tmp_path), "--pictures", str(tmp_path)])
    exact, constant = ([float(word) for word in line.split()[2:]] for line in capsys.readouterr().out.splitlines()[1:])
    assert exact[:3] == [1, 1, 1] and exact[3] > 0 > exact[4] - exact[3] / 2
    assert constant == [0.5, 0, 0.5, 0, 0] and (tmp_path / "Chain-30.png").exists()
