"""Files that earlier releases wrote must go on opening. Add a folder for each format version, and change none."""

import dataclasses
import json
import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex

import gaex
from gaex.bonuses.registry import BONUSES
from gaex.cli import main
from gaex.experiments.evaluate import evaluate
from gaex.runs.checkpoints import load_checkpoint
from gaex.runs.config import read_config
from test_spaces import Noise
from test_training import train

STORED = Path(__file__).with_name("stored")
every_version = pytest.mark.parametrize("version", sorted(STORED.iterdir()), ids=lambda path: path.name)


def whole_field():
    kinds = gaex.ICM, gaex.E3B, gaex.NovelD, gaex.RIDE, gaex.NGU, gaex.RE3, gaex.Disagreement
    return gaex.Sum(gaex.GAEX(3), *(kind(3, gym.spaces.Discrete(2), width=2, hidden=4) for kind in kinds))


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


def test_a_lean_run_from_before_scenes_keeps_its_values_and_settings(tmp_path):
    """Its largest weight arrays were overwritten with a short pattern too."""
    run = shutil.copytree(STORED / "3/lean-run", tmp_path / "run")
    args, before = dqn_gaex.Args.parse(["--resume", "--run-dir", str(run)]), load_checkpoint(run)["parts"]
    assert (args.scenes, args.bonus_share, args.epsilon_bored, args.bonus) == (1, 0, 0, "simhash")
    network, frames = dqn_gaex.QNetwork(args, 4, bfloat16=False), next(before["replay"]["frames"])
    network.load_state_dict(before["network"])
    values = network(torch.as_tensor(frames[2:10]).view(2, 4, -1)).detach()
    np.testing.assert_allclose(values, json.loads((STORED / "3/lean-run.json").read_text()), atol=1e-5)

    assert len(evaluate(run, 1, epsilon=0.9)) == 1
    train(dqn_gaex, run, "--resume --total-timesteps 140")
    after = load_checkpoint(run)
    assert after["step"] == 140 and after["parts"]["optimizer"]["state"][3]["step"] == after["updates"] == 6
    np.testing.assert_array_equal(next(after["parts"]["replay"]["frames"])[: len(frames)], frames)
    scenes = after["parts"]["target"]["trunk.scenery._extra_state"]
    np.testing.assert_array_equal(scenes["backgrounds"], network.trunk.scenery.backgrounds)


def test_a_run_that_was_bored_straight_after_rewards_stays_so(tmp_path):
    config = read_config(STORED / "3/lean-run") | {"format": 6, "epsilon_bored": 0.2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert dqn_gaex.Args.parse(["--resume", "--run-dir", str(tmp_path)]).reward_grace == 0


def test_a_run_that_clipped_every_reward_stays_so(tmp_path):
    config = read_config(STORED / "3/lean-run") | {"format": 7}
    del config["clip_range"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert dqn_gaex.Args.parse(["--resume", "--run-dir", str(tmp_path)]).clip_range is None


def test_a_scene_count_keeps_its_scenes_and_counts():
    """It has seen a black screen four times, and a grey one nine times."""
    core, screens = gaex.SceneCount(42 * 42, scenes=2), np.repeat([[0], [100]], 42 * 42, axis=1)
    core.load(STORED / "4/scene-count.gaex")
    tracker = gaex.Tracker(core, 2, gym.spaces.Discrete(1), frozen=True)
    tracker.begin([0, 1], screens)
    assert tracker.pay([0, 1], [0, 0], screens).tolist() == pytest.approx([0.015 / 2, 0.015 / 3])


def test_a_wide_simhash_keeps_the_cells_that_it_was_saved_with():
    core = gaex.SimHash(40)
    core.load(STORED / "1/wide-simhash.gaex")
    assert core.score(np.ones((2, 40)) * [[1], [-1]]).tolist() == pytest.approx([0.05, 0.1])
    with pytest.raises(ValueError, match="bits is 128 there and 32 here"):
        gaex.SimHash(40, bits=32).load(STORED / "1/wide-simhash.gaex")


@pytest.mark.parametrize("name", ["pairs-on-the-chain", "pairs-on-the-lake"])
def test_a_replay_of_state_action_pairs_pays_by_their_counts(tmp_path, name):
    run = shutil.copytree(STORED / "1" / name, tmp_path / "run")
    step = load_checkpoint(run)["step"]
    train(dqn_gaex_chain, run, f"--resume --total-timesteps {step + 1}")
    parts = load_checkpoint(run)["parts"]
    core = gaex.StateCount(parts["bonus"]["settings"]["feature_dim"], state_action=True)
    core.load_state_dict(parts["bonus"])
    codes = next(parts["replay"]["codes"])
    keys, visits = np.unique(codes[~parts["replay"]["starts"][: len(codes)]], return_counts=True)
    assert len(keys) > 4 and core.score_encoded(keys) == pytest.approx(0.1 / np.sqrt(visits))


def test_a_run_that_saw_part_of_its_observations_keeps_its_view(tmp_path):
    space = gym.spaces.Dict(note=gym.spaces.Text(3), place=gym.spaces.Discrete(3))
    gym.register("Noted-v0", partial(Noise, space), max_episode_steps=5)
    run = shutil.copytree(STORED / "1/part-of-a-dict", tmp_path / "run")
    try:
        train(ppo_gaex, run, "--resume --total-timesteps 128")
        assert len(evaluate(run, 1)) == 1
    finally:
        del gym.registry["Noted-v0"]
    assert read_config(run)["plain_view"] and load_checkpoint(run)["parts"]["bonus"]["settings"]["feature_dim"] == 3


def test_flags_that_version_1_misread_or_dropped_keep_their_effect(tmp_path):
    run = shutil.copytree(STORED / "1/pairs-on-the-chain", tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"bonus_options": ["state_action=no"]}))
    assert len(train(dqn_gaex_chain, run, "--resume --total-timesteps 132")) == 11
    (run / "config.json").write_text(json.dumps(config | {"bonus": "mine:Subclass", "recipe": "paper"}))
    assert read_config(run)["recipe"] == "default"


