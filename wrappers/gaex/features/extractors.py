"""From an environment's observations to a bonus's features, for the single and vector wrappers alike."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import iterate

from gaex._core.checks import InputError, require_count
from gaex.features.flattening import MAX_FEATURES, Flattener, Part, parts_of
from gaex.features.images import TILED_PIXELS, abstract_state, bass_features, pixel_features, tile_features
from gaex.features.layout import ImageLayout, repeat_first_frame

Choice = str | Callable[[Any, dict[str, Any]], Any]


class Extractor:
    """Computes features [N, width] from one observation or a batch, and its info."""

    width: int

    def __call__(self, observations: Any, info: dict[str, Any], ages: np.ndarray | None = None) -> np.ndarray:
        """`ages` [N] counts each episode's steps, and is given where a new stack is padded with zeros."""
        raise NotImplementedError


class _Image:
    """One image in an observation."""

    def __init__(self, part: Part, axes: str | None, stack_size: int | None) -> None:
        if part.space.dtype != np.uint8:
            raise TypeError(
                f"Images must be uint8 pixels from 0 to 255, not {part.space.dtype}. "
                "Put this wrapper under the one that scales them."
            )
        self.part, self.layout = part, ImageLayout(part.space.shape, axes, stack_size)

    def pixels(self, observations: Any) -> np.ndarray:
        pixels = np.asarray(self.part.of(observations))
        self.layout.look_for_alpha(pixels)
        return pixels

    def grey_stacks(self, observations: Any, ages: np.ndarray | None) -> np.ndarray:
        stacks = self.layout.grey_stacks(self.pixels(observations))
        return stacks if ages is None else repeat_first_frame(stacks, ages)


def _image_parts(space: gym.Space, key: str | None) -> list[Part]:
    """The entry named `key`, or else the images. Where none is large, small pictures and grids count too."""
    grids = [part for part in parts_of(space) if isinstance(part.space, gym.spaces.Box) and len(part.space.shape) >= 2]
    if not grids:
        raise InputError(f"The observations are not images but {space}. Use the bonus wrapper directly.")
    if key is not None and isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return [_only([part for part in grids if part.path[0] == key], grids)]
    small = [part for part in grids if part.space.dtype == np.uint8]
    return [part for part in grids if part.is_image] or small or grids


def _only(chosen: list[Part], images: list[Part]) -> Part:
    if len(chosen) != 1:
        names = [part.path[0] for part in images]
        raise InputError(f"Give key= as the name of one of the observation's images, which are {names}")
    return chosen[0]


def _one_image(space: gym.Space, key: str | None, axes: str | None, stack_size: int | None) -> _Image:
    parts = _image_parts(space, key)
    return _Image(_only(parts, parts), axes, stack_size)


class AbstractExtractor(Extractor):
    """The abstraction of each image, and then the other parts as they are. With `key`, that image alone."""

    def __init__(
        self, space: gym.Space, key: str | None = None, axes: str | None = None, stack_size: int | None = None
    ) -> None:
        self.images = [_Image(part, axes, stack_size) for part in _image_parts(space, key)]
        paths = [image.part.path for image in self.images]
        others = [part for part in parts_of(space) if part.path not in paths] if key is None else []
        self.flatten = Flattener(others) if others else None
        self.width = 148 * len(self.images) + (self.flatten.width if self.flatten else 0)

    def __call__(self, observations: Any, info: dict[str, Any], ages: np.ndarray | None = None) -> np.ndarray:
        columns = [abstract_state(image.grey_stacks(observations, ages)) for image in self.images]
        if self.flatten:
            columns.append(self.flatten(observations))
        return columns[0] if len(columns) == 1 else np.hstack(columns)


class PixelExtractor(Extractor):
    """The newest frame of one image."""

    width = pixel_features(np.zeros((1, 1, 1), np.uint8)).size

    def __init__(
        self, space: gym.Space, key: str | None = None, axes: str | None = None, stack_size: int | None = None
    ) -> None:
        self.image = _one_image(space, key, axes, stack_size)

    def __call__(self, observations: Any, info: dict[str, Any], ages: np.ndarray | None = None) -> np.ndarray:
        return pixel_features(self.image.grey_stacks(observations, None))


