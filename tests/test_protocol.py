"""A bonus that sees whole steps earns the same through every host."""

import pickle
import threading
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import gaex
from gaex.runs.checkpoints import load_checkpoint
from gaex.training import Collector, EpisodeTracker, make_player
from test_training import TINY_DQN, TINY_PPO, train
from test_vector_wrappers import STEPS, action_for, plain, single_history
from test_wrappers import bonuses
from toys import Counter, Recorder, StepRecorder


class FirstVisit(gaex.Bonus):
    """Pays for a state that is new in its episode."""

    def new_memory(self, num_envs):
        return [set() for _ in range(num_envs)]

    def encode_steps(self, steps, memory):
        new = [row.tobytes() not in memory[env] for env, row in zip(steps.env, steps.after, strict=True)]
        for env, row in zip(steps.env, steps.after, strict=True):
            memory[env].add(row.tobytes())
        return np.array(new)

    def novelty(self, codes):
        return codes


class Effort(gaex.Bonus):
    """Pays the sum of the flattened action, and of the pixels' change."""

    reads = "pixels"

    def encode_steps(self, steps, memory):
        return self.flatten_actions(steps.action).sum(axis=1) + np.abs(steps.after - steps.before).mean(axis=1)

    def novelty(self, codes):
        return codes


def test_a_step_by_hand():
    env = gaex.AddBonus(Counter(5), StepRecorder(3))
    env.reset()
    env.step(2)
    env.step(1)
    env.reset()
    env.step(0)
    first, second, after_reset = env.bonus.rows
    assert first == [1, 5, 1, 0, 2, 5, 1, 1, 0] and second == [0, 5, 1, 1, 1, 5, 1, 2, 7]
    assert after_reset == [1, 5, 2, 0, 0, 5, 2, 1, 0]


def test_the_collector_and_the_player_show_what_a_wrapper_does(rng):
    expected = [single_history(gaex.AddBonus(plain(i), StepRecorder(3))) for i in range(2)]
    envs = SyncVectorEnv([partial(plain, i) for i in range(2)], autoreset_mode=AutoresetMode.SAME_STEP)
    collector, tracker = Collector(envs), gaex.Tracker(StepRecorder(3), 2, envs.single_action_space)
    tracker.begin(*collector.reset(0))
    for t in range(STEPS):
        step = collector.step(np.full(2, action_for(t)))
        codes = tracker.record(step.envs, step.actions, step.features)
        tracker.begin(*step.starts)
        assert tracker.bonus.score_encoded(codes).tolist() == [history[t][1] for history in expected]

    actions = (np.array([action_for(t)]) for t in range(1000))
    player = make_player(plain(1))
    episodes = EpisodeTracker(StepRecorder(3), player)
    played = player.play(lambda _: next(actions), 0, STEPS, rng, 99, lambda _: False)
    paid = np.concatenate([episodes.score(episodes.record(episode)) for episode in played])
    assert paid[:STEPS].tolist() == [bonus for _, bonus, _ in expected[1]]


def test_the_chains_tables_pay_what_stepping_does(rng):
    chain = gaex.ChainMDP(5, shuffle_actions=True)
    player = make_player(chain)
    tracker, env = EpisodeTracker(FirstVisit(5), player), gaex.AddBonus(deepcopy(chain), FirstVisit(5))
    for episode in player.play(lambda states: states % 2, 0.7, 5, rng, 99, None):
        env.reset()
        stepped = [env.step(action)[4]["intrinsic_reward"] for action in episode.actions]
        assert tracker.score(tracker.record(episode)).tolist() == stepped and 0 < sum(stepped) < len(stepped)


@pytest.mark.parametrize(("learns_first", "paid"), [(True, [1, 2]), (False, [0, 1])])
def test_a_core_chooses_whether_it_learns_or_scores_first(learns_first, paid):
    class Visits(Recorder):
        def novelty(self, codes):
            return np.full(len(codes), len(self.rows))

    Visits.learns_first = learns_first
    assert bonuses(gaex.AddBonus(Counter(), Visits(3)), 2) == paid


def test_a_frozen_core_remembers_its_episode_and_each_wrapper_has_its_own():
    core = StepRecorder(3)
    frozen, other = gaex.AddBonus(Counter(), core, frozen=True), gaex.AddBonus(Counter(), core, frozen=True)
    expected = bonuses(gaex.AddBonus(Counter(), StepRecorder(3)), 3)
    for env in (frozen, other):
        env.reset()
    frozen.action_space.seed(0)
    actions = [frozen.action_space.sample() for _ in range(3)]
    paid = [[env.step(action)[4]["intrinsic_reward"] for env in (frozen, other)] for action in actions]
    assert paid == [[bonus, bonus] for bonus in expected] and core.rows == []


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize("core", [FirstVisit, StepRecorder, gaex.GAEX])
def test_saving_and_loading_in_mid_episode(tmp_path, rng, core, vector):
    def wrap(env):
        return (gaex.vector.AddBonus if vector else gaex.AddBonus)(env, core(300))

    def walk(env, actions):
        return [np.sum(env.step(np.full(2, action) if vector else action)[1]) for action in actions]

    make = partial(gaex.ChainMDP, 300)
    bare, actions = SyncVectorEnv([make] * 2) if vector else make(), rng.integers(2, size=300).tolist()
    env = wrap(bare)
    env.reset(seed=0)
    walk(env, actions[:150])
    env.save(tmp_path / "wrapper.gaex")
    loaded, pickled = wrap(deepcopy(bare)), pickle.loads(pickle.dumps(env))
    loaded.load(tmp_path / "wrapper.gaex")
    expected = walk(env, actions[150:])
    assert walk(loaded, actions[150:]) == walk(pickled, actions[150:]) == expected and len(set(expected)) > 1


