"""Every space is used whole, or refused by name."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gaex.agents import dqn_gaex_chain, ppo_gaex
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

import gaex
from gaex.experiments.evaluate import evaluate
from gaex.features.flattening import has_image, parts_of
from gaex.runs.checkpoints import load_checkpoint
from gaex.sb3 import VecBonus
from gaex.training import PolicyInputs
from test_training import TINY_PPO, train
from test_vector_wrappers import copied, plain, single_history, vector_histories
from toys import Picture, Recorder

IMAGE = spaces.Box(0, 255, (30, 30, 3), np.uint8)
NO_ROW = [spaces.Graph(spaces.Discrete(2), None), spaces.Sequence(IMAGE), spaces.OneOf([spaces.Discrete(2), IMAGE])]


class Noise(gym.Env):
    """Shows samples of a space, and refuses any action outside its own."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space, self.action_space = observation_space, action_space or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


def draw_space(rng, depth=0):
    shape, start = tuple(rng.integers(1, 4, rng.integers(3)).tolist()), int(rng.integers(-5, 6))
    leaves = [
        lambda: spaces.Box(-1, 1, shape, rng.choice([np.float16, np.float32, np.float64])),
        lambda: spaces.Box(np.full(shape, 1e7), np.full(shape, 1e7 + 0.4), dtype=np.float64),
        lambda: spaces.Box(2**32, 2**32 + 9, shape, np.int64),
        lambda: spaces.Box(0, 9, shape, rng.choice([np.uint8, np.int8, np.int32])),
        lambda: spaces.Box(0, 1, shape, bool),
        lambda: spaces.Discrete(4, start=start),
        lambda: spaces.MultiDiscrete(np.full(shape or 2, 3), start=np.full(shape or 2, start)),
        lambda: spaces.MultiBinary(shape or 3),
        lambda: spaces.Text(4),
        lambda: spaces.Box(0, 255, [(50, 50), (30, 30, 3), (3, 30, 30), (2, 20, 20, 3)][rng.integers(4)], np.uint8),
    ]
    if depth == 2 or (depth and rng.random() < 0.7):
        return leaves[rng.integers(len(leaves))]()
    children = [draw_space(rng, depth + 1) for _ in range(rng.integers(1, 4))]
    return spaces.Tuple(children) if rng.random() < 0.5 else spaces.Dict(dict(zip("abc", children, strict=False)))


def replaced(observation, path, value):
    if not path:
        return value
    inner = replaced(observation[path[0]], path[1:], value)
    if isinstance(observation, dict):
        return observation | {path[0]: inner}
    return (*observation[: path[0]], inner, *observation[path[0] + 1 :])


def another(space, usual):
    while True:
        value = space.sample()
        if value != usual if isinstance(value, str) else np.abs(np.float64(value) - usual).max() > 0.01:
            return value


@pytest.mark.parametrize("seed", range(60))
def test_a_change_in_any_part_reaches_the_bonus_and_the_policy(seed):
    space = draw_space(np.random.default_rng(seed))
    space.seed(seed)
    noise, inputs, usual = Noise(space), PolicyInputs(space), space.sample()
    env = gaex.StateCountBonus(gaex.AbstractState(noise) if has_image(space) else noise, beta=1.0)
    inputs.adapt([usual])

    def shown(observation):
        noise.step = lambda action: (observation, 0.0, False, False, {})
        return env.step(0)[1], b"".join(array.tobytes() for array in inputs(observation))

    env.reset()
    (_, usual_input), (second_bonus, _) = shown(usual), shown(usual)
    assert second_bonus < 1
    for part in parts_of(space):
        value = another(part.space, part.of(usual))
        bonus, policy_input = shown(replaced(usual, part.path, value))
        assert bonus == 1 and policy_input != usual_input, part


