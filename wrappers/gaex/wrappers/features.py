"""Wrappers that say what a bonus sees of a single environment. They leave the observation alone."""

from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from gaex.features.extractors import (
    AbstractExtractor,
    BassExtractor,
    Choice,
    ChosenExtractor,
    Extractor,
    PixelExtractor,
    TileExtractor,
)
from gaex.features.reader import FeatureReader


def declared(env: gym.Env, name: str) -> Any:
    """An attribute of the environment or of one of its wrappers, or None."""
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("This is a vector environment: use the wrapper of the same name in gaex.vector")
    if not isinstance(env, gym.Env):
        raise TypeError(f"A Gymnasium environment is needed, not {env!r}")
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def reader_of(env: gym.Env) -> FeatureReader:
    feature_dim = declared(env, "feature_dim")
    return FeatureReader(env.observation_space, feature_dim)


class _Describes(gym.Wrapper, RecordConstructorArgs):
    feature_dim: int
    """The width of `info["features"]`."""
    gives_pixels = False

    def _use(self, env: gym.Env, extract: Extractor) -> None:
        gym.Wrapper.__init__(self, env)
        self._extract, self.feature_dim = extract, extract.width

    def _described(self, observation: Any, info: dict) -> dict:
        info = info.copy()
        info.update(features=self._extract(observation, info)[0])
        return info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._described(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._described(observation, info)


class Features(_Describes):
    """Says what counts as new, and adds it as `info["features"]`.

    Args:
        choice: the key of an entry in a Dict observation or in the info, or a function from one observation and its
            info to some numbers.
        feature_dim: how many numbers an entry of the info or a function gives. Without it, the environment is reset
            once to find out.
    """

    def __init__(self, env: gym.Env, choice: Choice, *, feature_dim: int | None = None) -> None:
        declared(env, "feature_dim")  # refuses a vector environment
        self._use(env, ChosenExtractor(env.observation_space, choice, feature_dim, env.reset))
        RecordConstructorArgs.__init__(self, choice=choice, feature_dim=self.feature_dim)


class AbstractState(_Describes):
    """Adds the 148 features of the GAEX paper as `info["features"]`.

    Images may be grey, RGB or RGBA, with channels first or last. Motion needs a stack, such as `FrameStack` makes.
    A Dict or a Tuple gives 148 features for each image, followed by its other parts.

    Args:
        key: read only this entry of a Dict observation, which is an image.
        axes: the image's axes in order, from (d)epth, (h)eight, (w)idth and (c)olour. It is needed only where
            the shape misleads, as when an environment of its own accord gives three grey frames, "dhw".
    """

    sees_motion = True

    def __init__(self, env: gym.Env, *, key: str | None = None, axes: str | None = None) -> None:
        RecordConstructorArgs.__init__(self, key=key, axes=axes)
        stack_size = declared(env, "stack_size")
        self._use(env, AbstractExtractor(env.observation_space, key, axes, stack_size))


class PixelFeatures(_Describes):
    """Adds the newest frame of one image, at 52×52 and scaled to [-1, 1], as `info["features"]`."""

    gives_pixels = True

    def __init__(self, env: gym.Env, *, key: str | None = None, axes: str | None = None) -> None:
        RecordConstructorArgs.__init__(self, key=key, axes=axes)
        stack_size = declared(env, "stack_size")
        self._use(env, PixelExtractor(env.observation_space, key, axes, stack_size))


class TileFeatures(_Describes):
    """Adds the newest frame of one image as `info["features"]`, at 42×42 and with its small things kept."""

    def __init__(self, env: gym.Env, *, key: str | None = None, axes: str | None = None) -> None:
        RecordConstructorArgs.__init__(self, key=key, axes=axes)
        stack_size = declared(env, "stack_size")
        self._use(env, TileExtractor(env.observation_space, key, axes, stack_size))


class BassFeatures(_Describes):
    """Adds the binned mean colour of each square cell of the screen as `info["features"]`."""

    def __init__(
        self, env: gym.Env, *, cell: int = 20, bins: int = 20, key: str | None = None, axes: str | None = None
    ) -> None:
        RecordConstructorArgs.__init__(self, cell=cell, bins=bins, key=key, axes=axes)
        stack_size, screen_shape = declared(env, "stack_size"), declared(env, "screen_shape")
        self._use(env, BassExtractor(env.observation_space, key, axes, stack_size, screen_shape, cell, bins))


FEATURES = {"state": AbstractState, "pixels": PixelFeatures, "tiles": TileFeatures, "bass": BassFeatures}
