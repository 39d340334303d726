"""Observations as a policy network takes them."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.state import Stateful
from gaex.bonuses.parts.memory import Standardizer
from gaex.envs.lives import FRAME_SIDE
from gaex.features.extractors import PixelExtractor
from gaex.features.flattening import Flattener, has_image
from gaex.features.images import resize


class PolicyInputs(Stateful):
    """From one observation or a batch: uint8 [N, depth, 84, 84] for images, and else standardised rows."""

    def __init__(self, space: gym.Space) -> None:
        self.pixels = has_image(space)
        if self.pixels:
            self._finder = PixelExtractor(space)
        else:
            self._flatten = Flattener(space)
            self.standardize, self.saved = Standardizer(self._flatten.width, 5.0, still=1.0), ("standardize",)
        self.shape = self(gym.vector.utils.create_empty_array(space, 1)).shape[1:]

    def adapt(self, batches: Sequence[Any]) -> None:
        """Takes these observations into the running mean and deviation."""
        if not self.pixels:
            self.standardize.update(np.concatenate([self._flatten(batch) for batch in batches]))

    def __call__(self, observations: Any) -> np.ndarray:
        if not self.pixels:
            return self.standardize(self._flatten(observations))
        layout = self._finder.layout
        stacks = layout.grey_stacks(self._finder.images(observations).reshape(-1, *layout.shape))
        return np.ascontiguousarray(stacks) if stacks.shape[2:] == (FRAME_SIDE,) * 2 else resize(stacks, FRAME_SIDE)
