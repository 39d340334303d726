"""How new a state is within its episode, from the features alone."""

from typing import Any

import numpy as np

from gaex import _kernels
from gaex._core.state import Stateful

EpisodeMemory = tuple[np.ndarray, np.ndarray]  # each environment's points, and its latest states and scale


class EpisodicFactor(Stateful):
    """The squared distance to the nearest earlier state of the episode, capped at 1.

    Each feature is measured in units of its own usual step, and weighted by how much of its change lasts: its mean
    squared change over two steps, over that over one, less 1. That is 0 for noise, and 1 for a walk. Beyond 16
    features, distances are taken after a random projection. Where states repeat exactly, this marks first visits.
    """

    REACH = 0.3  # a state is wholly new at this share of a usual step from all the others
    LEAST_WEIGHT = 0.07  # taken one by one, the entries of a one-hot state look like noise
    STILL_SCALE = 1e3  # any change is news in a feature that has never moved
    CAPACITY = 1024  # after this many distinct states, an episode's memory starts afresh

    saved = ("changes", "projection")

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.changes = np.zeros(2 * width + 1)
        self.projection = rng.standard_normal((width, _kernels.PADDING), np.float32) * _kernels.PADDING**-0.5
        self._kernel = self._new_kernel()

    def _new_kernel(self) -> _kernels.Episodic:
        return _kernels.Episodic(len(self.projection), self.CAPACITY, self.REACH, self.LEAST_WEIGHT, self.STILL_SCALE)

    def new_memory(self, num_envs: int) -> EpisodeMemory:
        rings = np.zeros((num_envs, self._kernel.ring_size), np.float32)
        return rings, np.zeros((num_envs, 4, len(self.projection) + 1))

    def begin(self, envs: np.ndarray, states: np.ndarray, memory: EpisodeMemory) -> None:
        self._kernel.begin(states, envs, *memory, self.changes)

    def visit(self, envs: np.ndarray, states: np.ndarray, memory: EpisodeMemory, learns: bool) -> np.ndarray:
        """[N, D + 1]: the states, and then their factors. `envs` repeats for a sequence of steps."""
        return self._kernel.visit(states, envs, *memory, self.changes, self.projection, learns)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernel": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._kernel = self._new_kernel()
