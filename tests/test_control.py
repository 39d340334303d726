"""The sparse control tasks."""

import math
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gaex.agents import ppo_gaex
from gymnasium.utils.env_checker import check_env

import gaex
from gaex.runs.checkpoints import load_checkpoint
from gaex.training import make_single
from test_training import train

TASKS = ["SparseMountainCar", "SparseCartPoleSwingup", "SparseHalfCheetah", "SwimmerGather"]


def started(task, **options):
    env = gym.make(f"gaex/{task}-v0", **options)
    env.action_space.seed(0)
    env.reset(seed=0)
    return env


def episode(env, policy):
    """The rewards and the infos."""
    observation, steps, ended = env.reset()[0], [], False
    while not ended:
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        steps.append((reward, info))
        ended = terminated or truncated
    return zip(*steps, strict=True)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("task", TASKS)
def test_a_task_is_a_gymnasium_environment_that_shows_what_happens(task, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(pickle.loads(pickle.dumps(started(task).unwrapped)))
    env = started(task, render_mode="rgb_array")
    first = env.render()
    for _ in range(15):
        env.step(np.ones(env.action_space.shape, np.float32))
    assert first.dtype == np.uint8 and (env.render() != first).any()
    for action in (np.full(env.action_space.shape, np.nan), np.zeros(7)):
        with pytest.raises(gaex.InputError, match="finite numbers in the shape"):
            env.unwrapped.step(action)


@pytest.mark.parametrize("task", TASKS)
def test_random_play_is_almost_never_paid(task):
    env, rewards, cells = started(task), [], []
    while len(rewards) < 8000:
        paid, infos = episode(env, lambda _: env.action_space.sample())
        rewards, cells = [*rewards, *paid], [*cells, *(info["cell"] for info in infos)]
        assert len(paid) <= 500
    assert not any(rewards)
    assert np.min(cells) >= 0 and len(np.unique(cells, axis=0)) > 3


def test_rocking_the_car_reaches_the_goal_and_driving_at_it_does_not():
    env = started("SparseMountainCar")
    rewards, _ = episode(env, lambda seen: np.sign(seen[1:]))
    assert sum(rewards) == rewards[-1] == 1 and len(rewards) < 200
    rewards, _ = episode(env, lambda _: [1e3])
    assert rewards == (0,) * 500


@pytest.mark.parametrize(
    ("x", "angle", "reward", "ends"),
    [(0, 0.6, 1, False), (0, 0.7, 0, False), (0, math.tau, 1, False), (3.1, 0, 0, True)],
)
def test_the_pole_pays_while_it_is_upright_on_the_track(x, angle, reward, ends):
    env = started("SparseCartPoleSwingup").unwrapped
    env.cart.state = np.array((x, 0, angle, 0.0))
    assert env.step([0.0])[1:3] == (reward, ends)


def test_the_cart_is_pushed_with_up_to_ten_newtons():
    env, speeds = started("SparseCartPoleSwingup").unwrapped, []
    for action in (-0.5, 1.0, 4.0):
        env.cart.state = np.array((0, 0, math.pi, 0))
        speeds.append(env.step([action])[0][1])
    # A hanging rod of 0.1 kg adds a quarter of its mass to the cart's.
    np.testing.assert_allclose(speeds, 0.05 * np.array((-5, 10, 10)) / 3.025, rtol=1e-5)


@pytest.mark.parametrize(("x", "reward"), [(4.9, 0), (5.1, 1), (-5.1, 0)])
def test_the_cheetah_is_paid_beyond_five_metres(x, reward):
    env = started("SparseHalfCheetah").unwrapped
    env.set_state(np.r_[x, env.init_qpos[1:]], env.init_qvel)
    observation, paid, *_ = env.step(np.ones(6))
    assert paid == reward and observation[0] == pytest.approx(x, abs=0.01) and env.dt == 0.01


def test_the_swimmer_senses_and_takes_what_is_near():
    env = started("SwimmerGather").unwrapped
    assert len(np.unique(env.places, axis=0)) == 16 and env.worths.sum() == 0 and env.dt == 0.05
    env.set_state(np.array((0, 0, math.pi / 2, 0, 0)), np.zeros(5))  # it faces up
    env.places = np.array([(0.9, 0), (0, -0.5), (0.5, 0.5), (3, 0.001), (5, 0.001), (-0.001, 1.5), (0, -2), (0, 6.5)])
    env.worths = np.array((1, 1, -1, 1, 1, -1, 1, 1.0))
    observation, reward, terminated, _, _ = env.step(np.zeros(2))
    expected = np.zeros(20)
    expected[0], expected[15] = 0.5, 0.75
    np.testing.assert_allclose(observation[10:], expected, atol=1e-3)
    assert (reward, terminated, len(env.places), env.step(np.zeros(2))[1]) == (1, False, 5, 0)


def test_walls_stop_the_swimmer():
    env = started("SwimmerGather").unwrapped
    env.set_state(np.array((6.9, 0, 0, 0, 0)), np.array((5.0, 0, 0, 0, 0)))
    assert max(env.step(np.zeros(2))[4]["x_position"] for _ in range(20)) < 7.1


def test_a_repeated_action_is_that_many_steps_of_the_task():
    args = ppo_gaex.Args.parse(["--env-id", "Pendulum-v1", "--action-repeat", "4"])
    held, plain = ppo_gaex.make_env(args), gym.make("Pendulum-v1")
    held.reset(seed=0)
    plain.reset(seed=0)
    observation, reward, *_ = held.step([1.0])
    steps = [plain.step([1.0]) for _ in range(4)]
    assert np.array_equal(observation, steps[-1][0]) and reward == pytest.approx(sum(step[1] for step in steps))


@pytest.mark.parametrize(("env_id", "length"), [("Pendulum-v1", 200), ("Freeway", 2044)])
def test_ppo_counts_every_step_of_a_repeated_action(env_id, length, tmp_path):
    flags = f"--env-id {env_id} --action-repeat 10 --num-envs 1 --num-steps 220 --epochs 1 --minibatches 2"
    train(ppo_gaex, tmp_path, f"{flags} --total-timesteps 2200")
    first = pd.read_csv(tmp_path / "episodes.csv").iloc[0]
    assert first["step"] == first["length"] == pytest.approx(length, abs=10)
    assert load_checkpoint(tmp_path)["step"] == 2200


def test_a_maze_reports_cells_that_lie_in_its_corridors():
    env = make_single(ppo_gaex.Args.parse(["--env-id", "PointMaze_Large-v3"]))
    walls = np.array(env.get_wrapper_attr("maze").maze_map) == 1
    _, x, y = np.array([env.reset(seed=seed)[1]["cell"] for seed in range(40)]).T // 4
    assert not walls[y, x].any() and len(set(zip(x, y, strict=True))) > 15
