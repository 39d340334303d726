"""What a bonus sees of an image: the GAEX abstraction, small copies of the frame, or BASS cells."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaex import _kernels
from gaex._core.checks import InputError

PIXEL_SIDE = 52
TILED_PIXELS = 42 * 42
_SIDE_BEFORE_TILING = 84

_abstraction = functools.lru_cache(_kernels.Abstraction)
_resizer = functools.lru_cache(_kernels.Resize)


def _pixels(images: ArrayLike, name: str, axes: tuple[str, ...]) -> np.ndarray:
    array = np.asarray(images)
    if array.dtype.char != "B":
        raise TypeError(
            f"{name} must be uint8 pixels from 0 to 255, not {array.dtype}. Take features before the pixels are scaled."
        )
    image_shape = array.shape[-len(axes) :]
    if array.ndim < len(axes) or 0 in image_shape or (axes[-1] == "3" and image_shape[-1] != 3):
        raise InputError(f"{name} must have the shape [..., {', '.join(axes)}], not {array.shape}")
    return array


def abstract_state(stacks: ArrayLike) -> np.ndarray:
    """Algorithm 1 of the GAEX paper: uint8 [..., depth, height, width] to float32 [..., 148].

    The features are an 8×8 thumbnail of the oldest frame, then the motion in 42 rows and in 42 columns.
    """
    array = _pixels(stacks, "stacks", ("depth", "height", "width"))
    return _abstraction(*array.shape[-2:]).apply(array)


def resize(frames: ArrayLike, side: int) -> np.ndarray:
    """Area average: uint8 [..., height, width] to uint8 [..., side, side]."""
    array = _pixels(frames, "frames", ("height", "width"))
    resized = _resizer(*array.shape[-2:], side, side).apply(array.reshape(-1, *array.shape[-2:]))
    return resized.reshape(*array.shape[:-2], side, side)


def pixel_features(stacks: ArrayLike) -> np.ndarray:
    """The newest frame at 52×52, scaled to [-1, 1]: uint8 [..., depth, height, width] to [..., 2704]."""
    array = _pixels(stacks, "stacks", ("depth", "height", "width"))
    return from_pixels(resize(array[..., -1, :, :], PIXEL_SIDE).reshape(*array.shape[:-3], PIXEL_SIDE**2))


def from_pixels(pixels: Any) -> Any:
    """float32 from a NumPy array or a torch tensor."""
    features = pixels.astype(np.float32) if isinstance(pixels, np.ndarray) else pixels.float()
    features *= 2 / 255  # in place, since a new array costs more than the arithmetic
    features -= 1
    return features


def to_pixels(features: np.ndarray) -> np.ndarray:
    return _kernels.to_pixels(features.astype(np.float32, copy=False))


def tile_frames(frames: np.ndarray) -> np.ndarray:
    """uint8 [N, 84, 84] to [N, 1764]: 42×42 pixels, in tiles of 3×3, with each square of four tiles together.

    Of each 2×2 pixels, the one furthest from its tile's mean is kept, so small sprites survive on any ground.
    """
    return _kernels.tile_frames(frames)


def tile_features(stacks: ArrayLike) -> np.ndarray:
    """The newest frame through `tile_frames`: uint8 [..., depth, height, width] to float32 [..., 1764], 0 to 255."""
    array = _pixels(stacks, "stacks", ("depth", "height", "width"))
    frames = array[..., -1, :, :].reshape(-1, *array.shape[-2:])
    if frames.shape[1:] != (_SIDE_BEFORE_TILING, _SIDE_BEFORE_TILING):
        frames = resize(frames, _SIDE_BEFORE_TILING)
    return tile_frames(frames).reshape(*array.shape[:-3], TILED_PIXELS).astype(np.float32)


def bass_features(screens: ArrayLike, cell: int = 20, bins: int = 20) -> np.ndarray:
    """Each cell's mean colour, binned: uint8 [..., height, width, 3] to float32 [..., cells × 3]."""
    array = _pixels(screens, "screens", ("height", "width", "3"))
    features = _kernels.bass(array.reshape(-1, *array.shape[-3:]), cell, bins)
    return features.reshape(*array.shape[:-3], features.shape[1])


def grey(screens: ArrayLike) -> np.ndarray:
    """uint8 [..., height, width, 3] to [..., height, width]."""
    array = _pixels(screens, "observations", ("height", "width", "3"))
    return _kernels.grey(array.reshape(-1, *array.shape[-3:])).reshape(array.shape[:-1])