@pytest.mark.parametrize("odd", NO_ROW, ids=lambda space: type(space).__name__)
@pytest.mark.parametrize("beside", [IMAGE, spaces.Discrete(2)])
def test_spaces_with_no_fixed_row_are_refused_by_name(odd, beside):
    space = spaces.Dict(usual=beside, odd=odd)
    wrap = gaex.AbstractState if beside is IMAGE else gaex.GAEXBonus
    for refusing in (lambda: wrap(Noise(space)), lambda: PolicyInputs(space)):
        with pytest.raises(gaex.InputError, match=rf"observation\['odd'\] is a {type(odd).__name__}"):
            refusing()


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 1, (4, 10, 10, 7), bool), spaces.Box(0, 1, (50, 50), np.uint8), spaces.Box(0, 1, (100, 30))]
)
def test_large_grids_and_tables_are_not_images(space):
    assert gaex.GAEXBonus(Noise(space)).bonus.feature_dim == PolicyInputs(space).width == spaces.flatdim(space)


def test_a_value_outside_a_discrete_space_is_refused():
    env = Noise(spaces.Discrete(3, start=1))
    env.step = lambda action: (0, 0.0, False, False, {})
    with pytest.raises(gaex.InputError, match="outside its space"):
        gaex.GAEXBonus(env).step(0)


@pytest.mark.parametrize("wrapper", [gaex.AbstractState, gaex.PixelFeatures, partial(gaex.BassFeatures, axes="hwc")])
def test_rgba_is_read_as_colour(rng, wrapper):
    pictures = rng.integers(256, size=(2, 64, 64, 4), dtype=np.uint8)
    pictures[0], pictures[..., 3] = 255, 255
    with_alpha, without = wrapper(Picture(pictures)), wrapper(Picture(pictures[..., :3]))
    for env in (with_alpha, without):
        env.reset()
    np.testing.assert_array_equal(with_alpha.step(0)[4]["features"], without.step(0)[4]["features"])


def test_a_stack_of_rgb_frames_from_stable_baselines3(rng):
    pictures = rng.integers(256, size=(4, 40, 40, 3), dtype=np.uint8)
    single = gaex.AbstractState(gaex.FrameStack(Picture(pictures), 3))
    venv = VecBonus(VecFrameStack(DummyVecEnv([lambda: Picture(pictures)]), 3), Recorder(148))
    for env in (single, venv):
        env.reset()
    for _ in range(3):
        venv.step(np.zeros(1, int))
        assert venv.bonus.rows[-1] == single.step(0)[4]["features"].tolist()


def with_goal(i):
    class Located(gym.Wrapper):
        def reset(self, **options):
            observation, _ = self.env.reset(**options)
            return observation, {"place": observation["goal"]}

        def step(self, action):
            observation, *outcome, _ = self.env.step(action)
            return observation, *outcome, {"place": observation["goal"]}

    space = spaces.Dict(goal=spaces.Box(0, 1e6, (2,)), rest=spaces.Box(0, 1e6, (1,)))
    return Located(gym.wrappers.TransformObservation(copied(plain(i)), lambda x: {"goal": x[1:], "rest": x[:1]}, space))


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("choice", ["goal", "place", lambda seen, info: [seen["goal"][0], info["place"][1]]])
def test_users_say_what_counts_as_new(mode, choice):
    expected = [
        single_history(gaex.AddBonus(gaex.Features(with_goal(i), choice, feature_dim=2), Recorder(2))) for i in (0, 1)
    ]
    assert [row for row, *_ in expected[0][:2]] == [[1, 1], [1, 2]] and gaex.Features(
        with_goal(0), choice
    ).feature_dim == 2
    envs = SyncVectorEnv([partial(with_goal, i) for i in (0, 1)], autoreset_mode=mode)
    envs = gaex.vector.AddBonus(gaex.vector.Features(envs, choice, feature_dim=2), Recorder(2))
    assert vector_histories(envs, mode) == expected


def test_an_unknown_key_is_named():
    with pytest.raises(gaex.InputError, match=r"'gaol'.*\['goal', 'rest', 'place'\]"):
        gaex.Features(with_goal(0), "gaol")


