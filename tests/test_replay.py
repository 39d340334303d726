from functools import partial
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
import torch

import gaex
from gaex._core import storage
from gaex.training import Collector, Screens
from gaex.training.replay import Replay
from gaex.training.targets import (
    discount_lost_lives,
    double_q_target,
    dueling,
    generalized_advantages,
    max_q_target,
    n_step_return,
    stretch,
)
from toys import PixelCounter, Recorder

CPU = torch.device("cpu")
FRAME = np.zeros((48, 48), np.uint8)


class Identify(Recorder):
    def encode(self, rows):
        return rows[:, :4].copy()


class Header(gym.Wrapper):
    """Offers a frame's first pixels, which say which state it is, as the features."""

    feature_dim = 4

    def reset(self, **options):
        stack, _ = self.env.reset(**options)
        return stack, {"features": stack[-1, 0, :4].astype(np.float32)}

    def step(self, action):
        stack, *outcome, info = self.env.step(action)
        return stack, *outcome, info | {"features": stack[-1, 0, :4].astype(np.float32)}


def counter_envs(count):
    def make(i):
        return Header(gym.wrappers.RecordEpisodeStatistics(gaex.FrameStack(PixelCounter(i))))

    return gym.vector.AsyncVectorEnv([partial(make, i) for i in range(count)], autoreset_mode="SameStep")


def name_of(stack):
    identity, high, low, t = stack[-1, 0, :4].tolist()
    return identity, 256 * high + low, t


def collecting(envs, replay, rng, seen):
    """Stores one more step each time that it is advanced."""
    collector, screens = Collector(envs), Screens(np.array, CPU)
    tracker = gaex.Tracker(Identify(4), 3, envs.single_action_space)
    replay.start(collector.reset(0).envs, screens.start(collector.observations))
    while True:
        actions = rng.integers(3, size=envs.num_envs)
        for stack, action in zip(screens.stacks.numpy(), actions, strict=True):
            seen[name_of(stack)] = stack.copy(), action
        collector.send(actions)
        step = collector.recv()
        frames = screens.push(collector.observations, step)
        codes = tracker.record(step.envs, step.actions, step.features)
        replay.add(step.envs, step.actions, step.rewards, step.terminated, frames.after, codes)
        replay.start(step.starts.envs, frames.first)
        yield


def check_windows(replay, rng, seen):
    asked = rng.integers(1, 11, 200)
    batch = replay.batch(replay.uniform(200, rng), asked)
    arrived_at = batch.spread(torch.as_tensor(batch.codes)[:, 3])
    for i in range(200):
        identity, episode, t = name = name_of(batch.states[i])
        length, last = int(batch.lengths[i]), 1 + (3 * episode + identity) % 7
        np.testing.assert_array_equal(batch.states[i], seen[name][0])
        assert batch.actions[i] == seen[name][1]
        assert batch.next_states[i, :, 0, 3].tolist() == [max(0, t + length - back) for back in (3, 2, 1, 0)]
        assert name_of(batch.next_states[i]) == (identity, episode, t + length)
        newest = (identity, episode, t + length + 1) not in seen
        assert length == min(asked[i], last - t) or (newest and 1 <= length < asked[i])
        assert batch.terminated[i] == (t + length == last and episode % 2 == 1)
        assert (
            batch.rewards[i].tolist() == arrived_at[i].tolist() == [t + k + 1 if k < length else 0 for k in range(10)]
        )


@pytest.mark.parametrize("codes_on_device", [False, True])
def test_windows_are_true_until_and_after_the_ring_wraps(rng, codes_on_device, tmp_path):
    def make_replay(codes_on_device):
        code = np.zeros(4, np.float32)
        return Replay(120, 3, FRAME, code, depth=4, max_steps=10, device=CPU, codes_on_device=codes_on_device)

    envs, replay, seen = counter_envs(3), make_replay(codes_on_device), {}
    stored = collecting(envs, replay, rng, seen)
    for steps in (3, 10, 25, 1, 1, 100):
        list(islice(stored, steps))
        check_windows(replay, rng, seen)

    # A resume on another kind of device: the games restart, and no window may cross the break.
    storage.save(tmp_path / "replay", "replay", replay.state_dict())
    replay = make_replay(not codes_on_device)
    replay.load_state_dict(storage.load(tmp_path / "replay", "replay"))
    list(islice(collecting(envs, replay, rng, seen), 10))
    check_windows(replay, rng, seen)
    envs.close()


