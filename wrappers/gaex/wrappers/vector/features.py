"""Frame stacks and features for vector environments."""

import sys
from itertools import compress
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from gaex._core.checks import InputError, require_count
from gaex.features.extractors import (
    AbstractExtractor,
    BassExtractor,
    Choice,
    ChosenExtractor,
    Extractor,
    PixelExtractor,
    TileExtractor,
    info_of,
)
from gaex.features.reader import FeatureReader
from gaex.wrappers.vector.steps import Step, StepWrapper, arrived, batch_of, declared, final_info, final_observations


class FrameStack(StepWrapper):
    """Stacks each environment's last `size` Box observations. An episode starts with its first repeated."""

    def __init__(self, env: VectorEnv, size: int = 4) -> None:
        super().__init__(env)
        if not isinstance(env.single_observation_space, Box):
            raise InputError("Stack other spaces than Box in each sub-environment, with gaex.FrameStack")
        self.stack_size = require_count("size", size)
        self.single_observation_space = batch_space(env.single_observation_space, size)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self._stacks = np.zeros(self.observation_space.shape or (), self.observation_space.dtype)

    def after_reset(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> Any:
        self._stacks[which] = observations[which][:, None]
        return self._stacks.copy()

    def after_step(self, actions: Any, step: Step, ended: np.ndarray) -> Step:
        observations, info = step[0], step[4]
        self._stacks = np.concatenate((self._stacks[:, 1:], observations[:, None]), axis=1)
        if self.same_step and ended.any():
            finals = np.full(self.num_envs, None, object)
            for env in np.flatnonzero(ended):
                finals[env] = np.concatenate((self._stacks[env, :-1], info["final_obs"][env][None]))
            info["final_obs"] = finals
        fresh = ended if self.same_step else self.restarting
        return self.after_reset(observations, info, fresh), step[1], step[2], step[3], info


class VectorReader(FeatureReader):
    """Reads the features of a vector environment."""

    def __init__(self, envs: VectorEnv) -> None:
        self._space = envs.single_observation_space
        super().__init__(self._space, declared(envs, "feature_dim"))

    def arrived(self, step: Step, ended: np.ndarray) -> np.ndarray:
        """[N, width] of the states that a step arrived at: where a same-step reset followed, the final ones."""
        observations, info = step[0], step[4]
        if self.flatten is None:
            return arrived(info, "features", ended)
        rows = self.flatten(observations)
        if "final_obs" in info and np.count_nonzero(ended):
            rows = rows.copy()
            rows[ended] = self.flatten(final_observations(info, ended, self._space))
        return rows


class _Describes(StepWrapper):
    feature_dim: int
    """The width of `info["features"]`."""
    gives_pixels = False

    def _use(self, extract: Extractor) -> None:
        self._extract, self.feature_dim = extract, extract.width
        ale_py = sys.modules.get("ale_py")
        self._zero_padded = ale_py is not None and isinstance(self.unwrapped, ale_py.AtariVectorEnv)

    def _features(self, observations: Any, info: dict[str, Any], ages: np.ndarray) -> np.ndarray:
        return self._extract(observations, info, ages if self._zero_padded else None)

    def _describe(self, observations: Any, info: dict[str, Any], ages: np.ndarray) -> None:
        info["features"] = self._features(observations, info, ages)
        info["_features"] = np.ones(self.num_envs, bool)

    def after_reset(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> Any:
        self._describe(observations, info, self.ages)
        return observations

    def after_step(self, actions: Any, step: Step, ended: np.ndarray) -> Step:
        info, ages = step[4], self.ages
        if self.same_step and ended.any():
            final = final_info(info, ended)
            observations = final_observations(info, ended, self.single_observation_space)
            features = self._features(observations, info_of(final, ended), ages[ended])
            final["features"] = np.zeros((self.num_envs, self.feature_dim), features.dtype)
            final["features"][ended] = features
            final["_features"] = ended.copy()
            ages = ages * ~ended
        self._describe(step[0], info, ages)
        return step


class Features(_Describes):
    """`gaex.Features` for a vector environment. A function still gets one environment's observation and info."""

    def __init__(self, env: VectorEnv, choice: Choice, *, feature_dim: int | None = None) -> None:
        super().__init__(env)
        self._use(ChosenExtractor(self.single_observation_space, choice, feature_dim, env.reset, env.observation_space))

    def after_reset(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> Any:
        # After a partial reset, the info is only of the environments that were reset.
        fresh = list(compress(iterate(self.observation_space, observations), which))
        features = np.zeros((self.num_envs, self.feature_dim))
        features[which] = self._extract(batch_of(fresh, self.single_observation_space), info_of(info, which))
        info["features"], info["_features"] = features, which.copy()
        return observations


class AbstractState(_Describes):
    """`gaex.AbstractState` for a vector environment."""

    def __init__(self, env: VectorEnv, *, key: str | None = None, axes: str | None = None) -> None:
        super().__init__(env)
        self._use(AbstractExtractor(self.single_observation_space, key, axes, declared(env, "stack_size")))


class PixelFeatures(_Describes):
    """`gaex.PixelFeatures` for a vector environment."""

    gives_pixels = True

    def __init__(self, env: VectorEnv, *, key: str | None = None, axes: str | None = None) -> None:
        super().__init__(env)
        self._use(PixelExtractor(self.single_observation_space, key, axes, declared(env, "stack_size")))


class TileFeatures(_Describes):
    """`gaex.TileFeatures` for a vector environment."""

    def __init__(self, env: VectorEnv, *, key: str | None = None, axes: str | None = None) -> None:
        super().__init__(env)
        self._use(TileExtractor(self.single_observation_space, key, axes, declared(env, "stack_size")))


class BassFeatures(_Describes):
    """`gaex.BassFeatures` for a vector environment."""

    def __init__(
        self, env: VectorEnv, *, cell: int = 20, bins: int = 20, key: str | None = None, axes: str | None = None
    ) -> None:
        super().__init__(env)
        stack_size, screen_shape = declared(env, "stack_size"), declared(env, "screen_shape")
        self._use(BassExtractor(self.single_observation_space, key, axes, stack_size, screen_shape, cell, bins))


FEATURES = {"state": AbstractState, "pixels": PixelFeatures, "tiles": TileFeatures, "bass": BassFeatures}