@pytest.fixture
def register():
    def register(*arguments):
        gym.register("Noise-v0", partial(Noise, *arguments), max_episode_steps=5)
        return "--env-id Noise-v0 --total-timesteps 64"

    yield register
    del gym.registry["Noise-v0"]


@pytest.mark.parametrize(
    ("script", "actions"),
    [
        (dqn_gaex_chain, spaces.Discrete(3, start=1)),
        (dqn_gaex_chain, spaces.Discrete(2, start=-7)),
        (ppo_gaex, spaces.Discrete(3, start=1)),
        (ppo_gaex, spaces.Box(2, 2.1, (2, 2), np.float64)),
        (ppo_gaex, spaces.Box(-0.1, 0.1, (1,), np.float16)),
        (ppo_gaex, spaces.Box(1, 3, (2,), np.int32)),
    ],
)
def test_only_legal_actions_are_sent(tmp_path, register, script, actions):
    rows = train(script, tmp_path, register(spaces.Discrete(2), actions) + f" {TINY_PPO}" * (script is ppo_gaex))
    assert len(rows) > 5 and len(evaluate(tmp_path, 2)) == 2


def test_the_chain_script_refuses_observations_that_it_would_merge(tmp_path, register):
    with pytest.raises(gaex.InputError, match="would round"):
        train(dqn_gaex_chain, tmp_path, register(spaces.Box(1e7, 1e7 + 0.4, (2,), np.float64)))


@pytest.mark.parametrize("script", [dqn_gaex_chain, ppo_gaex])
@pytest.mark.parametrize("actions", [spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2), spaces.Dict(a=IMAGE)])
def test_other_actions_are_refused_by_name(tmp_path, register, script, actions):
    with pytest.raises(gaex.InputError, match=f"not {type(actions).__name__}"):
        train(script, tmp_path, register(spaces.Discrete(2), actions))


@pytest.mark.parametrize(
    ("flags", "width", "channels"), [("", 148 + 2, 3), ("--features cue", 2, 3), ("--plain-view", 148, 1)]
)
def test_an_image_with_a_vector_in_a_script(tmp_path, register, flags, width, channels):
    train(ppo_gaex, tmp_path, f"{register(spaces.Dict(camera=IMAGE, cue=spaces.Discrete(2)))} {TINY_PPO} {flags}")
    parts = load_checkpoint(tmp_path)["parts"]
    assert parts["bonus"]["settings"]["feature_dim"] == width and len(evaluate(tmp_path, 1)) == 1
    assert parts["network"]["trunk.layers.0.weight"].shape[1] == 16 * channels
    assert ("beside.weight" in parts["network"]) == (channels == 3)


@pytest.mark.parametrize("in_a_dict", [False, True])
def test_the_plain_view_takes_a_large_grid_of_bytes_as_an_image(tmp_path, register, in_a_dict):
    grid = spaces.Box(0, 1, (50, 50), np.uint8)
    train(ppo_gaex, tmp_path, f"{register(spaces.Dict(grid=grid) if in_a_dict else grid)} {TINY_PPO} --plain-view")
    assert load_checkpoint(tmp_path)["parts"]["bonus"]["settings"]["feature_dim"] == 148


def test_ppo_learns_from_the_vector_beside_an_image(tmp_path, register):
    class Cue(Noise):
        def reset(self, **options):
            self.cue = int(self.np_random.integers(2))
            return {"camera": np.zeros(IMAGE.shape, np.uint8), "cue": self.cue}, {}

        def step(self, action):
            reward = float(action == self.cue)
            return self.reset()[0], reward, True, False, {}

    gym.register("Noise-v0", partial(Cue, spaces.Dict(camera=IMAGE, cue=spaces.Discrete(2))))
    train(ppo_gaex, tmp_path, f"--env-id Noise-v0 --total-timesteps 640 --learning-rate 0.003 {TINY_PPO} --epochs 2")
    assert evaluate(tmp_path, 50).mean() > 0.8
