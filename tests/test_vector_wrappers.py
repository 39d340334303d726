"""Every vector form must agree with the single wrappers, in every autoreset mode."""

from functools import partial

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import gaex
from gaex import vector
from toys import Counter, PixelCounter, Recorder, StepRecorder

STEPS = 20


def action_for(steps_taken):
    return steps_taken % 3


def single_history(env):
    """Each step's row, bonus and reward."""
    env.reset()
    history = []
    for t in range(STEPS):
        _, reward, terminated, truncated, info = env.step(action_for(t))
        history.append((env.bonus.rows[-1], info["intrinsic_reward"], reward))
        if terminated or truncated:
            env.reset()
    return history


def vector_histories(envs, mode):
    histories, resetting = [[] for _ in range(envs.num_envs)], np.zeros(envs.num_envs, bool)
    envs.reset()
    while min(map(len, histories)) < STEPS:
        envs.bonus.rows.clear()
        _, rewards, terminated, truncated, info = envs.step(np.array([action_for(len(h)) for h in histories]))
        assert not rewards[resetting].any()
        for env, row in zip(np.flatnonzero(~resetting), envs.bonus.rows, strict=True):
            histories[env].append((row, info["intrinsic_reward"][env], rewards[env]))
        ended = terminated | truncated
        if mode == AutoresetMode.NEXT_STEP:
            resetting = ended
        elif mode == AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    envs.close()
    return [history[:STEPS] for history in histories]


def copied(env):
    """Gymnasium keeps a final observation by reference, so its own vector envs need a fresh array."""
    return gym.wrappers.TransformObservation(env, np.copy, None)


def plain(i):
    return copied(Counter(i))


def pixels(i):
    return copied(PixelCounter(i))


def abstracted(i):
    return gaex.AbstractState(gaex.FrameStack(PixelCounter(i)))


def stacked_outside(envs):
    return vector.AbstractState(vector.FrameStack(envs))


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(("kind", "count"), [(SyncVectorEnv, 1), (SyncVectorEnv, 3), (AsyncVectorEnv, 2)])
@pytest.mark.parametrize("core", [Recorder, StepRecorder])
@pytest.mark.parametrize(
    ("single", "inside", "outside", "width"),
    [(plain, plain, None, 3), (abstracted, abstracted, None, 148), (abstracted, pixels, stacked_outside, 148)],
)
def test_vector_equals_single(mode, kind, count, core, single, inside, outside, width):
    envs = kind([partial(inside, i) for i in range(count)], autoreset_mode=mode)
    envs = vector.AddBonus(outside(envs) if outside else envs, core(width), extrinsic_weight=2)
    expected = [single_history(gaex.AddBonus(single(i), core(width), extrinsic_weight=2)) for i in range(count)]
    assert vector_histories(envs, mode) == expected


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_bonuses_inside_and_outside_add_up(mode):
    def inside(i):
        return gaex.ConstantBonus(plain(i), beta=0.25)

    envs = SyncVectorEnv([partial(inside, i) for i in range(2)], autoreset_mode=mode)
    envs = vector.AddBonus(vector.ConstantBonus(envs, beta=0.5), Recorder(3), extrinsic_weight=0)
    for history in vector_histories(envs, mode):
        assert all(bonus == reward == sum(row) + 1.25 for row, bonus, reward in history)


@pytest.mark.parametrize("name", ["GAEXBonus", "RNDBonus", "SimHashBonus", "StateCountBonus"])
def test_a_vector_of_one_pays_what_one_env_does(name):
    env = getattr(gaex, name)(gym.make("CartPole-v1"))
    envs = SyncVectorEnv([lambda: gym.make("CartPole-v1")], autoreset_mode=AutoresetMode.SAME_STEP)
    envs = getattr(vector, name)(envs)
    env.reset(seed=0)
    envs.reset(seed=0)
    for t in range(400):
        _, reward, terminated, *_ = env.step(t % 2)
        assert envs.step(np.array([t % 2]))[1] == [reward]
        if terminated:
            env.reset()


def test_dict_observations_in_a_same_step_reset():
    def make():
        return gym.make("minigrid:MiniGrid-Empty-5x5-v0", max_steps=3)

    single = gaex.AddBonus(make(), Recorder(151))
    envs = vector.AddBonus(SyncVectorEnv([make], autoreset_mode=AutoresetMode.SAME_STEP), Recorder(151))
    assert vector_histories(envs, AutoresetMode.SAME_STEP) == [single_history(single)]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_native_atari_env_as_it_comes(mode):
    """It pads with zeros, has integer rewards, leaves garbage in final_obs and shares its metadata."""
    options = {"noop_max": 0, "use_fire_reset": False, "max_num_frames_per_episode": 28}
    native = ale_py.AtariVectorEnv("freeway", 2, autoreset_mode=mode, **options)
    other = AutoresetMode.SAME_STEP if mode == AutoresetMode.NEXT_STEP else AutoresetMode.NEXT_STEP
    ale_py.AtariVectorEnv("freeway", 1, autoreset_mode=other)
    single = gaex.AddBonus(gaex.AbstractState(gaex.make_atari("freeway", noop_max=0, max_frames=28)), Recorder(148))
    expected = single_history(single)
    for history in vector_histories(vector.AddBonus(vector.AbstractState(native), Recorder(148)), mode):
        # ale-py does not pool a game's last frame.
        assert [step for t, step in enumerate(history) if t % 7 < 6] == [s for t, s in enumerate(expected) if t % 7 < 6]
        np.testing.assert_allclose([row for row, *_ in history], [row for row, *_ in expected], atol=0.5)


@pytest.mark.parametrize("make", [lambda: AsyncVectorEnv([partial(pixels, 0)]), lambda: vector.make_atari("Pong", 2)])
def test_send_and_recv_pass_through_the_wrappers(make):
    stepped, sent = (vector.SimHashBonus(vector.AbstractState(make())) for _ in range(2))
    actions = np.ones(sent.num_envs, int)
    for envs in (stepped, sent):
        envs.reset(seed=0)
    for _ in range(12):
        sent.send(actions)
        np.testing.assert_array_equal(sent.recv()[1], stepped.step(actions)[1])
    stepped.close()
    sent.close()


def test_the_caller_keeps_its_reset_mask():
    envs = vector.StateCountBonus(SyncVectorEnv([partial(plain, 0)] * 2, autoreset_mode=AutoresetMode.DISABLED))
    envs.reset()
    options = {"reset_mask": np.array([True, False])}
    assert envs.reset(options=options)[0][:, 1].tolist() == [2, 1]
    assert "reset_mask" in options