@pytest.mark.parametrize(("env_id", "action", "paid"), [("CartPole-v1", 1, 1), ("Pendulum-v1", [-0.75], -0.75)])
def test_discrete_and_continuous_actions(env_id, action, paid):
    env = gaex.Features(gym.make(env_id), lambda *_: 0)
    env = gaex.AddBonus(env, Effort(1, action_space=env.action_space))
    env.reset()
    assert env.step(action)[4]["intrinsic_reward"] == paid


@pytest.mark.parametrize(("script", "tiny"), [(dqn_gaex, TINY_DQN), (ppo_gaex, TINY_PPO)])
def test_a_users_bonus_gets_pixels_and_the_action_space_in_a_script(tmp_path, script, tiny):
    train(script, tmp_path, f"--env-id Breakout --bonus test_protocol:Effort --total-timesteps 128 {tiny}")
    state = load_checkpoint(tmp_path)
    assert state["parts"]["bonus"]["settings"] == {"kind": "Effort", "feature_dim": 52 * 52, "action_dim": 4}
    assert 1 < state["logs"]["latest"]["bonus_mean"] < 1.1


def test_an_episodic_bonus_resumes_bit_for_bit_on_the_chain(tmp_path):
    flags = "--chain-length 6 --bonus test_protocol:FirstVisit --log-every 1"
    whole = train(dqn_gaex_chain, tmp_path / "whole", f"{flags} --total-timesteps 1400")
    train(dqn_gaex_chain, tmp_path / "parts", f"{flags} --total-timesteps 700")
    assert train(dqn_gaex_chain, tmp_path / "parts", "--resume --total-timesteps 1400") == whole
    assert 0 < float(whole[-1]["bonus_mean"]) < 6 / 14


def test_state_action_counts_in_a_wrapper():
    env = gaex.StateCountBonus(gaex.ChainMDP(3), beta=1.0, state_action=True)
    env.reset()
    paid = [env.step(action)[4]["intrinsic_reward"] for action in (0, 0, 0, 1, 0)]
    assert paid == pytest.approx([1, 1, 0.5**0.5, 1, 0.5**0.5])


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (lambda codes: np.full(len(codes), np.nan), r"\[nan\]"),
        (lambda codes: 1.0, r"shape \[\]"),
        (lambda codes: np.ones((len(codes), 1)), r"shape \[1, 1\]"),
    ],
)
def test_a_wrong_novelty_is_named(result, words):
    class Mine(gaex.Bonus):
        novelty = staticmethod(result)

    with pytest.raises(gaex.InputError, match=f"Mine.novelty.*{words}"):
        bonuses(gaex.AddBonus(Counter(), Mine(3)), 1)


def test_misuse_is_named():
    with pytest.raises(gaex.InputError, match=r"gaex\.Tracker"):
        FirstVisit(3).score(np.zeros((1, 3)))
    with pytest.raises(gym.error.ResetNeeded):
        gaex.AddBonus(Counter(), FirstVisit(3)).step(0)
    with pytest.raises(gaex.InputError, match="built for Discrete"):
        gaex.AddBonus(Counter(), Effort(3, action_space=gym.spaces.Discrete(9)))


def test_a_cores_tensors_and_modules_are_loaded_in_place():
    class Learned(gaex.Bonus):
        saved = ("weights", "layer")

        def __init__(self):
            super().__init__(1)
            self.weights, self.layer = torch.randn(2, requires_grad=True), torch.nn.Linear(1, 1)

    core, other = Learned(), Learned()
    weights, layer = core.weights, core.layer
    core.load_state_dict(other.state_dict())
    assert core.weights is weights and core.layer is layer
    assert torch.equal(weights, other.weights) and torch.equal(layer.weight, other.layer.weight)


def test_threads_share_a_core():
    class Slow(gaex.GAEX):
        def train(self, block):
            threading.Event().wait(0.002)  # lets the other thread in, halfway through an update
            super().train(block)

    core = Slow(1)

    def visit(first):
        for value in range(first, first + 1280, 10):
            core.observe(np.arange(value, value + 10)[:, None])

    threads = [threading.Thread(target=visit, args=(first,)) for first in (0, 1280)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(core.memory.rows[:2560, 0]) == list(range(2560))
