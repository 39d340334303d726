import ale_py
import gymnasium as gym
import numpy as np
import pytest

import gaex
from gaex.envs.atari import rom_name


@pytest.mark.parametrize(
    ("rom", "spellings"),
    [
        ("venture", ["Venture", "venture", " VENTURE\n", "ALE/Venture-v5", "VentureNoFrameskip-v4"]),
        ("montezuma_revenge", ["montezuma_revenge", "MontezumaRevenge", "Montezuma's Revenge", "Montezuma’s revenge"]),
        ("ms_pacman", ["Ms. Pac-Man", "MsPacmanDeterministic-v4"]),
    ],
)
def test_names_as_people_type_them(rom, spellings):
    assert {rom_name(spelling) for spelling in spellings} == {rom}


@pytest.mark.parametrize("make", [gaex.make_atari, gaex.vector.make_atari])
def test_bad_options(make):
    with pytest.raises(ValueError, match="Did you mean 'Venture'"):
        make("Ventrue")
    for options in (
        {"sticky_actions": 2},
        {"sticky_actions": True},
        {"noop_max": -1},
        {"max_frames": 0},
        {"frame_skip": 1},
    ):
        with pytest.raises(ValueError, match=next(iter(options))):
            make("Pong", **options)
    with pytest.raises(ValueError, match="one player"):
        make("Combat")


def test_frames_equal_gymnasiums(rng):
    gym.register_envs(ale_py)
    theirs = gym.make("ALE/Venture-v5", frameskip=1, repeat_action_probability=0)
    theirs = gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(theirs, noop_max=0), 4)
    ours = gaex.make_atari("Venture", noop_max=0, episodic_life=False)
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for action in rng.integers(18, size=200):
        np.testing.assert_array_equal(ours.step(action)[0], theirs.step(action)[0])


@pytest.mark.parametrize(("game", "options"), [("MontezumaRevenge", {"cells": True}), ("Breakout", {})])
def test_single_and_vector_play_the_same_games(rng, game, options):
    envs = gaex.vector.make_atari(game, 2, noop_max=0, screen=True, **options)
    singles = [gaex.make_atari(game, noop_max=0, screen=True) for _ in range(2)]
    np.testing.assert_array_equal(envs.reset(seed=0)[0], [env.reset(seed=0)[0] for env in singles])
    games = lives = 0
    while games < 3:
        actions = rng.integers(envs.single_action_space.n, size=2)
        stacks, *outcomes, info = envs.step(actions)
        for i, env in enumerate(singles):
            stack, *outcome, seen = env.step(actions[i])
            assert outcome == [values[i] for values in outcomes]
            if outcome[1]:
                final, lives = info["final_info"], lives + 1
                if "episode" in seen:
                    games += 1
                    assert seen["episode"] == {key: final["episode"][key][i] for key in "rl"}
                    # ale-py stops within a game's last step, so that one frame may differ.
                    np.testing.assert_array_equal(info["final_obs"][i][:3], stack[:3])
                else:
                    assert not final.get("_episode", [False] * 2)[i]
                    np.testing.assert_array_equal(info["final_obs"][i], stack)
                    np.testing.assert_array_equal(final["screen"][i], seen["screen"])
                stack, seen = env.reset()
            np.testing.assert_array_equal(stacks[i], stack)
            np.testing.assert_array_equal(info["screen"][i], seen["screen"])
            if options and i == 0:
                assert info["cell"][0].tolist() == seen["cell"].tolist() and info["_cell"].tolist() == [True, False]
    assert lives >= 5 * games


@pytest.mark.parametrize(("game", "count"), [("Venture", 1), ("Venture", 3), ("AirRaid", 2)])
def test_vector_frames_equal_ale_pys_own(rng, game, count):
    """AirRaid has a taller screen, and one watched game of Venture leaves ale-py's vector with none."""
    ours = gaex.vector.make_atari(game, count, noop_max=0, episodic_life=False, cells=True)
    theirs = ale_py.AtariVectorEnv(rom_name(game), count, noop_max=0, use_fire_reset=False)
    ours.reset(seed=0)
    theirs.reset(seed=0)
    for step, actions in enumerate(rng.integers(6, size=(60, count))):
        stacks, expected = ours.step(actions)[0], theirs.step(actions)[0]
        assert step < 2 or np.array_equal(stacks, expected)  # ale-py pads a new stack with zeros
        stacks[:] = 0  # what a caller does to one observation must not reach the next
    assert ours.observation_space == theirs.observation_space and ours.action_space == theirs.action_space


