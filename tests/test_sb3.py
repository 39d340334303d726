from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import gaex
from gaex.sb3 import VecBonus
from test_vector_wrappers import STEPS, abstracted, action_for, plain, single_history
from toys import Recorder, StepRecorder


@pytest.mark.parametrize("kind", [DummyVecEnv, partial(SubprocVecEnv, start_method="fork")])
@pytest.mark.parametrize("core", [Recorder, StepRecorder])
@pytest.mark.parametrize(("make", "width"), [(plain, 3), (abstracted, 148)])
def test_one_core_sees_what_single_wrappers_would(kind, core, make, width):
    venv = VecBonus(kind([partial(make, i) for i in range(2)]), core(width), extrinsic_weight=2)
    venv.reset()
    steps = [venv.step(np.full(2, action_for(t))) for t in range(STEPS)]
    venv.close()
    for i in range(2):
        rows, _, rewards = zip(*single_history(gaex.AddBonus(make(i), core(width), extrinsic_weight=2)), strict=True)
        assert venv.bonus.rows[i::2] == list(rows)
        np.testing.assert_allclose([step[1][i] for step in steps], rewards, rtol=1e-6)


def cart_pole():
    return gym.make("CartPole-v1")


def test_atari_logs_whole_unclipped_games():
    venv = VecBonus(DummyVecEnv([lambda: gaex.AbstractState(gaex.make_atari("SpaceInvaders"))]))
    model = DQN("CnnPolicy", venv, buffer_size=1500, learning_starts=2000, seed=0).learn(1400)
    games = list(model.ep_info_buffer)
    assert games and all(game["r"] % 5 == 0 and game["r"] > 0 for game in games)
    assert model.replay_buffer.dones.sum() >= 3 * len(games) and venv.bonus.memory.added > 1000


def test_a_frozen_copy_for_evaluation():
    training = VecBonus(DummyVecEnv([cart_pole]), "simhash")
    model = PPO("MlpPolicy", training, n_steps=64, n_epochs=1, seed=0).learn(64)
    seen = training.bonus.first_rows.added
    scores, lengths = evaluate_policy(
        model, VecBonus(DummyVecEnv([cart_pole]), training.bonus, frozen=True), 3, return_episode_rewards=True
    )
    assert scores == lengths and training.bonus.first_rows.added == seen