class TileExtractor(PixelExtractor):
    """The newest frame of one image, with its small things kept."""

    width = TILED_PIXELS

    def __call__(self, observations: Any, info: dict[str, Any], ages: np.ndarray | None = None) -> np.ndarray:
        return tile_features(self.image.grey_stacks(observations, None))


class BassExtractor(Extractor):
    """Reads `info["screen"]` if the environment declares a `screen_shape`, and else an RGB observation."""

    def __init__(
        self,
        space: gym.Space,
        key: str | None = None,
        axes: str | None = None,
        stack_size: int | None = None,
        screen_shape: tuple[int, ...] | None = None,
        cell: int = 20,
        bins: int = 20,
    ) -> None:
        self.image = _one_image(space, key, axes, stack_size)
        self.screen_shape, self.cell, self.bins = screen_shape, cell, bins
        layout = self.image.layout
        if screen_shape is None and layout.colours == 1:
            raise InputError("BASS needs colour: pass screen=True to make_atari or make_mario, or use RGB images")
        height, width = (screen_shape or layout.stacks(np.zeros(layout.shape)).shape[2:])[:2]
        self.width = bass_features(np.zeros((height, width, 3), np.uint8), cell, bins).size

    def __call__(self, observations: Any, info: dict[str, Any], ages: np.ndarray | None = None) -> np.ndarray:
        if self.screen_shape is None:
            screens = self.image.layout.stacks(self.image.pixels(observations))[:, -1, :, :, :3]
        else:
            screens = info["screen"].reshape(-1, *self.screen_shape)
        return bass_features(screens, self.cell, self.bins)


IMAGE_EXTRACTORS = {"state": AbstractExtractor, "pixels": PixelExtractor, "tiles": TileExtractor, "bass": BassExtractor}


class ChosenExtractor(Extractor):
    """What the user chose: an entry of the observation or of the info, or a function of both.

    Args:
        probe: resets the environment, if the width has to be found by trying.
        batch_space: given if the observations come in batches, and the info in a vector environment's form.
    """

    def __init__(
        self,
        space: gym.Space,
        choice: Choice,
        width: int | None,
        probe: Callable[[], tuple[Any, dict[str, Any]]],
        batch_space: gym.Space | None = None,
    ) -> None:
        if not (isinstance(choice, str) or callable(choice)):
            raise InputError(f"Features takes a key, or a function of the observation and info, not {choice!r}")
        self.choice, self.batch_space = choice, batch_space
        entry = [part for part in parts_of(space) if part.path[:1] == (choice,)]
        self.flatten = Flattener(entry) if entry else None
        if self.flatten:
            width = self.flatten.width
        elif width is None:
            width = self._chosen(*probe())[0].size
        self.width = require_count("feature_dim", width, most=MAX_FEATURES)

    def __call__(self, observations: Any, info: dict[str, Any], ages: np.ndarray | None = None) -> np.ndarray:
        if self.flatten:
            return self.flatten(observations).copy()
        rows = self._chosen(observations, info)
        if any(row.size != self.width for row in rows):
            raise InputError(f"The chosen features must be {self.width} numbers, not {[row.size for row in rows]}")
        return np.stack(rows)

    def _chosen(self, observations: Any, info: dict[str, Any]) -> list[np.ndarray]:
        if self.batch_space is None:
            return [self._of_one(observations, info)]
        each = iterate(self.batch_space, observations)
        return [self._of_one(observation, info_of(info, env)) for env, observation in enumerate(each)]

    def _of_one(self, observation: Any, info: dict[str, Any]) -> np.ndarray:
        if callable(self.choice):
            return np.array(self.choice(observation, info), np.float64).ravel()
        if self.choice not in info:
            known = [*observation, *info] if isinstance(observation, dict) else list(info)
            raise InputError(
                f"Neither the observation nor the info has {self.choice!r}, which must be there after a reset and "
                f"after each step. They have {known}."
            )
        return np.array(info[self.choice], np.float64).ravel()


def info_of(infos: dict[str, Any], which: int | np.ndarray) -> dict[str, Any]:
    """Of a vector environment's info, what belongs to one environment, or to those in a mask."""
    return {
        key: info_of(values, which) if isinstance(values, dict) else values[which]
        for key, values in infos.items()
        if f"_{key}" not in infos or np.any(infos[f"_{key}"][which])
    }