def test_a_lost_life_ends_the_episode_and_the_game_goes_on(rng):
    env = gaex.ConstantBonus(gaex.AbstractState(gaex.make_atari("SpaceInvaders")), beta=0.01)
    whole = gaex.make_atari("SpaceInvaders", episodic_life=False, clip_rewards=False)
    env.reset(seed=3)
    whole.reset(seed=3)
    points, lives_at_ends, info = [], [], {}
    while "episode" not in info:
        action = rng.integers(6)
        stack, reward, terminated, _, info = env.step(action)
        frames, true_reward, *_ = whole.step(action)
        points.append(true_reward)
        assert reward == pytest.approx(np.sign(true_reward) + 0.01)
        np.testing.assert_array_equal(stack[-1], frames[-1])
        if terminated:
            lives_at_ends.append(info["lives"])
            fresh, after = env.reset()
            assert not after["features"][64:].any() and (fresh == fresh[0]).all()
    assert lives_at_ends[:2] == [2, 1] and max(points) > 1
    assert info["episode"] == {"r": sum(points), "l": len(points)}


def test_sticky_actions_are_off_unless_asked_for(rng):
    actions = rng.integers(3, size=60)

    def frames(seed, **options):
        env = gaex.make_atari("Freeway", noop_max=0, **options)
        env.reset(seed=seed)
        return hash(np.array([env.step(action)[0] for action in actions]).tobytes())

    assert frames(1) == frames(2)
    assert frames(1, sticky_actions=0.25) == frames(1, sticky_actions=0.25) != frames(2, sticky_actions=0.25)


def test_ram_and_rendering():
    env = gaex.make_atari("MontezumaRevenge", render_mode="rgb_array")
    _, info = env.reset(seed=0)
    assert info["ram"].shape == (128,) and info["cell"].tolist() == [1, 9, 2]
    assert env.render().shape == (210, 160, 3)


def test_neighbouring_seeds_share_no_run_of_games():
    envs = gaex.vector.make_atari("Freeway", 6)
    first, again, second = (envs.reset(seed=seed)[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first[1:], second[:-1])


def test_the_vector_env_keeps_its_mode_to_itself():
    shared = dict(gym.vector.VectorEnv.metadata)
    envs = gaex.vector.make_atari("Pong", 1)
    assert envs.metadata["autoreset_mode"] == gym.vector.AutoresetMode.SAME_STEP
    assert gym.vector.VectorEnv.metadata == shared


def test_misuse_raises_where_ale_py_would_hang_or_crash():
    for count in (0, -1, 1.5, 10**6):
        with pytest.raises(ValueError, match="num_envs"):
            gaex.vector.make_atari("Pong", count)
    envs = gaex.vector.make_atari("Pong", 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    for actions in ([0, 6], [-1, 0], [0], [0.5, 1], [[0], [0]]):
        with pytest.raises(ValueError, match="whole number"):
            envs.step(actions)
    with pytest.raises(RuntimeError, match="send"):
        envs.recv()
    envs.send([0, 5])
    for call in (lambda: envs.send([0, 0]), envs.reset):
        with pytest.raises(RuntimeError, match="recv"):
            call()
    envs.close()
    with pytest.raises(gym.error.ClosedEnvironmentError):
        envs.step([0, 0])

    env = gaex.make_atari("Pong")
    env.reset()
    for action in (6, -1, 0.5, None):
        with pytest.raises(ValueError, match="from 0 to 5"):
            env.step(action)


def test_both_forms_report_a_life_that_is_lost_within_an_episode():
    options = {"noop_max": 0, "episodic_life": False}
    env, envs = gaex.make_atari("Breakout", **options), gaex.vector.make_atari("Breakout", 1, **options)
    env.reset(seed=0)
    assert not envs.reset(seed=0)[1]["life_lost"][0]
    lost = [(env.step(1)[4]["life_lost"], envs.step([1])[4]["life_lost"][0]) for _ in range(80)]
    assert set(lost) == {(False, False), (True, True)}


def test_a_longer_frame_skip_is_two_short_steps(rng):
    options = {"noop_max": 0, "episodic_life": False, "clip_rewards": False}
    short, long = (gaex.make_atari("SpaceInvaders", frame_skip=frames, **options) for frames in (4, 8))
    many = gaex.vector.make_atari("SpaceInvaders", 1, frame_skip=8, **options)
    for env in (short, long, many):
        env.reset(seed=0)
    for action in rng.integers(6, size=100):
        (_, first, *_), (stack, second, _, _, info) = short.step(action), short.step(action)
        (single, reward, *_), (stacks, rewards, *_) = long.step(action), many.step([action])
        assert reward == rewards[0] == first + second
        assert np.array_equal(single[-1], stack[-1]) and np.array_equal(stacks[0], single)
    assert info["true_score"] > 0


def test_action_meanings():
    for env in (gaex.make_atari("Breakout"), gaex.vector.make_atari("Breakout")):
        assert env.unwrapped.get_action_meanings() == ["NOOP", "FIRE", "RIGHT", "LEFT"]
