"""Observations as rows of numbers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gaex._core.checks import InputError
from gaex.features.layout import guess_axes

MAX_FEATURES = 65_536
LARGEST_GRID = 2048  # pixels with more values than this are an image, and fewer are read one by one
_READABLE = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Text


class Part(NamedTuple):
    """A space that holds no others, and the keys that lead to it through Dicts and Tuples."""

    path: tuple[Any, ...]
    space: Any

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def is_image(self) -> bool:
        space = self.space
        pixels = isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max(initial=0) > 1
        return pixels and math.prod(space.shape) > LARGEST_GRID and guess_axes(space.shape) is not None

    def of(self, observations: Any) -> Any:
        """This part of one observation or of a batch."""
        for key in self.path:
            observations = observations[key]
        return observations


def parts_of(space: spaces.Space, path: tuple[Any, ...] = ()) -> list[Part]:
    """Everything in the space but MiniGrid's mission, which has no fixed form."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [part for key, child in children for part in parts_of(child, (*path, key))]
    if any(kind.__name__ == "MissionSpace" for kind in type(space).__mro__):
        return []
    return [Part(path, space)]


def has_image(space: spaces.Space) -> bool:
    return any(part.is_image for part in parts_of(space))


class Flattener:
    """Flattens one observation or a batch to rows [N, width], from a space or from some of its parts.

    Discrete parts become one-hot, and text the numbers of its characters.

    Attributes:
        dtype: float32, or float64 if a part has values that float32 would round.
    """

    def __init__(self, space: spaces.Space | Sequence[Part]) -> None:
        self.parts = parts_of(space) if isinstance(space, spaces.Space) else list(space)
        for part in self.parts:
            _require_flat(part)
        self.width = sum(spaces.flatdim(part.space) for part in self.parts)
        if not 0 < self.width <= MAX_FEATURES:
            raise InputError(
                f"The observations flatten to {self.width:,} numbers, and must give from 1 to {MAX_FEATURES:,}. "
                "Choose what counts with gaex.Features."
            )
        boxes = [part.space for part in self.parts if isinstance(part.space, spaces.Box)]
        self.dtype = np.result_type(np.float32, *(box.dtype for box in boxes)).type
        self._plain = isinstance(space, spaces.Box)

    def __call__(self, observations: Any) -> np.ndarray:
        if self._plain:
            return np.asarray(observations, self.dtype).reshape(-1, self.width)
        columns = [_columns(part, part.of(observations)) for part in self.parts]
        return np.concatenate(columns, axis=1, dtype=self.dtype)


def _require_flat(part: Part) -> None:
    if part.is_image:
        raise InputError(
            f"The {part.name} is an image of shape {part.space.shape}, which a bonus cannot use as it is. "
            "Put AbstractState or PixelFeatures under it, as in GAEXBonus(AbstractState(env))."
        )
    if not isinstance(part.space, _READABLE):
        raise InputError(
            f"The {part.name} is a {type(part.space).__name__} space, which has no fixed row of numbers. "
            "Choose what counts with gaex.Features, or take that part out of the observation."
        )


def _columns(part: Part, values: Any) -> np.ndarray:
    space = part.space
    if isinstance(space, spaces.Text):
        return np.array([spaces.flatten(space, text) for text in ([values] if isinstance(values, str) else values)])
    if isinstance(space, spaces.Discrete):
        return _one_hot(part, np.reshape(values, -1).astype(int) - int(space.start), int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        choices = np.reshape(values, (-1, space.nvec.size)).astype(int) - space.start.ravel()
        return np.hstack([_one_hot(part, choices[:, axis], size) for axis, size in enumerate(space.nvec.ravel())])
    return np.reshape(values, (len(values) if np.ndim(values) > len(space.shape) else 1, math.prod(space.shape)))


def _one_hot(part: Part, choices: np.ndarray, size: int) -> np.ndarray:
    rows = choices[:, None] == np.arange(size)
    if np.count_nonzero(rows) != len(rows):
        raise InputError(f"The {part.name} has a value outside its space, {part.space}")
    return rows
