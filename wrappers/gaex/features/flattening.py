"""Observations as rows of numbers."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gaex._core.checks import InputError

LARGEST_GRID = 2048  # an array of two or more axes with more values than this is an image


def is_image(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) >= 2 and math.prod(space.shape) > LARGEST_GRID


def has_image(space: spaces.Space) -> bool:
    return any(map(is_image, space.values() if isinstance(space, spaces.Dict) else [space]))


class Flattener:
    """Flattens one observation or a batch of them to float32 [N, width]. Discrete parts become one-hot.

    Text, such as MiniGrid's mission, is left out.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.parts = _numeric_parts(space, ())
        self.width = sum(spaces.flatdim(part) for _, part in self.parts)
        if not self.width:
            raise InputError(f"A bonus needs Box, Discrete, Dict or Tuple observations, not {space}")
        self._plain = isinstance(space, spaces.Box)

    def __call__(self, observations: Any) -> np.ndarray:
        if self._plain:
            return np.asarray(observations, np.float32).reshape(-1, self.width)
        columns = []
        for path, part in self.parts:
            values = observations
            for key in path:
                values = values[key]
            columns.append(_columns(part, np.asarray(values)))
        return np.concatenate(columns, axis=1, dtype=np.float32)


def _numeric_parts(space: spaces.Space, path: tuple[Any, ...]) -> list[tuple[tuple[Any, ...], spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [part for key, child in children for part in _numeric_parts(child, (*path, key))]
    if is_image(space):
        raise InputError(
            f"The observations hold images of shape {space.shape}, which a bonus cannot use as they are. "
            "Put AbstractState under it: GAEXBonus(AbstractState(env))."
        )
    numeric = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return [(path, space)] if isinstance(space, numeric) else []


def _columns(space: spaces.Space, values: np.ndarray) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return values.reshape(-1, 1) == np.arange(space.start, space.start + space.n)
    if isinstance(space, spaces.MultiDiscrete):
        choices = values.reshape(-1, space.nvec.size) - space.start.ravel()
        return np.hstack([choices[:, [i]] == np.arange(n) for i, n in enumerate(space.nvec.ravel())])
    return values.reshape(-1, math.prod(space.shape or ()))
