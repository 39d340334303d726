import pickle
import subprocess
import sys
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import gaex
from gaex import AbstractState, AddBonus, FrameStack, GAEXBonus, SimHashBonus, StateCountBonus, abstract_state
from gaex.features.flattening import Flattener
from toys import Counter, Picture, PixelCounter, Recorder

FEATURE_BONUSES = [GAEXBonus, gaex.RNDBonus, SimHashBonus, StateCountBonus, gaex.ConstantBonus]


def play(env, steps, seed=0):
    env.reset(seed=seed)
    env.action_space.seed(seed)
    results = []
    for _ in range(steps):
        results.append(env.step(env.action_space.sample()))
        if results[-1][2] or results[-1][3]:
            env.reset()
    return results


def bonuses(env, steps, seed=0):
    return [info["intrinsic_reward"] for *_, info in play(env, steps, seed)]


def test_a_wrapper_loads_no_torch_emulator_or_plotting():
    program = """
import sys, gaex
assert not {"torch", "ale_py", "nes_py", "matplotlib"} & set(sys.modules)
env = gaex.GAEXBonus(gaex.AbstractState(gaex.make_atari("Venture")))
env.reset(seed=0)
for _ in range(300):
    observation, reward, *_, info = env.step(2)
assert observation.shape == (4, 84, 84) and reward == info["intrinsic_reward"] != 0
assert not {"torch", "gaex.training", "gaex.runs"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("weight", [1.0, 0.0, 2.5])
def test_reward_is_the_weighted_sum_of_its_reported_parts(weight):
    env = AddBonus(Counter(), Recorder(3, beta=2.0), extrinsic_weight=weight)
    env.reset()
    _, reward, *_, info = env.step(0)
    assert env.bonus.rows == [[0, 1, 1]]
    assert (info["extrinsic_reward"], info["intrinsic_reward"], reward) == (1.0, 5.0, weight + 5.0)


@pytest.mark.parametrize("weights", [(0.0, 1.0), (1.0, 0.0)])
def test_stacked_bonuses_add_up_and_keep_the_true_reward(weights):
    inner = gaex.ConstantBonus(Counter(), beta=0.25, extrinsic_weight=weights[0])
    (_, reward, *_, info), *_ = play(gaex.ConstantBonus(inner, beta=0.5, extrinsic_weight=weights[1]), 1)
    assert (reward, info["intrinsic_reward"], info["extrinsic_reward"]) == (0.75, 0.75, 1.0)


def test_seeds_and_options_reach_the_environment():
    _, info = GAEXBonus(AbstractState(FrameStack(PixelCounter()))).reset(seed=7, options={"a": 1})
    assert (info["seed"], info["options"]) == (7, "{'a': 1}")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("wrapper", FEATURE_BONUSES)
def test_check_env(wrapper, frozen):
    env = wrapper(gym.make("CartPole-v1"), frozen=frozen)
    check_env(env, skip_render_check=True)
    assert env.spec.nondeterministic != frozen


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_env_on_the_chain_and_on_atari():
    check_env(gym.make("gaex/ChainMDP-v0", n=5).unwrapped)
    check_env(GAEXBonus(AbstractState(gaex.make_atari("Venture"))), skip_render_check=True)


def atari_with(features, bonus, **options):
    return lambda: bonus(features(gaex.make_atari("Breakout", screen=True, sticky_actions=0.25)), **options)


@pytest.mark.parametrize(
    "make",
    [
        *(lambda wrapper=wrapper: wrapper(gym.make("CartPole-v1"), beta=3.0, seed=4) for wrapper in FEATURE_BONUSES),
        lambda: AddBonus(gym.make("CartPole-v1"), gaex.SimHash(4, bits=7), extrinsic_weight=0.5),
        atari_with(AbstractState, GAEXBonus, recipe="paper"),
        atari_with(gaex.BassFeatures, SimHashBonus),
        atari_with(gaex.PixelFeatures, gaex.PixelRNDBonus),
    ],
)
def test_specs_and_pickles_give_the_same_environment(make):
    env = make()
    remade = gym.make(deepcopy(env.spec))  # a spec holds the core that it was given, not a copy
    assert [step[1] for step in play(remade, 300)] == [step[1] for step in play(env, 300)]
    twin = pickle.loads(pickle.dumps(env))
    assert bonuses(twin, 300, seed=1) == bonuses(env, 300, seed=1)


@pytest.mark.parametrize("wrapper", [GAEXBonus, SimHashBonus, gaex.RNDBonus])
@pytest.mark.parametrize(
    ("env_id", "width"),
    [
        ("Pendulum-v1", 3),
        ("FrozenLake-v1", 16),
        ("Blackjack-v1", 45),
        ("minigrid:MiniGrid-DoorKey-5x5-v0", 4 + 7 * 7 * 3),
        ("Hopper-v5", 11),
    ],
)
def test_real_environments(wrapper, env_id, width):
    env = wrapper(gym.make(env_id))
    paid = bonuses(env, 400)
    assert env.bonus.feature_dim == width
    assert np.isfinite(paid).all() and len(set(paid)) > 3


def test_minigrid_images():
    from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

    pictured = RGBImgPartialObsWrapper(gym.make("MiniGrid-Empty-5x5-v0"))
    in_a_dict = bonuses(StateCountBonus(AbstractState(pictured, key="image")), 50)
    assert AbstractState(pictured).feature_dim == 148 + 4
    assert in_a_dict == bonuses(StateCountBonus(AbstractState(ImgObsWrapper(pictured))), 50)
    assert len(set(in_a_dict)) > 2


def test_flattening_agrees_with_gymnasium():
    spaces = gym.spaces
    parts = (spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.MultiBinary(2))
    space = spaces.Dict(a=spaces.Tuple(parts), b=spaces.Box(0, 1, (2, 2)), c=spaces.Box(0, 1, ()))
    space.seed(0)
    samples = [space.sample() for _ in range(5)]
    batch = gym.vector.utils.concatenate(space, samples, gym.vector.utils.create_empty_array(space, 5))
    np.testing.assert_array_equal(Flattener(space)(batch), [spaces.flatten(space, sample) for sample in samples])
    np.testing.assert_array_equal(Flattener(space)(samples[0])[0], spaces.flatten(space, samples[0]))


@pytest.mark.parametrize("axes", ["hw", "dhw", "hwd", "hwc", "chw", "dhwc", "dchw"])
@pytest.mark.parametrize("colours", [1, 3])
def test_abstract_state_reads_every_layout(rng, axes, colours):
    grey = rng.integers(256, size=(2, 4 if "d" in axes else 1, 30, 40), dtype=np.uint8)
    full = np.repeat(grey[..., None], colours if "c" in axes else 1, axis=-1)
    missing = [axis for axis in "dc" if axis not in axes]
    ordered = full.transpose(0, *(1 + "dhwc".index(axis) for axis in (*axes, *missing)))
    pictures = ordered.reshape(ordered.shape[: 1 + len(axes)])
    env = AbstractState(Picture(pictures))
    np.testing.assert_array_equal(env.reset()[1]["features"], abstract_state(grey[0]))
    observation, *_, info = env.step(0)
    np.testing.assert_array_equal(info["features"], abstract_state(grey[1]))
    np.testing.assert_array_equal(observation, pictures[1])


def test_three_stacked_grey_frames_are_not_taken_for_rgb():
    env = AbstractState(FrameStack(PixelCounter(), 3))
    env.reset()
    stack, *_, info = env.step(0)
    np.testing.assert_array_equal(info["features"], abstract_state(stack))


def test_frame_stack_holds_distinct_frames_as_gymnasium_would():
    ours = FrameStack(PixelCounter(), 4)
    theirs = gym.wrappers.FrameStackObservation(gym.wrappers.TransformObservation(PixelCounter(), np.copy, None), 4)
    np.testing.assert_array_equal(ours.reset()[0], theirs.reset()[0])
    stacks = [[step[0] for step in play(env, 30)] for env in (ours, theirs)]
    np.testing.assert_array_equal(*stacks)
    assert max(len(set(stack[:, 0, 3])) for stack in stacks[0]) == 4


def test_a_frozen_wrapper_leaves_a_shared_bonus_alone():
    training = StateCountBonus(gaex.ChainMDP(5), beta=1.0)
    evaluation = AddBonus(gaex.ChainMDP(5), training.bonus, frozen=True)
    for env in (training, evaluation):
        env.reset()
    assert [env.step(0)[4]["intrinsic_reward"] for env in (training, evaluation, evaluation, training)] == (
        pytest.approx([1, 1, 1, 0.5**0.5])
    )


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (lambda: GAEXBonus(PixelCounter()), "AbstractState"),
        (lambda: AbstractState(Counter()), "not images"),
        (lambda: AbstractState(Picture(np.zeros((1, 50, 50), np.float32))), "uint8"),
        (lambda: AbstractState(Picture(np.zeros((1, 2, 5, 50, 50), np.uint8))), "axes="),
        (lambda: gaex.BassFeatures(PixelCounter()), "screen=True"),
        (lambda: gaex.LearnedHashBonus(AbstractState(PixelCounter())), "PixelFeatures"),
        (lambda: AddBonus(Counter(), gaex.GAEX(5)), "3 features.*built for 5"),
        (lambda: AddBonus(Counter(), gaex.GAEX), "bonus core"),
        (lambda: GAEXBonus(Counter(), betta=1), "betta"),
        (lambda: GAEXBonus(Counter(), recipe="papr"), "Did you mean 'paper'"),
        (lambda: GAEXBonus(Counter(), extrinsic_weight=float("nan")), "extrinsic_weight"),
        (lambda: SimHashBonus(gym.make("Pendulum-v1"), state_action=True), "Discrete actions"),
        (lambda: GAEXBonus(gym.make_vec("CartPole-v1", 2)), "gaex.vector"),
        (lambda: gaex.vector.GAEXBonus(Counter()), "gaex.GAEXBonus"),
        (lambda: FrameStack(Counter(), 0), "size"),
    ],
)
def test_wrong_use_names_its_cause(wrap, words):
    with pytest.raises((ValueError, TypeError), match=words):
        wrap()
