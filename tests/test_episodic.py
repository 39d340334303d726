"""The default bonus's episodic factor."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import DummyVecEnv

import gaex
from gaex.bonuses.parts.episodic import EpisodicFactor
from gaex.sb3 import VecBonus
from gaex.training import EpisodeTracker, make_player

TWO = gym.spaces.Discrete(2)


def factors(core, episode, frozen=False):
    tracker = gaex.Tracker(core, 1, TWO, frozen=frozen)
    tracker.begin([0], episode[:1])
    return np.concatenate([tracker.record([0], [0], row[None]) for row in episode[1:]])[:, -1]


def first_visits(places):
    return np.array([place not in places[:step] for step, place in enumerate(places)][1:])


def walk(rng, steps=60):
    """The places of a walk on a ring, and a view of each that changes little from one to the next."""
    places = np.cumsum(rng.choice([-1, 0, 1], steps // 3).repeat(3)) % 40
    return places.tolist(), ((places[:, None] - np.arange(40)) % 40 < 12).astype(np.float32)


def test_by_hand(every_vector_width):
    factor = EpisodicFactor(3, np.random.default_rng(0))
    # Over 10 steps: a walk with steps of 2, noise with steps of 1, and a feature that has never moved.
    factor.changes[:] = 40, 10, 0, 80, 10, 0, 10
    unit = 0.3 * np.hypot(1, 0.07)
    states = np.float32([[0, 0, 0], [0.3, 0, 0], [0.3, 1, 0], [9, 1, 0], [0.3, 0, 0], [0.3, 0, 0.01]])
    memory, envs = factor.new_memory(2), np.ones(6, int)
    factor.begin(envs[:1], states[:1], memory)
    codes = factor.visit(envs[1:], states[1:], memory, learns=True)
    assert codes[:, -1] == pytest.approx([(0.15 / unit) ** 2, (0.07 / unit) ** 2, 1, 0, 1], rel=1e-5)
    assert codes[:, :-1].tolist() == states[1:].tolist()
    one_step, two_steps = np.diff(states, axis=0)[1:], states[2:] - states[:-2]
    added = np.concatenate((np.square(one_step).sum(0), np.square(two_steps).sum(0), [4]))
    assert factor.changes == pytest.approx(np.add([40, 10, 0, 80, 10, 0, 10], added), rel=1e-5)


@pytest.mark.parametrize("offset", [np.float32(0), np.float64(1e12)])
def test_it_marks_first_visits_where_states_repeat(rng, offset, every_vector_width):
    core = gaex.GAEX(40)
    for _ in range(12):
        places, views = walk(rng)
        paid, first = factors(core, views + offset), first_visits(places)
        assert not paid[~first].any() and paid[first].min() > 0.01
    assert paid[first].mean() > 0.9


def test_noise_is_not_news(rng):
    """Every view is new in its bytes: all have noise, and half have 20 more features of static."""
    core = gaex.GAEX(60)
    new, old = [], []
    for episode in range(60):
        places, views = walk(rng)
        static = 9 * rng.random((60, 20)) * (rng.random((60, 1)) < 0.5)
        paid = factors(core, np.hstack((views + 0.01 * rng.standard_normal(views.shape), static)))
        if episode >= 40:
            new += paid[first_visits(places)].tolist()
            old += paid[~first_visits(places)].tolist()
    assert np.mean(new) > 0.9 and np.mean(old) < 0.25


def test_units_do_not_matter(rng):
    episodes = np.cumsum(rng.standard_normal((4, 200, 2)), axis=1)
    plain, stretched = gaex.GAEX(2), gaex.GAEX(2)
    for episode in episodes:
        last = factors(plain, episode), factors(stretched, episode * [1e-3, 1e5])
    np.testing.assert_allclose(*last, atol=1e-3)
    assert 0.3 < last[0].mean() < 0.95


def test_an_endless_episode_starts_afresh():
    there_and_back = np.concatenate((np.arange(1500), np.arange(1499)[::-1]))[:, None].astype(np.float32)
    paid = factors(gaex.GAEX(1), there_and_back)
    assert paid[:1499].all() and not paid[1499:1970].any() and paid[1980:].all()


def test_a_frozen_wrapper_remembers_its_episode_and_teaches_nothing(rng):
    core, (places, views) = gaex.GAEX(40), walk(rng)
    assert (factors(core, views, frozen=True) > 0).tolist() == first_visits(places).tolist()
    assert not core.factor.changes.any() and not core.blocks.filled


def test_the_bonus_is_the_product_centred(rng):
    env = gaex.GAEXBonus(gaex.ChainMDP(30))
    paid = []
    for _ in range(300):
        env.reset()
        paid.append([env.step(action)[4]["intrinsic_reward"] for action in rng.integers(2, size=38)])
    paid, core = np.ravel(paid), env.bonus
    assert not paid[:127].any() and abs(paid[3000:].mean()) < 0.1 * paid[3000:].std()

    env.frozen = True
    env.reset()
    state, _, _, _, there = env.step(1)
    assert there["intrinsic_reward"] == pytest.approx(core.score(state[None])[0]) and core.centre > 0
    assert env.step(0)[4]["intrinsic_reward"] == pytest.approx(-core.centre)
    halved = np.append(state, np.float32(0.5))[None]
    expected = 0.5 * (there["intrinsic_reward"] + core.centre) - core.centre
    for codes in (halved, torch.as_tensor(halved)):
        assert float(core.score_encoded(codes)[0]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("make", [lambda: gaex.ChainMDP(12), lambda: gym.make("FrozenLake-v1")])
def test_whole_episodes_earn_what_their_steps_do(rng, make):
    player = make_player(make())
    episodes = EpisodeTracker(gaex.GAEX(player.feature_dim, beta=2.0), player)
    steps = gaex.Tracker(gaex.GAEX(player.feature_dim, beta=2.0), 1, TWO)
    for episode in player.play(lambda states: np.zeros(len(states), int), 1.0, 60, rng, 99, lambda _: False):
        features = player.features(episode.marks)
        steps.begin([0], features[:1])
        codes = np.concatenate([steps.record([0], [0], row[None]) for row in features[1:]])
        paid = episodes.score(episodes.record(episode))
        np.testing.assert_allclose(paid, steps.bonus.score_encoded(codes), atol=1e-6)
    assert paid.std() > 0


class Ending(gym.Env):
    """Ends at its first step."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), TWO

    def __init__(self, reward, terminates):
        self.outcome = reward, terminates, not terminates

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), *self.outcome, {}