def episodes_replay(lengths, capacity=100):
    replay = Replay(capacity, 1, np.zeros((), int), np.zeros((), int), depth=1, max_steps=10, device=CPU)
    state = 0
    for length in lengths:
        states, env = state + np.arange(length + 1), np.zeros(length, int)
        replay.start(env[:1], states[:1])
        replay.add(env, env, np.ones(length), env > 0, states[1:], states[1:])
        state += length + 1
    return replay


def test_sampling_is_uniform_over_steps(rng):
    replay = episodes_replay([1, 5, 2])
    counts = np.bincount(replay.batch(replay.uniform(16_000, rng), 1).states[:, 0], minlength=11)
    np.testing.assert_allclose(counts, 2000 * np.array([1, 0, 1, 1, 1, 1, 1, 0, 1, 1, 0]), rtol=0.08)


def rewarded_replay(capacity, steps, rewarded):
    """Two rings. A state is 1,000 times its ring, plus its time."""
    replay = Replay(capacity, 2, np.zeros((), int), np.zeros((), int), depth=1, max_steps=2, device=CPU)
    envs = np.arange(2)
    replay.start(envs, 1000 * envs)
    for time in range(1, steps + 1):
        states = 1000 * envs + time
        replay.add(envs, envs, np.array([rewarded.get(state, 0) for state in states]), envs < 0, states, states)
    return replay


@pytest.mark.parametrize(
    ("steps", "rewarded", "expected"),
    [
        (15, {1010: 1, 7: -1}, {1007, 1008, 1009}),
        (15, {2: 1, 1015: 0.5}, {0, 1, 1012, 1013, 1014}),
        (50, {10: 1, 32: 1, 1045: 1}, {31, 1042, 1043, 1044}),  # the rings hold the times from 31 on
        (15, {}, set()),
    ],
)
def test_steps_before_a_reward(rng, steps, rewarded, expected):
    replay = rewarded_replay(40, steps, rewarded)
    draws = [replay.before_rewards(8, 3, rng) for _ in range(100)]
    assert {1000 * env + time for env, time in np.hstack(draws).T.tolist()} == expected
    assert max(draw.shape[1] for draw in draws) <= sum(reward > 0 for reward in rewarded.values())


def test_steps_before_a_bonus_are_drawn_by_its_square(rng):
    replay, bonuses = rewarded_replay(40, 15, {}), {1010: 3.0, 1: 1.0, 7: -9.0}

    def score(codes):
        return np.array([bonuses.get(code, 0.0) for code in codes.tolist()])

    envs, times = replay.before_bonuses(3000, 3, score, rng)
    assert set((1000 * envs + times).tolist()) == {0, 1007, 1008, 1009}
    assert envs.sum() == pytest.approx(2700, abs=60)
    assert not replay.before_bonuses(8, 3, np.negative, rng).size and not replay.before_bonuses(0, 3, score, rng).size


def test_a_new_reward_is_found_and_so_is_a_saved_one(rng):
    replay, restored = rewarded_replay(40, 5, {}), rewarded_replay(40, 0, {})
    assert not replay.before_rewards(8, 1, rng).size
    replay.add(np.array([1]), np.array([0]), np.array([1.0]), np.array([False]), np.array([1006]), np.array([0]))
    restored.load_state_dict(replay.state_dict())
    assert replay.before_rewards(8, 1, rng).tolist() == restored.before_rewards(8, 1, rng).tolist() == [[1], [5]]


def replay_paid(*rewards):
    replay = rewarded_replay(40, 5, {})
    for reward in rewards:
        replay.add(np.array([1]), np.array([0]), np.array([reward]), np.array([False]), np.array([0]), np.array([0]))
    return replay


def test_a_prize_that_has_left_the_replay_still_sets_the_scale_after_loading(tmp_path):
    replay, restored = replay_paid(1600.0, *[-1.0] * 40), rewarded_replay(40, 0, {})
    assert replay.rewards.max() == 0
    storage.save(tmp_path / "replay", "replay", replay.state_dict())
    storage.load_into(restored, tmp_path / "replay", "replay")
    assert restored.reward_sizes.bound(torch.tensor([-1.0]), 50).item() == pytest.approx(-1 / 40)


def test_a_replay_saved_without_the_sizes_of_its_rewards_finds_them_again():
    state, restored = replay_paid(3.0, -7.0, 0.0, -2.0).state_dict(), rewarded_replay(40, 0, {})
    del state["reward_sizes"]
    restored.load_state_dict(state)
    assert vars(restored.reward_sizes) == {"smallest": 2, "largest": 7}


