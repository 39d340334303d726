"""Where the frames and colours lie in an image."""

import numpy as np

from gaex._core.checks import InputError
from gaex.features.images import grey


def guess_axes(shape: tuple[int, ...]) -> str | None:
    """An image's axes in order, from (d)epth, (h)eight, (w)idth and (c)olour, or None if no image has this shape."""
    if len(shape) == 2:
        return "hw"
    if len(shape) == 3:
        leads = shape[0] < shape[2] or (shape[0] == shape[2] != 3)
        extra = "c" if shape[0 if leads else 2] == 3 else "d"
        return extra + "hw" if leads else "hw" + extra
    if len(shape) == 4 and shape[3] in (1, 3, 4) and shape[1] not in (1, 3, 4):
        return "dhwc"
    if len(shape) == 4 and shape[1] in (1, 3, 4):
        return "dchw"
    return None


def repeat_first_frame(stacks: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """Stacks [N, depth, ...] in which each episode's first frame stands in for those before it.

    `ages` [N] counts the steps of each episode. Zeros there would look like a burst of motion, and pay for dying.
    """
    young = np.flatnonzero(ages < stacks.shape[1] - 1)
    stacks = stacks.copy() if len(young) else stacks
    for row in young:
        first = stacks.shape[1] - 1 - ages[row]
        stacks[row, :first] = stacks[row, first]
    return stacks


class ImageLayout:
    """Reads images of one shape as stacks of frames.

    Args:
        axes: the image's axes in order, where the shape misleads. A colour axis has 1, 3 or 4 entries.
        stack_size: the frames in each image, if a wrapper that stacks them is known.
    """

    def __init__(self, shape: tuple[int, ...], axes: str | None = None, stack_size: int | None = None) -> None:
        self.shape = self._split_shape = shape
        self._may_be_rgba = axes is None and stack_size is None and shape[2:] == (4,) and guess_axes(shape) == "hwd"
        if axes is None and stack_size is not None and len(shape) == 3:
            axes = self._axes_of_a_stack(stack_size)
        self.axes = axes or guess_axes(shape) or ""
        if (
            len(self.axes) != len(self._split_shape)
            or "".join(sorted(self.axes)) not in ("hw", "dhw", "chw", "cdhw")
            or self.colours not in (1, 3, 4)
        ):
            raise InputError(
                f"Observations of shape {shape} are not grey or RGB images or stacks of them. Give their axes "
                "in order as axes='dhwc' or the like: depth, height, width, and 1, 3 or 4 colours."
            )

    def _axes_of_a_stack(self, size: int) -> str | None:
        """Gymnasium stacks on a new first axis. Stable-Baselines3 lengthens the axis of colours, first or last."""
        first, middle, last = self.shape
        if first == size or last == size:
            return "dhw" if first == size else "hwd"
        if first == 3 * size:
            self._split_shape = (size, 3, middle, last)
            return "dchw"
        if last == 3 * size:
            self._split_shape = (first, middle, size, 3)
            return "hwdc"
        return None

    @property
    def colours(self) -> int:
        return self._split_shape[self.axes.index("c")] if "c" in self.axes else 1

    def _batch(self, observations: np.ndarray) -> np.ndarray:
        if observations.shape[-len(self.shape) :] != self.shape:
            raise InputError(f"An image has the shape {observations.shape}, and its space says {self.shape}")
        return observations.reshape(-1, *self._split_shape)

    def look_for_alpha(self, observations: np.ndarray) -> None:
        """Four channels, last, are frames of a stack or RGBA. The first image that is not all white tells which."""
        if self._may_be_rgba and not (observations == 255).all():
            self._may_be_rgba = False
            self.axes = "hwc" if (observations[..., 3] == 255).all() else "hwd"

    def stacks(self, observations: np.ndarray) -> np.ndarray:
        """A view of one image or a batch as [N, depth, height, width, colours]."""
        batch = self._batch(observations)
        missing = "".join(axis for axis in "dc" if axis not in self.axes)
        padded = batch.reshape(batch.shape + (1,) * len(missing))
        return padded.transpose(0, *(1 + (self.axes + missing).index(axis) for axis in "dhwc"))

    def grey_stacks(self, observations: np.ndarray) -> np.ndarray:
        """One image or a batch as [N, depth, height, width]."""
        if self.axes == "dhw":
            return self._batch(observations)
        stacks = self.stacks(observations)
        return stacks[..., 0] if self.colours == 1 else grey(stacks[..., :3])