def test_an_edited_beta_is_refused_in_version_1(tmp_path):
    run = shutil.copytree(STORED / "1/run", tmp_path / "run")
    (run / "config.json").write_text((run / "config.json").read_text().replace('"beta": null', '"beta": 9'))
    with pytest.raises(ValueError, match="edited"):
        train(dqn_gaex_chain, run, "--resume --total-timesteps 3120")


def test_a_wrapper_from_before_the_episodic_factor_carries_on_without_one(tmp_path):
    env = gaex.GAEXBonus(gaex.ChainMDP(3))
    env.reset()
    env.load(STORED / "2/wrapper.gaex")
    paid = [env.step(action)[4]["intrinsic_reward"] for action in (1, 0, 0, 1)]
    assert paid == pytest.approx(json.loads((STORED / "2/wrapper.json").read_text()), abs=1e-6)

    env.save(tmp_path / "again.gaex")
    for twin in (gaex.GAEXBonus(gaex.ChainMDP(3)), gaex.GAEXBonus(gaex.ChainMDP(3), episodic=False)):
        twin.load(tmp_path / "again.gaex")
        twin.reset()
        assert not twin.bonus.episodic and twin.step(1)[4]["intrinsic_reward"] == paid[0]
    with pytest.raises(ValueError, match="episodic"):
        gaex.GAEX(3, episodic=True).load(STORED / "2/gaex.gaex")


def test_a_grid_run_from_before_symbols_keeps_its_network_and_rewards(tmp_path):
    run = shutil.copytree(STORED / "2/grid-run", tmp_path / "run")
    train(ppo_gaex, run, "--resume --total-timesteps 256")
    config = read_config(run)
    assert len(evaluate(run, 1)) == 1 and load_checkpoint(run)["step"] == 256
    assert not (config["symbols"] or config["scale_rewards"] or config["episodic"]) and config["epochs"] == 4
    assert config["patience"] is None


def test_the_fields_bonuses_pay_what_they_did():
    env = gaex.AddBonus(gaex.ChainMDP(3), whole_field(), frozen=True)
    env.bonus.load(STORED / "3/field.gaex")
    env.reset()
    paid = [env.step(action)[4]["intrinsic_parts"] for action in (1, 0, 0)]
    for parts, expected in zip(paid, json.loads((STORED / "3/field.json").read_text()), strict=True):
        assert parts == pytest.approx(expected, rel=1e-2, abs=1e-4)
