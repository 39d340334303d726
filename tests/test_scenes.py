"""Scenes, the count of their pixels, and the boredom that is built on it."""

import gymnasium as gym
import numpy as np
import pytest

import gaex
from gaex.features.scenes import Scenes
from gaex.training import Boredom
from toys import Side

PIXELS = 42 * 42


def room(grey, *sprites):
    frame = np.full(PIXELS, grey, np.uint8)
    frame[list(sprites)] = 255
    return frame


def test_a_background_leaves_out_what_moves_and_then_stays(every_vector_width):
    scenes = Scenes()
    walk = np.stack([room(grey, place) for place in range(Scenes.MOST_VOTERS) for grey in (0, 100) if place < PIXELS])
    assert scenes.find(walk, learns=True).tolist() == [0, 1] * PIXELS
    np.testing.assert_array_equal(scenes.backgrounds[:2], [room(0), room(100)])
    scenes.find(np.tile(room(0, 7), (10_000, 1)), learns=True)
    assert len(scenes) == 2 and not scenes.backgrounds[0].any()


def test_only_a_far_frame_founds_a_scene_and_only_while_there_is_room(every_vector_width):
    scenes = Scenes(2)
    near, far = room(0, *range(Scenes.REACH)), room(0, *range(Scenes.REACH + 1))
    assert scenes.find(np.stack([room(0)] * 9 + [room(16), near]), learns=True).tolist() == [0] * 11
    assert scenes.find(far[None], learns=False).tolist() == [0] and len(scenes) == 1
    assert scenes.find(np.stack([far, room(255), room(0)]), learns=True).tolist() == [1, 1, 0]


def test_a_frame_joins_the_background_with_the_fewest_unlike_pixels(every_vector_width):
    rng = np.random.default_rng(0)
    scenes = Scenes(40)
    scenes.find(rng.integers(100, 160, (40, PIXELS), np.uint8), learns=True)
    frames = rng.integers(100, 160, (300, PIXELS), np.uint8)
    frames[:, ::5] = rng.choice([0, 255], frames[:, ::5].shape)
    unlike = (abs(frames[:, None].astype(int) - scenes.backgrounds) > 16).sum(2)
    assert len(scenes) == 40
    np.testing.assert_array_equal(scenes.find(frames, learns=False), unlike.argmin(1))


class Game:
    def __init__(self, core, **options):
        self.tracker = gaex.Tracker(core, 1, gym.spaces.Discrete(1), **options)

    def play(self, *frames):
        """The bonuses of one episode."""
        self.tracker.begin([0], frames[0][None])
        return [float(self.tracker.pay([0], [0], frame[None])[0]) for frame in frames]


def test_a_pixel_pays_once_an_episode_by_the_frames_that_have_shown_it():
    game = Game(gaex.SceneCount(PIXELS, beta=6))
    for _ in range(3):
        game.play(room(0), room(0, 1))
    paid = game.play(room(0), room(0), room(0, 1), room(0, 2), room(0, 1), room(0, 2, 3, 4), room(0, *range(10, 30)))
    assert paid == pytest.approx([1 / 2 + 5 / 7**0.5, 0, 1 / 2, 1, 0, 2, 6])


def test_the_rarest_pixels_count_and_each_scene_has_its_own():
    game = Game(gaex.SceneCount(PIXELS, beta=6))
    for _ in range(3):
        game.play(room(0), room(100), room(0, *range(20)))
    assert game.play(room(0), room(100), room(0, *range(22)), room(100, 0))[2:] == pytest.approx([2 + 4 / 2, 1])


def test_old_codes_fade_and_a_frozen_tracker_teaches_nothing():
    core = gaex.SceneCount(PIXELS, beta=1)
    game = Game(core)
    game.tracker.begin([0], room(0)[None])
    codes = game.tracker.record([0], [0], room(0)[None])
    for _ in range(3):
        assert Game(core, frozen=True).play(room(0), room(0), room(100)) == [1, 0, 1]
    assert core.score_encoded(codes).tolist() == [1] and len(core.scenes) == 1
    for _ in range(3):
        game.play(room(0))
    assert core.score_encoded(codes).tolist() == [0.5]


def test_a_saved_wrapper_carries_on_in_mid_episode(tmp_path):
    env, twin = (gaex.SceneCountBonus(gaex.TileFeatures(Side()), scenes=3) for _ in range(2))
    for one in (env, twin):
        one.reset(seed=0)
    paid = [env.step(0)[4]["intrinsic_reward"] for _ in range(4)]
    for _ in range(4):
        twin.env.step(0)
    env.save(tmp_path / "saved.gaex")
    twin.load(tmp_path / "saved.gaex")
    assert paid[0] == pytest.approx(0.015)
    assert [env.step(0)[1] for _ in range(5)] == [twin.step(0)[1] for _ in range(5)]


def test_a_vector_of_one_is_paid_as_a_single_game_is():
    single = gaex.SceneCountBonus(gaex.TileFeatures(Side()))
    games = gym.vector.SyncVectorEnv([Side], autoreset_mode="SameStep")
    vector = gaex.vector.SceneCountBonus(gaex.vector.TileFeatures(games))
    single.reset(seed=0)
    vector.reset(seed=0)
    for _ in range(25):
        _, reward, ended, *_ = single.step(0)
        assert vector.step(np.zeros(1, int))[1].tolist() == pytest.approx([reward])
        if ended:
            single.reset()


def test_it_says_which_features_it_needs():
    with pytest.raises(gaex.InputError, match="TileFeatures"):
        gaex.SceneCountBonus(gaex.AbstractState(Side()))
    with pytest.raises(gaex.InputError, match="scenes"):
        gaex.SceneCount(PIXELS, scenes=257)


def test_tile_features_are_of_the_newest_frame_at_any_size():
    stack = np.zeros((2, 168, 168), np.uint8)
    stack[0], stack[1, :2, :2] = 50, 200
    assert gaex.tile_features(stack).tolist() == [200] + [0] * (PIXELS - 1)


def test_a_game_is_bored_until_it_shows_something_new_or_begins_again():
    boredom, stacks, none = Boredom(3, grace=5), np.zeros((3, 4, 84, 84), np.uint8), np.zeros(3, bool)
    for move in range(1 + Boredom.PATIENCE):
        assert not boredom.bored.any()
        stacks[0, -1, :4, 2 * move] = 255
        boredom.watch(stacks, np.zeros(3), none)
    assert boredom.bored.tolist() == [False, True, True]
    boredom.watch(stacks, np.zeros(3), np.array([False, False, True]))
    assert boredom.bored.tolist() == [False, True, False]


@pytest.mark.parametrize("grace", [0, 3])
def test_a_reward_of_either_sign_holds_boredom_off(grace):
    boredom, stacks, none = Boredom(3, grace), np.zeros((3, 4, 84, 84), np.uint8), np.zeros(3, bool)
    bored = []
    for move in range(20):
        boredom.watch(stacks, np.array([0, 1, -1]) * (move == 10), none)
        bored.append(boredom.bored.tolist())
    assert bored[9:] == [[True] * 3] + [[True, False, False]] * grace + [[True] * 3] * (10 - grace)
