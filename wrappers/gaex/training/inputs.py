"""Observations as a policy network takes them."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import InputError
from gaex._core.state import Stateful
from gaex.bonuses.parts.scaling import Standardizer
from gaex.envs.grids import TILE_CODES
from gaex.envs.lives import FRAME_SIDE
from gaex.features.flattening import Flattener, has_image, parts_of
from gaex.features.images import resize
from gaex.features.layout import ImageLayout

_MOST_ROUNDING = 0.01
_HIGHEST_CODES = np.array(TILE_CODES, np.float32) - 1
_PLACE_VALUES = np.array((TILE_CODES[1] * TILE_CODES[2], TILE_CODES[2], 1), np.float32)


class FlatInputs:
    """Turns one observation or a batch into new rows, float32 [N, width], in the environment's own units."""

    def __init__(self, space: gym.Space) -> None:
        if has_image(space):
            raise InputError("This script's network cannot read an image. Use ppo_gaex.py.")
        self._flatten = Flattener(space)
        self.width = self._flatten.width

    def __call__(self, observations: Any) -> np.ndarray:
        rows = self._flatten(observations)
        states = rows.astype(np.float32)
        if rows.itemsize == 8 and np.abs(rows - states).max() > _MOST_ROUNDING:
            raise InputError(
                f"The network would round an observation of {np.abs(rows).max():.10g}, and confuse it with others. "
                "Subtract its offset in the environment, or use ppo_gaex.py, which standardises its inputs."
            )
        return states


class PolicyInputs(Stateful):
    """Splits one observation or a batch into images, uint8 [N, channels, 84, 84], and standardised rows [N, width].

    Every frame and colour of every image is a channel. All other parts are in the rows. Either may be empty.

    Args:
        grey: turn colours to grey.
        symbols: the observation is MiniGrid's. In place of images comes the kind of each tile in its view and then
            the last action, uint8 [N, tiles + 1]. Numbers are rounded to the nearest code.
    """

    def __init__(self, space: gym.Space, grey: bool = False, symbols: bool = False) -> None:
        self._images = [(part, ImageLayout(part.space.shape)) for part in parts_of(space) if part.is_image]
        self._grey = grey
        blanks = [self._planes(np.zeros(layout.shape, np.uint8), layout) for _, layout in self._images]
        self.channels, self.width = sum(blank.shape[1] for blank in blanks), 0

        others = [part for part in parts_of(space) if not part.is_image]
        views = [part for part in others if symbols and part.path == ("image",)]
        self.tiles = sum(math.prod(view.space.shape[:-1]) for view in views)
        others = [part for part in others if part not in views]
        self._flatten = None
        if others or not (self._images or views):
            self._flatten = Flattener(others if self._images or views else space)
            self.width = self._flatten.width
            self.standardize, self.saved = Standardizer(self.width, 5.0, still=1.0), ("standardize",)

    def adapt(self, batches: Sequence[Any]) -> None:
        """Takes these batches of observations into the rows' running mean and deviation."""
        if self._flatten:
            self.standardize.update(np.concatenate([self._flatten(batch) for batch in batches]))

    def _planes(self, pixels: np.ndarray, layout: ImageLayout) -> np.ndarray:
        if self._grey or layout.colours == 1:
            planes = layout.grey_stacks(pixels)
        else:
            by_colour = layout.stacks(pixels).transpose(0, 1, 4, 2, 3)
            planes = by_colour.reshape(len(by_colour), -1, *by_colour.shape[3:])
        return np.ascontiguousarray(planes) if planes.shape[2:] == (FRAME_SIDE,) * 2 else resize(planes, FRAME_SIDE)

    def __call__(self, observations: Any, last_actions: Any = None) -> tuple[np.ndarray, np.ndarray]:
        rows = self.standardize(self._flatten(observations)) if self._flatten else None
        planes = [self._planes(np.asarray(part.of(observations)), layout) for part, layout in self._images]
        if self.tiles:
            codes = np.rint(np.reshape(observations["image"], (-1, self.tiles, 3)), dtype=np.float32)
            kinds = np.minimum(np.maximum(codes, 0), _HIGHEST_CODES) @ _PLACE_VALUES
            planes = [np.column_stack((kinds, last_actions)).astype(np.uint8)]
        if rows is None:
            rows = np.zeros((len(planes[0]), 0), np.float32)
        if not planes:
            planes = [np.zeros((len(rows), 0, FRAME_SIDE, FRAME_SIDE), np.uint8)]
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=1), rows