def bonus_of_an_end(form, make, core, **options):
    if form == "sb3":
        envs = VecBonus(DummyVecEnv([make]), core, frozen=True, **options)
        envs.reset()
        return envs.step(np.zeros(1, int))[3][0]["intrinsic_reward"]
    if form == "single":
        env, action = gaex.AddBonus(make(), core, frozen=True, **options), 0
    else:
        envs = gym.vector.SyncVectorEnv([make], autoreset_mode=form)
        env, action = gaex.vector.AddBonus(envs, core, frozen=True, **options), np.zeros(1, int)
    env.reset()
    return np.ravel(env.step(action)[4]["intrinsic_reward"])[0]


@pytest.mark.parametrize("form", ["single", "sb3", "NextStep", "SameStep"])
@pytest.mark.parametrize(
    ("reward", "terminates", "episodic", "options", "steps"),
    [
        (0.0, True, True, {}, 100),
        (-1.0, True, True, {"death_steps": 20}, 20),
        (1.0, True, True, {"extrinsic_weight": 0}, 100),
        (1.0, True, True, {}, 0),
        (0.0, False, True, {}, 0),
        (0.0, True, False, {}, 0),
    ],
)
def test_a_wrapper_charges_for_an_end_without_reward(rng, form, reward, terminates, episodic, options, steps):
    core = gaex.GAEX(1, beta=2.0, episodic=episodic)
    core.observe(rng.random((1000, 1)))
    paid = bonus_of_an_end(form, partial(Ending, reward, terminates), core, **options)
    assert core.centre > 0.1 and paid == pytest.approx(core.score([[1.0]])[0] - steps * 2 * core.centre, abs=1e-4)


def test_any_actions_will_do():
    env = gym.wrappers.TransformAction(gaex.ChainMDP(5), lambda action: action["move"], gym.spaces.Dict(move=TWO))
    env = gaex.GAEXBonus(env)
    env.reset()
    assert env.step({"move": 1})[4]["intrinsic_reward"] == 0


def test_the_published_recipes_have_no_factor():
    assert gaex.Tracker(gaex.GAEX(3, recipe="paper"), 1, TWO).example_code().shape == (3,)
    with pytest.raises(gaex.InputError, match="as published"):
        gaex.GAEX(3, recipe="paper", episodic=True)


def test_an_unknown_environment_is_refused():
    with pytest.raises(ValueError, match="numbered from 0"):
        gaex.Tracker(gaex.GAEX(1), 2, TWO).record([2], [0], [[0.0]])
