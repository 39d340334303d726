"""Noticing the games in which nothing new happens."""

import numpy as np
from gymnasium.spaces import Discrete

from gaex.bonuses.scene_count import SceneCount
from gaex.bonuses.tracker import Tracker
from gaex.features.images import TILED_PIXELS, tile_features


class Boredom:
    """A game is bored after `PATIENCE` moves that each showed at most one pixel which was new in this life.

    A greedy agent that is stuck against a wall stays there until its network changes, and wastes those frames. This
    watches the screens for itself, so it works alike under every bonus.

    Args:
        grace: no game is bored for this many moves after a reward. One that is scoring is not stuck, however
            familiar its screen.
    """

    PATIENCE = 8

    def __init__(self, num_envs: int, grace: int) -> None:
        self._grace, self._grace_left = grace, np.zeros(num_envs, int)
        self._envs, self._dull_moves = np.arange(num_envs), np.zeros(num_envs, int)
        self._tracker = Tracker(SceneCount(TILED_PIXELS), num_envs, Discrete(1))

    @property
    def bored(self) -> np.ndarray:
        """[N] for each game."""
        return (self._dull_moves >= self.PATIENCE) & (self._grace_left <= 0)

    def watch(self, stacks: np.ndarray, rewards: np.ndarray, new_life: np.ndarray) -> None:
        """Takes the games' stacks after a move, their rewards [N], and whether each has just begun a life [N]."""
        self._grace_left = np.where(rewards != 0, self._grace, self._grace_left - 1)
        features = tile_features(stacks)
        self._tracker.begin(self._envs[new_life], features[new_life])
        new_pixels = np.count_nonzero(self._tracker.record(self._envs, (), features) >= 0, axis=1)
        self._dull_moves = np.where(new_pixels > 1, 0, self._dull_moves + 1)
