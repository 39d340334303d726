"""MiniGrid: its variants, EnvPool's version, and what PPO makes of them."""

import numpy as np
import pytest
from gaex.agents import ppo_gaex

import gaex
from gaex.experiments.evaluate import evaluate
from gaex.runs.checkpoints import load_checkpoint
from gaex.training import Collector, PolicyInputs, RewardScaler, SuccessRate, make_single, make_vector
from test_training import TINY_PPO, returns, train, weights
from test_wiring import spy

EMPTY = "--env-id MiniGrid-Empty-5x5-v0"
both_backends = pytest.mark.parametrize("backend", ["", "--envpool"])


def collector(flags, num_envs=3):
    return Collector(make_vector(ppo_gaex.Args.parse(flags.split()), num_envs))


def test_envpool_plays_as_the_package_does(rng):
    theirs, ours = (collector(f"{EMPTY} --reward-scale 3 {backend}") for backend in ("", "--envpool"))
    np.testing.assert_array_equal(theirs.reset(0).features, ours.reset(0).features)
    endings = set()
    for actions in rng.integers(3, size=(320, 3)):
        expected, step = theirs.step(actions), ours.step(actions)
        for field in ("rewards", "terminated", "ended", "features"):
            np.testing.assert_allclose(getattr(step, field), getattr(expected, field), rtol=1e-6)
        np.testing.assert_array_equal(step.starts.features, expected.starts.features)
        np.testing.assert_array_equal(step.info["cell"], expected.info["cell"])
        for env in np.flatnonzero(step.ended):
            final, wanted = step.info["final_info"], expected.info["final_info"]
            assert [final["episode"][key][env] for key in "rl"] == pytest.approx(
                [wanted["episode"][key][env] for key in "rl"]
            )
            assert final["cell"][env].tolist() == wanted["cell"][env].tolist()
            endings.add(bool(step.terminated[env]))
    assert endings == {True, False}


def test_envpool_takes_its_seed_at_a_reset():
    envs = collector("--env-id MiniGrid-KeyCorridorS3R3-v0 --envpool", 16)
    first, other, again = (envs.reset(seed).features for seed in (1, 2, 1))
    assert (first == again).all() and (first != other).any() and (first[0] != first[1:]).any()


@both_backends
def test_the_variants(backend):
    plain, noisy, tv = (
        collector(f"{EMPTY} --view-only {backend} {flags}") for flags in ("", "--view-noise 0.1", "--noisy-tv")
    )
    views = []
    for envs in (plain, noisy, tv):
        envs.reset(0)
        views.append(envs.step(np.array([0, 6, 6])).features.reshape(3, 7, 7, 3))
    assert (views[1] - views[0]).std() == pytest.approx(0.1, rel=0.15)
    changed = (views[2] != views[0]).any(axis=(1, 3))
    assert np.argwhere(changed).tolist() == [[1, 0], [2, 0]] and (views[2][1] != views[2][2]).any()


def test_tiles_become_symbols():
    env = make_single(ppo_gaex.Args.parse(f"{EMPTY} --view-noise 0.1".split()))
    observation, _ = env.reset(seed=0)
    observation["image"][0, :2] = (4.1, 4.9, 2.2), (-3, 0, 1)  # a locked grey door, and noise out of bounds
    symbols, rows = PolicyInputs(env.observation_space, symbols=True)(observation, [5])
    assert symbols[0, [0, 1, 49]].tolist() == [4 * 18 + 5 * 3 + 2, 1, 5] and rows.tolist() == [[1, 0, 0, 0]]


def test_ppo_learns_on_envpool_and_is_evaluated_on_the_package(tmp_path):
    rows = train(ppo_gaex, tmp_path, f"{EMPTY} --envpool --num-envs 16 --total-timesteps 20000")
    assert np.mean(returns(rows)[-50:]) > 0.8 and evaluate(tmp_path, 5).mean() > 0.8


def test_the_unit_of_the_reward_changes_nothing(tmp_path):
    for scale in (1, 1024):
        flags = f"{EMPTY} --envpool --reward-scale {scale} {TINY_PPO} --total-timesteps 1000"
        assert max(returns(train(ppo_gaex, tmp_path / str(scale), flags))) > 0.1 * scale
    assert weights(tmp_path / "1").equal(weights(tmp_path / "1024"))
    assert load_checkpoint(tmp_path / "1024")["parts"]["scaler"]["largest"] > 100


def test_rewards_are_scaled_by_hand():
    scaler = RewardScaler(1, gamma=0.5, extrinsic_weight=2.0)
    rewards, bonuses = np.array([[0.0], [-50], [0], [0]]), np.array([[2.0], [0], [1], [2]])
    task, paid = scaler(rewards, bonuses, np.array([[False], [True], [False], [False]]))
    size = np.sqrt(np.square([2, 1 - 2, 1, 2.5]).mean())
    assert task == pytest.approx(rewards / 50 / size) and paid == pytest.approx(bonuses / size)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--env-id MiniGrid-MultiRoom-N6-v0 --envpool", "leads into a wall"),
        ("--env-id CartPole-v1 --noisy-tv", "is for MiniGrid"),
        (f"{EMPTY} --bonus rnd --no-episodic", "is for the GAN bonuses"),
    ],
)
def test_refusals(flags, words):
    with pytest.raises(ValueError, match=words):
        ppo_gaex.Args.parse(flags.split())


def test_the_success_rate_follows_recent_episodes():
    rate, ended = SuccessRate(), np.ones((10, 10), bool)
    assert rate(np.zeros((10, 10)), ~ended) == 0
    assert rate(np.resize([0.5, 0, 0, -1], (10, 10)), ended) == 0.25
    assert [rate(np.zeros((10, 10)), ended) for _ in range(10)][-1] < 0.01
    assert [rate(np.ones((100, 10)), ended) for _ in range(10)][-1] == 1


@pytest.mark.parametrize(("flags", "later"), [("", 0.03), ("--extrinsic-weight 0", 0.08)])
def test_the_entropy_weight_rises_when_rewards_stay_rare(tmp_path, monkeypatch, flags, later):
    weights = []
    monkeypatch.setattr(
        ppo_gaex, "make_update", lambda *given: lambda *_: weights.append(given[-1].item()) or (0, 0, 0)
    )
    flags += " --minibatches 1 --entropy-weight 0.03 --patience 64 --total-timesteps 128"
    train(ppo_gaex, tmp_path, f"{TINY_PPO} {flags}")
    assert weights == pytest.approx([0.03, later]) and "success" in load_checkpoint(tmp_path)["parts"]


@pytest.mark.parametrize("charged", [True, False])
def test_a_death_costs_as_much_as_staying_for_ever(tmp_path, monkeypatch, charged):
    calls = spy(monkeypatch, ppo_gaex, "generalized_advantages")
    monkeypatch.setattr(gaex.Constant, "centre", 2.0)
    flags = f"--env-id FrozenLake-v1 --bonus constant --gamma 0.9 --no-scale-rewards {TINY_PPO} --total-timesteps 3000"
    train(ppo_gaex, tmp_path, flags + " --no-charge-deaths" * (not charged))
    rewards, terminated = (np.concatenate([call[column] for call in calls]) for column in (0, 3))
    assert set(rewards[terminated]) == {1.25, 0.25 - 5 * charged} and set(rewards[~terminated]) == {0.25}