def test_a_trajectory_comes_back_newest_first():
    replay = episodes_replay([9, 3, 2], capacity=13)
    assert replay.batch(replay.since(0, 10), 1).states[:, 0].tolist() == [15, 14, 12, 11, 10]
    assert replay.batch(replay.since(0, 0), 1).states[-1] == 4


@pytest.mark.parametrize("n", range(1, 11))
@pytest.mark.parametrize("terminated", [False, True])
def test_targets_bootstrap_unless_the_episode_terminated(n, terminated):
    rewards = torch.tensor([[k + 1.0 if k < n else 0 for k in range(10)]])
    returns, discounts = n_step_return(rewards, torch.tensor([n]), torch.tensor([terminated]), 0.5)
    target = double_q_target(returns, discounts, torch.tensor([[1.0, 2.0]]), torch.tensor([[100.0, 8.0]]))
    assert target.item() == pytest.approx(sum((k + 1) / 2**k for k in range(n)) + (0 if terminated else 8 / 2**n))


def test_the_plain_target_takes_the_best_value():
    assert max_q_target(torch.tensor([1.0]), torch.tensor([0.5]), torch.tensor([[100.0, 8.0]])).tolist() == [51]


def test_a_lost_life_cuts_positive_values_only():
    values, lost = torch.tensor([[4.0, -4.0], [4.0, -4.0]]), torch.tensor([True, False])
    assert discount_lost_lives(values, lost, 0.25).tolist() == [[1, -4], [4, -4]]


def test_a_window_knows_whether_it_holds_a_lost_life():
    replay, envs = (
        Replay(20, 1, np.zeros((), int), np.zeros((), int), depth=1, max_steps=3, device=CPU),
        np.zeros(6, int),
    )
    replay.start(envs[:1], envs[:1])
    replay.add(envs, envs, envs, envs, envs, envs, life_lost=np.arange(6) == 3)
    origins = np.stack((envs, np.arange(6)))
    assert replay.batch(origins, 2).life_lost.tolist() == [False, False, True, True, False, False]


def test_stretched_values_keep_a_plain_gradient():
    outputs = torch.tensor([-0.5, 0.0, 2.0], requires_grad=True)
    values = stretch(outputs, 8)
    values.sum().backward()
    assert values.tolist() == [-2.5, 0, 34] and outputs.grad.tolist() == [1, 1, 1]


def test_dueling_by_hand():
    assert dueling(torch.tensor([[10.0]]), torch.tensor([[1.0, 3.0]])).tolist() == [[9, 11]]


def test_advantages_by_hand():
    # Columns: going on, terminated at the first step, truncated at the first step.
    ones, terminated = np.ones((2, 3)), np.array([[0, 1, 0], [0, 0, 0]], bool)
    ended = terminated | np.array([[0, 0, 1], [0, 0, 0]], bool)
    advantages = generalized_advantages(ones, 2 * ones, 8 * ones, terminated, ended, 0.5, 0.5)
    assert advantages.tolist() == [[3 + 0.25 * 3, -1, 3], [3, 3, 3]]


def atari_replay(capacity, device=CPU):
    code = np.zeros(148, np.float32)
    return Replay(capacity, 256, np.zeros((84, 84), np.uint8), code, depth=4, max_steps=10, device=device)


def test_a_million_steps_take_under_8_gb():
    replay = atari_replay(100_000)
    arrays = [value for value in vars(replay).values() if isinstance(value, np.ndarray | torch.Tensor)]
    assert 7.6e9 < 10 * sum(array.nbytes for array in arrays) < 7.7e9
    assert replay.nbytes == pytest.approx(sum(array.nbytes for array in arrays), rel=1e-4)


def test_sizes_that_cannot_work_are_refused(rng):
    with pytest.raises(ValueError, match=r"needs 7659\.0 GB.*--buffer-size"):
        atari_replay(10**9)
    with pytest.raises(ValueError, match=r"buffer_size.*at least 4096"):
        atari_replay(1000)
    with pytest.raises(ValueError, match="does not fit"):
        episodes_replay([200])
    with pytest.raises(ValueError, match="no steps"):
        episodes_replay([]).uniform(1, rng)


def test_a_replay_too_large_for_the_gpu_stays_on_the_host(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1e9, 1e9))
    assert atari_replay(5000, torch.device("cuda")).frames.is_cpu


def test_saving_hands_out_views_and_not_copies():
    replay = episodes_replay([5])
    (piece,) = replay.state_dict()["frames"]
    assert len(piece) == 6 and piece.data_ptr() == replay.frames.data_ptr()
