"""The benchmarks measure what they say. Nothing here asserts a speed."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import compilers
import curves
import fast_paths
import gaex
import hash_codes
import host_work
import mountain_car
import references
import reports
import sac_returns
import throughput
import time_to_score
import timing
import training
from gaex.experiments.records import find_runs, group_runs
from test_reports import fake_run


def test_the_numpy_references_do_the_same_work(rng):
    stacks, screens = throughput.played(4)
    np.testing.assert_allclose(references.abstract_state(stacks), gaex.abstract_state(stacks), atol=1e-4)
    np.testing.assert_array_equal(references.bass(screens), gaex.bass_features(screens))
    rows = np.repeat(rng.standard_normal((3, 148), np.float32), [1, 4, 9], axis=0)
    theirs, ours = (
        throughput.observe_and_score(core)
        for core in (references.SimHash(148, 128), gaex.SimHash(148, bits=128, standardize=False))
    )
    np.testing.assert_allclose(theirs(rows)[1], ours(rows)[1], rtol=1e-6)


def test_ratios_are_taken_within_each_round():
    _, result = timing.summarize("group", {"peer": [1.0, 10.0, 100.0], "ours": [2.0, 30.0, 400.0]})
    assert (result.per_second, result.ratio, result.low, result.high) == (30, 3, 2.5, 3.5)


@pytest.mark.parametrize("env_id", ["Pong", "CartPole-v1"])
def test_throughput_writes_its_figures(env_id, tmp_path):
    throughput.main(env_id, ("single", "vector", "sb3"), (2,), 0.001, 1, tmp_path / "cost.json", tmp_path / "cost.png")
    results = json.loads((tmp_path / "cost.json").read_text())["results"]
    assert [result["name"] for result in results].count("GAEXBonus") == 2
    assert all(result["per_second"] > 0 for result in results) and (tmp_path / "cost.png").stat().st_size > 5000


def test_the_training_benchmark_times_both_sides(monkeypatch):
    monkeypatch.setattr(training.find_script("ppo_gaex"), "Run", training.Run)  # `ours` replaces it
    assert training.ours("ppo_gaex", "--env-id CartPole-v1", training.Stopwatch(0, 0.01)) > 0
    assert training.sb3_ppo("CartPole-v1", training.Stopwatch(0, 0.01)) > 0


def test_the_race_to_a_score_stops_at_the_score():
    flags = ("--num-envs", "4", "--max-frames", "80", "--threads", "1", "--log-every", "100")
    _, frames = time_to_score.ours("Freeway", 0, 1, flags)
    assert frames >= 100 * 48  # a hundred games, less their idle frames
    with pytest.raises(SystemExit, match="without reaching 1"):
        time_to_score.ours("Freeway", 1, 1, (*flags, "--total-timesteps", "2400"))


def keep_run(tmp_path, name, returns, **settings):
    fake_run(tmp_path / name, returns, **{"env_id": "Pong", "seed": 3, "total_timesteps": len(returns)} | settings)
    (tmp_path / name / "finished").touch()
    curves.keep(tmp_path / name, tmp_path / "kept.csv")
    return curves.read(tmp_path / "kept.csv")


def test_curves_are_kept_from_the_first_whole_window_and_drawn(tmp_path):
    kept = keep_run(tmp_path, "whole", np.repeat([0, 10], 160))
    points = dict(kept["Pong", "gaex", 3])
    assert (min(points), points[640], points[800], points[1280]) == (400, 0, 4, 10)
    fake_run(tmp_path / "unfinished", np.ones(320), env_id="Venture", seed=3, total_timesteps=320)
    curves.keep(tmp_path, tmp_path / "kept.csv")
    assert curves.read(tmp_path / "kept.csv") == kept
    curves.draw(tmp_path / "kept.csv", tmp_path / "kept.png")
    assert (tmp_path / "kept.png").stat().st_size > 5000


def test_a_kept_curve_is_replaced_by_no_shorter_run_and_no_other_variant(tmp_path):
    first = keep_run(tmp_path, "first", np.ones(320))
    assert keep_run(tmp_path, "shorter", np.zeros(160)) == first
    for variant in ({"sticky_actions": 0.25}, {"recipe": "paper"}, {"episodic": False}, {"extrinsic_weight": 0}):
        kept = keep_run(tmp_path, str(*variant), np.zeros(320), **variant)
    assert len(kept) == 5 and kept.items() >= first.items()
    assert keep_run(tmp_path, "longer", np.zeros(400))["Pong", "gaex", 3][-1] == (1600, 0)


def test_marios_curve_is_of_distance(tmp_path):
    run = tmp_path / "mario"
    fake_run(run, [], env_id="SuperMarioBros", seed=1, total_timesteps=160)
    (run / "episodes.csv").write_text("step,return,furthest\n" + "".join(f"{step},-5,700\n" for step in range(1, 161)))
    (run / "finished").touch()
    curves.keep(run, tmp_path / "kept.csv")
    assert curves.read(tmp_path / "kept.csv")["SuperMarioBros", "gaex", 1][-1] == (640, 700)


def test_the_best_mean_is_the_peak_of_the_seeds_mean_and_not_of_each_seed(tmp_path, capsys):
    keep_run(tmp_path, "early", np.repeat([8, 0], 160), seed=1)
    keep_run(tmp_path, "late", np.repeat([2, 6], 160), seed=2)
    keep_run(tmp_path, "shorter", np.full(160, 50), seed=3)
    curves.scores(tmp_path / "kept.csv")
    _, both, alone = (" ".join(line.split()) for line in capsys.readouterr().out.splitlines())
    assert (both, alone) == ("Pong gaex 1,280 1, 2 0, 6 5", "Pong gaex 640 3 50 50")


def test_trpo_reports_the_tasks_score_and_not_the_bonus():
    assert mountain_car.final_score("gaex/SparseMountainCar-v0", "constant", 0, 5000) == 0


@pytest.mark.parametrize("learner", [sac_returns.ours, sac_returns.theirs])
def test_each_sac_reports_its_whole_episodes(learner):
    returns = learner("Pendulum-v1", 400, 0)
    assert len(returns) == 2 and all(-2000 < value < -500 for value in returns)


def test_frames_that_share_a_code_are_counted_in_pairs():
    codes, cells = np.array([7, 7, 7, 9]), np.array([[0, 1, 1], [0, 1, 1], [0, 2, 1], [1, 1, 1]], np.int16)
    assert hash_codes.sharing(codes, cells) == (1 / 4, 3 / 4, 1, 1 / 3)
    assert hash_codes.in_fullest_code(codes).tolist() == [0, 1, 2]


def test_host_work_leaves_out_only_the_devices_calls():
    assert all(host_work.host_time(work)[1] > 5 for work in host_work.rounds_of_work(5000).values())
    assert host_work.host_time(lambda: torch.ones(3) + 1)[1] == 0


def test_the_report_benchmark_writes_runs_that_a_report_reads_whole(tmp_path):
    reports.write_runs(tmp_path, 10, 300)
    groups = group_runs(find_runs([tmp_path]))
    assert [len(group.records) for group in groups] == [2] * 5
    assert len(groups[0].records[0].columns["bonus_std"]) == 300


def test_every_kernel_of_the_compilers_race_is_timed(capsys):
    compilers.compare({"installed": Path(gaex._kernels.__file__)}, 0, 1)
    assert capsys.readouterr().out.count("installed") == 24


def test_each_fast_path_is_raced_against_a_library():
    races = dict(fast_paths.races())
    assert len(races) == 7 and all(list(contenders)[1:] == ["gaex"] for contenders in races.values())
    assert all(work() > 0 for contenders in races.values() for work in contenders.values())
