"""These fail, and do not skip, where Mario is missing."""

import importlib.metadata
import json
import multiprocessing
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gaex
from gaex.envs.mario import INSTALL, is_mario, stage_of

RUN_RIGHT = 3
CLEARING_1_1 = json.loads(Path(__file__).with_name("mario_1-1_actions.json").read_text())["runs"]


def test_clearing_a_stage_shows_the_flag_and_the_distance_keeps_growing():
    env = gaex.make_mario(clip_rewards=False)
    env.reset()
    game, earned = env.unwrapped, 0.0
    # The recording is frame by frame. Its last frames go through step, so that the flag falls inside a skip.
    frames = [action for action, held in CLEARING_1_1 for _ in range(held)]
    for action in frames[:-2]:
        earned += game.play_frame(game.buttons[action])[0]
    infos = []
    while not (infos and infos[-1]["cell"][0] == 1 and infos[-1]["cell"][1] > 10):
        _, reward, terminated, _, info = env.step(frames[-1] if not infos else RUN_RIGHT)
        earned += reward
        infos.append(info)
        assert not terminated and len(infos) < 500
    distances = [info["furthest"] for info in infos]
    assert any(info["flag_get"] for info in infos) and infos[-1]["stages"] == 1
    assert distances == sorted(distances) and distances[0] > 3100 and distances[-1] > distances[0] + 100
    assert 0.9 * distances[-1] < earned < distances[-1]


def test_a_death_ends_the_episode_and_the_game_goes_on():
    env = gaex.make_mario(clip_rewards=False)
    env.reset()
    rewards, deaths, info = [], [], {}
    while "episode" not in info:
        stack, reward, terminated, _, info = env.step(RUN_RIGHT)
        rewards.append(reward)
        if len(rewards) == 15:
            assert len({frame.tobytes() for frame in stack}) == 4
        if terminated:
            deaths.append(reward)
            env.reset()
    assert len(deaths) == 3 and max(deaths) < 0
    assert info["episode"]["r"] == sum(rewards) and info["episode"]["l"] == len(rewards)
    assert 250 < info["episode"]["furthest"] < 350
    env.close()
    env.close()


def test_running_out_of_time_is_a_death():
    env = gaex.make_mario()
    env.reset()
    env.unwrapped.nes.ram[0x07F8:0x07FB] = 0, 0, 2
    assert sum(env.step(0)[2] for _ in range(40)) == 1


def test_one_stage_action_sets_and_rendering():
    sizes = [gaex.make_mario(actions=name).action_space.n for name in ("right", "SIMPLE_MOVEMENT", "Complex")]
    assert sizes == [5, 7, 12]
    env = gaex.make_mario("SuperMarioBros-2-3", render_mode="rgb_array")
    stack, info = env.reset()
    assert stack.shape == (4, 84, 84) and info["cell"][0] == 6
    first = env.render()
    for _ in range(10):
        env.step(RUN_RIGHT)
    assert first.shape == (240, 256, 3) and not np.array_equal(first, env.render())


def test_names():
    assert [stage_of(name) for name in ("SuperMarioBros-v0", "Super Mario Bros.", "mario")] == [None] * 3
    assert {stage_of(name) for name in ("SuperMarioBros-1-2", "SuperMarioBros-1-2-v0", "1-2")} == {(1, 2)}
    assert is_mario("super mario bros") and not is_mario("MarioBros")  # the latter is an Atari game


@pytest.mark.parametrize("make", [gaex.make_mario, gaex.vector.make_mario])
def test_errors_list_what_is_valid(make, monkeypatch):
    with pytest.raises(ValueError, match=r"1-1, 1-2.*8-4"):
        make("SuperMarioBros-9-1")
    with pytest.raises(ValueError, match="right, simple, complex"):
        make(actions="all")
    monkeypatch.setattr(importlib.metadata, "version", lambda package: "7.4.0")
    with pytest.raises(ImportError, match=INSTALL):
        make()


@pytest.mark.parametrize(
    ("features", "bonus"),
    [("AbstractState", "GAEXBonus"), ("BassFeatures", "SimHashBonus"), ("PixelFeatures", "PixelRNDBonus")],
)
def test_the_vector_form_equals_the_single(features, bonus):
    env = getattr(gaex, bonus)(getattr(gaex, features)(gaex.make_mario(screen=True)))
    envs = getattr(gaex.vector, bonus)(getattr(gaex.vector, features)(gaex.vector.make_mario(screen=True)))
    env.reset()
    envs.reset()
    deaths = 0
    for _ in range(40):
        stack, reward, terminated, *_ = env.step(RUN_RIGHT)
        if terminated:
            stack, deaths = env.reset()[0], deaths + 1
        stacks, rewards, *_ = envs.step([RUN_RIGHT])
        assert np.array_equal(stacks[0], stack) and rewards == [reward]
    assert deaths == 1
    envs.close()


def test_a_dead_worker_stops_the_rest():
    before = set(multiprocessing.active_children())
    envs = gaex.vector.make_mario(num_envs=3)
    envs.reset()
    envs.workers.processes[1].kill()
    with pytest.raises(ChildProcessError, match="environment 1 with exit code -9"):
        for _ in range(3):
            envs.step([0, 0, 0])
    assert set(multiprocessing.active_children()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the workers are spawned")
def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import gaex.vector\nprint(len(gaex.vector.make_mario(num_envs=2).reset()[0]))")
    assert subprocess.check_output([sys.executable, script], text=True, timeout=60) == "2\n"


def test_a_longer_frame_skip_is_two_short_steps():
    short, long = (gaex.make_mario(frame_skip=frames, clip_rewards=False) for frames in (4, 8))
    short.reset()
    long.reset()
    for _ in range(8):
        (_, first, *_), (stack, second, *_) = short.step(RUN_RIGHT), short.step(RUN_RIGHT)
        longer, reward, *_ = long.step(RUN_RIGHT)
        assert reward == first + second and np.array_equal(longer[-1], stack[-1])
    assert reward > 0


@pytest.fixture
def ctrl_c_raises():
    """A job that a shell has put in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("then", ["reset", "recv"])
def test_the_vector_recovers_from_ctrl_c_in_a_step(then, monkeypatch, ctrl_c_raises):
    games = gaex.vector.make_mario("SuperMarioBros-1-1", 2)
    envs, pipe = gaex.vector.AbstractState(games), games.workers.parent_pipes[1]
    envs.reset(seed=0)
    envs.send(np.ones(2, int))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipe, "recv", lambda: signal.raise_signal(signal.SIGINT) or type(pipe).recv(pipe))
        envs.recv()
    assert getattr(envs, then)()[0].shape == envs.step(np.ones(2, int))[0].shape == (2, 4, 84, 84)
    assert games.get_action_meanings()[:3] == ["NOOP", "right", "right A"]
    envs.close()
