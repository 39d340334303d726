"""What a bonus sees of an image: the GAEX abstraction, a small copy of the frame, or BASS cells."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gaex import _kernels
from gaex._core.checks import InputError

PIXEL_SIDE = 52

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


def from_pixels(pixels: np.ndarray) -> np.ndarray:
    return pixels * np.float32(2 / 255) - np.float32(1)


def to_pixels(features: np.ndarray) -> np.ndarray:
    return np.rint((features.clip(-1, 1) + 1) * 127.5).astype(np.uint8)


def bass_features(screens: ArrayLike, cell: int = 20, bins: int = 20) -> np.ndarray:
    """Each cell's mean colour, binned: uint8 [..., height, width, 3] to float32 [..., cells × 3]."""
    array = _pixels(screens, "screens", ("height", "width", "3"))
    features = _kernels.bass(array.reshape(-1, *array.shape[-3:]), cell, bins)
    return features.reshape(*array.shape[:-3], features.shape[1])


@dataclass(frozen=True)
class ImageLayout:
    """Where the frames and colours lie in an observation."""

    axes: str  # the observation's axes in order: (d)epth, (h)eight, (w)idth, (c)olour
    shape: tuple[int, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], axes: str | None = None, stack_size: int | None = None) -> "ImageLayout":
        """Reads the layout from the shape, unless `axes` gives it.

        A lone axis of 3 is taken as colour, unless it leads and is the `stack_size` of a frame stack.
        """
        if axes is None and len(shape) == 2:
            axes = "hw"
        elif axes is None and len(shape) == 3 and shape[0] == stack_size:
            axes = "dhw"
        elif axes is None and len(shape) == 3:
            first = shape[0] < shape[2] or (shape[0] == shape[2] and shape[2] != 3)
            extra = "c" if shape[0 if first else 2] == 3 else "d"
            axes = extra + "hw" if first else "hw" + extra
        elif axes is None and len(shape) == 4:
            axes = "dhwc" if shape[3] in (1, 3) else "dchw"
        if (
            axes is None
            or len(axes) != len(shape)
            or "".join(sorted(axes)) not in ("hw", "dhw", "chw", "cdhw")
            or ("c" in axes and shape[axes.index("c")] not in (1, 3))
        ):
            raise InputError(
                f"Observations of shape {shape} are not grey or RGB images or stacks of them. Give their axes "
                "in order as axes='dhwc' or the like: depth, height, width, and 1 or 3 colours."
            )
        return cls(axes, shape)

    @property
    def rgb(self) -> bool:
        return "c" in self.axes and self.shape[self.axes.index("c")] == 3

    def stacks(self, observations: np.ndarray) -> np.ndarray:
        """A view of [count, *shape] as [count, depth, height, width, colours]."""
        missing = "".join(axis for axis in "dc" if axis not in self.axes)
        padded = observations.reshape(observations.shape + (1,) * len(missing))
        return padded.transpose(0, *(1 + (self.axes + missing).index(axis) for axis in "dhwc"))

    def grey_stacks(self, observations: np.ndarray) -> np.ndarray:
        """[count, *shape] to [count, depth, height, width]."""
        if self.axes == "dhw":
            return observations
        stacks = self.stacks(observations)
        if not self.rgb:
            return stacks[..., 0]
        screens = _pixels(stacks, "observations", ("height", "width", "3")).reshape(-1, *stacks.shape[2:])
        return _kernels.grey(screens).reshape(stacks.shape[:-1])
