"""From an environment's images to a bonus's features, for the single and vector wrappers alike."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import InputError
from gaex.features.images import ImageLayout, abstract_state, bass_features, pixel_features


class Extractor:
    """Finds the images in a batch of observations, and computes [N, width] features from them.

    Args:
        key: the entry of a Dict observation that holds the image, if it has several.
        axes: the image's axes in order, such as "dhwc", where its shape leaves them in doubt.
    """

    compute: Callable[[np.ndarray], np.ndarray]

    def __init__(
        self, space: gym.Space, key: str | None = None, axes: str | None = None, stack_size: int | None = None
    ) -> None:
        self.key = _image_key(space, key) if isinstance(space, gym.spaces.Dict) else None
        image = space[self.key] if isinstance(space, gym.spaces.Dict) and self.key else space
        if not isinstance(image, gym.spaces.Box) or len(image.shape) < 2:
            raise InputError(f"The observations are not images but {image}. Use the bonus wrapper directly.")
        if image.dtype != np.uint8:
            raise TypeError(
                f"Images must be uint8 pixels from 0 to 255, not {image.dtype}. "
                "Put this wrapper under the one that scales them."
            )
        self.layout = ImageLayout.of(image.shape, axes, stack_size)
        self.width = self._of_blank().shape[1]

    def _of_blank(self) -> np.ndarray:
        return self._of_images(np.zeros((1, *self.layout.shape), np.uint8))

    def images(self, observations: Any) -> np.ndarray:
        return np.asarray(observations if self.key is None else observations[self.key])

    def __call__(self, images: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        if images.shape[1:] != self.layout.shape:
            raise InputError(f"An image has the shape {images.shape[1:]}, and its space says {self.layout.shape}")
        return self._of_images(images)

    def _of_images(self, images: np.ndarray) -> np.ndarray:
        return self.compute(self.layout.grey_stacks(images))


def _image_key(space: gym.spaces.Dict, key: str | None) -> str:
    images = [name for name, part in space.items() if len(part.shape or ()) >= 2]
    if key in images:
        return key
    if key is None and len(images) == 1:
        return images[0]
    raise InputError(f"Give key= as the name of one of the observation's images, which are {images}")


class AbstractExtractor(Extractor):
    compute = staticmethod(abstract_state)


class PixelExtractor(Extractor):
    compute = staticmethod(pixel_features)


class BassExtractor(Extractor):
    """Reads `info["screen"]` if the environment declares a `screen_shape`, and else an RGB observation."""

    def __init__(
        self,
        space: gym.Space,
        screen_shape: tuple[int, ...] | None,
        cell: int,
        bins: int,
        key: str | None,
        axes: str | None,
    ) -> None:
        self.screen_shape, self.cell, self.bins = screen_shape, cell, bins
        super().__init__(space, key, axes)

    def __call__(self, images: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        if self.screen_shape is None:
            return super().__call__(images, info)
        return bass_features(info["screen"].reshape(-1, *self.screen_shape), self.cell, self.bins)

    def _of_blank(self) -> np.ndarray:
        if self.screen_shape is None:
            return super()._of_blank()
        return bass_features(np.zeros((1, *self.screen_shape), np.uint8), self.cell, self.bins)

    def _of_images(self, images: np.ndarray) -> np.ndarray:
        if not self.layout.rgb:
            raise InputError("BASS needs colour: pass screen=True to make_atari or make_mario, or use RGB images")
        return bass_features(self.layout.stacks(images)[:, -1], self.cell, self.bins)
