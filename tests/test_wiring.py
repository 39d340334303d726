"""The scripts join their parts as the manual says. Each test fails if one line of a loop is dropped or changed."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex

import gaex
from gaex.runs.checkpoints import load_checkpoint
from gaex.training import Batch, raise_lowest
from test_training import TINY_DQN, TINY_PPO, flat, in_place_of_atari, train
from toys import Counter, Side


class Age(gaex.Bonus):
    """Pays the number of the step within its episode, and counts what it is taught."""

    saved = ("taught",)
    taught = 0

    def new_memory(self, num_envs):
        return np.zeros(num_envs)

    def encode_steps(self, steps, memory):
        memory[steps.env] += 1
        return memory[steps.env]

    def learn_steps(self, steps):
        self.taught += len(steps.env)

    def novelty(self, codes):
        return codes


AGE = "--bonus test_wiring:Age --beta 100 --extrinsic-weight 2"
DQN = f"{TINY_DQN} --action-repeat 1 --total-timesteps 200"
CHAIN = "--chain-length 3 --learning-starts 50"


def spy(monkeypatch, script, name):
    """The arguments and the result of each call that the script makes to that function."""
    calls, function = [], getattr(script, name)

    def noting(*arguments):
        calls.append((*arguments, function(*arguments)))
        return calls[-1][-1]

    monkeypatch.setattr(script, name, noting)
    return calls


@pytest.fixture
def side(monkeypatch):
    in_place_of_atari(monkeypatch, Side)


@pytest.fixture
def counter():
    gym.register("Counter-v0", Counter, max_episode_steps=99)
    yield "--env-id Counter-v0"
    del gym.registry["Counter-v0"]


def test_dqn_adds_each_moves_bonus_to_its_weighted_reward(side, monkeypatch, tmp_path):
    calls = spy(monkeypatch, dqn_gaex, "n_step_return")
    train(dqn_gaex, tmp_path, f"{DQN} {AGE} --gamma 0.7 --n-step 3")
    rewards, lengths, terminated = (torch.cat([call[column] for call in calls]) for column in range(3))
    ages, points = np.divmod(rewards.numpy(), 100)
    assert set(ages[:, 0]) == set(range(1, 11)) and set(points.ravel()) == {0, 2}
    assert set(lengths.tolist()) == {1, 2, 3} and {call[3] for call in calls} == {0.7}
    assert terminated.tolist() == (ages.max(axis=1) == 10).tolist()
    state = load_checkpoint(tmp_path)
    assert state["parts"]["bonus"]["taught"] == 198 and state["updates"] == (198 - 40) // 16


@pytest.mark.parametrize(
    ("points", "flags", "learned"),
    [
        ((100, 5000, -300), "", {1, -1}),
        ((-1, 100, 10_000, -400), "", {-0.01, 0.1, 1, -0.2}),
        ((-1, 100, 10_000, -400), "--clip-range None", {1, -1}),
        ((100, 400), "--clip-range 0", {0.5, 1}),
        ((0,), "", {0}),
        ((0,), "--clip-range 0", {0}),
    ],
)
def test_dqn_clips_rewards_of_like_size_and_squashes_others(monkeypatch, tmp_path, points, flags, learned):
    class Prizes(Side):
        def step(self, action):
            screen, _, *rest = super().step(action)
            return screen, float(points[self.t % len(points)]), *rest

    in_place_of_atari(monkeypatch, Prizes)
    calls = spy(monkeypatch, dqn_gaex, "n_step_return")
    train(dqn_gaex, tmp_path, f"{DQN} --bonus none {flags}")
    assert {round(reward, 4) for call in calls for reward in call[0][:, 0].tolist()} == learned


def test_dqn_stores_a_real_games_points_unclipped(tmp_path):
    train(dqn_gaex, tmp_path, f"{TINY_DQN} --env-id MsPacman --total-timesteps 400 --learning-starts 400")
    assert load_checkpoint(tmp_path)["parts"]["replay"]["rewards"].max() >= 10


def test_the_chain_script_adds_each_steps_bonus_to_its_weighted_reward(counter, monkeypatch, tmp_path):
    calls = spy(monkeypatch, dqn_gaex_chain, "n_step_return")
    train(dqn_gaex_chain, tmp_path, f"{counter} {AGE} --learning-starts 50 --total-timesteps 100 --gamma 0.7")
    rewards, _, terminated, gamma, _ = calls[-1]
    assert set(rewards[:, 0].tolist()) == {102 * age for age in range(1, 8)} and gamma == 0.7
    assert 0.2 < terminated.float().mean() < 0.8
    state = load_checkpoint(tmp_path)
    assert state["parts"]["bonus"]["taught"] == state["step"]


def test_ppo_adds_the_bonus_and_bootstraps_from_the_right_states(counter, monkeypatch, tmp_path):
    calls = spy(monkeypatch, ppo_gaex, "generalized_advantages")
    # With the step's number as the value, a value says which state it is of.
    monkeypatch.setattr(ppo_gaex.PolicyInputs, "adapt", lambda *_: None)
    monkeypatch.setattr(ppo_gaex.Agent, "value", lambda _, rows: rows[:, 2])
    flags = "--total-timesteps 128 --gamma 0.7 --gae-lambda 0.6 --no-scale-rewards"
    train(ppo_gaex, tmp_path, f"{counter} {TINY_PPO} {AGE} {flags}")
    for rewards, values, next_values, terminated, ended, gamma, gae_lambda, _ in calls:
        ages = rewards / 102
        assert set(ages.ravel()) == set(range(1, 8)) and (gamma, gae_lambda) == (0.7, 0.6)
        np.testing.assert_array_equal(values, np.minimum(ages - 1, 5))  # inputs are clipped at 5
        np.testing.assert_array_equal(next_values[~terminated], np.minimum(ages, 5)[~terminated])
        assert (ended & ~terminated).any() and terminated.any()
    assert len(calls) == 2 and load_checkpoint(tmp_path)["parts"]["bonus"]["taught"] == 128


def test_ppos_values_learn_the_returns(counter, monkeypatch, tmp_path):
    estimates, batches = spy(monkeypatch, ppo_gaex, "generalized_advantages"), []
    monkeypatch.setattr(ppo_gaex, "make_update", lambda *_: lambda *batch: batches.append(batch) or torch.zeros(3))
    train(ppo_gaex, tmp_path, f"{counter} {TINY_PPO} --minibatches 1 --total-timesteps 64")
    (_, values, *_, advantages), (*_, given_advantages, returns) = estimates[0], batches[0]
    assert sorted(given_advantages.tolist()) == sorted(advantages.ravel().tolist())
    assert sorted(returns.tolist()) == sorted((advantages + values).ravel().tolist()) and values.any()


def test_ppo_standardises_its_inputs(counter, tmp_path):
    train(ppo_gaex, tmp_path, f"{counter} {TINY_PPO} --total-timesteps 128")
    assert load_checkpoint(tmp_path)["parts"]["inputs"]["standardize"]["count"] == 128


def networks(folder):
    parts = load_checkpoint(folder)["parts"]
    return flat(parts["network"]), flat(parts["target"])


@pytest.mark.parametrize(
    ("script", "flags"),
    [(dqn_gaex, f"{DQN} --no-smooth-target"), (dqn_gaex, DQN), (dqn_gaex_chain, f"{CHAIN} --total-timesteps 200")],
)
def test_the_target_network_follows_when_it_is_due_and_prices_the_next_state(side, tmp_path, script, flags):
    for every in (1, 10**9):
        train(script, tmp_path / str(every), f"{flags} --target-every {every}")
    (network, copied), (other_network, old) = networks(tmp_path / "1"), networks(tmp_path / str(10**9))
    assert torch.equal(network, copied) and (other_network - old).abs().max() > 1e-3
    assert not torch.allclose(network, other_network, atol=1e-4, rtol=0)


def test_double_q_chooses_with_the_network_and_prices_with_the_target(monkeypatch, tmp_path):
    calls = spy(monkeypatch, dqn_gaex_chain, "double_q_target")
    train(dqn_gaex_chain, tmp_path, f"{CHAIN} --total-timesteps 200 --target-every 1000")
    online, target = ({value for call in calls for value in call[column].flatten().tolist()} for column in (2, 3))
    assert len({round(value, 5) for value in target}) <= 6 < len(online) / 5


@pytest.mark.parametrize(
    ("script", "flags"),
    [(dqn_gaex, f"{DQN} --longest-hold 1 --epsilon-middle 1"), (dqn_gaex_chain, f"{CHAIN} --total-timesteps 200")],
)
def test_epsilon_decides_between_random_and_greedy_actions(side, monkeypatch, tmp_path, script, flags):
    def always_zero(self, states):
        return torch.zeros(len(states), dtype=int) if script is dqn_gaex else np.zeros(len(states), int)

    monkeypatch.setattr(script.QNetwork, "greedy", always_zero)
    taken = []
    for epsilon in (0, 1):
        train(script, tmp_path / str(epsilon), f"{flags} --epsilon-start {epsilon}")
        taken.append(load_checkpoint(tmp_path / str(epsilon))["parts"]["replay"]["actions"].sum())
    assert taken[0] == 0 and 70 < taken[1] < 130


@pytest.mark.parametrize(
    ("flags", "epsilon"),
    [
        ("--epsilon-bored 0", 0),
        ("--epsilon-bored 1", 0),
        ("--epsilon-bored 1 --reward-grace 0", 1),
        ("--epsilon-bored 1 --extrinsic-weight 0", 1),
    ],
)
def test_a_bored_game_takes_random_actions_unless_it_is_scoring(monkeypatch, tmp_path, flags, epsilon):
    class Still(Side):
        def deal(self):
            return super().deal() * 0

        def step(self, action):
            screen, _, *rest = super().step(action)
            return screen, 1.0, *rest

    in_place_of_atari(monkeypatch, Still)
    calls = spy(monkeypatch, dqn_gaex.RandomActions, "mix")
    train(dqn_gaex, tmp_path, f"{DQN} --epsilon-start 0 {flags}")
    # A game of ten moves shows its screen, and then nothing new. Boredom is a round behind.
    assert [call[2].tolist() for call in calls[10:30]] == ([[epsilon] * 2] + [[0, 0]] * 8 + [[epsilon] * 2]) * 2


def test_dqn_raises_the_lowest_of_an_episodic_bonus_and_centres_the_rest(monkeypatch, tmp_path):
    monkeypatch.setattr(gaex.GAEX, "novelty", lambda _, codes: np.arange(len(codes)))
    calls = spy(monkeypatch, Batch, "spread")
    train(dqn_gaex, tmp_path, f"{TINY_DQN} --total-timesteps 80 --bonus gaex --bonus-floor 0.5")
    _, bonuses, _ = calls[-1]
    raised = np.maximum(np.arange(len(bonuses)), (len(bonuses) - 1) / 2)
    np.testing.assert_allclose(bonuses, raised - raised.mean(), atol=1e-4)
    assert raise_lowest(torch.tensor([3.0, -9, 1]), 0.5).tolist() == [3, 1, 1]
