"""Frame stacks and features for vector environments."""

import sys
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from gaex._core.checks import InputError, require_count
from gaex.features.extractors import AbstractExtractor, BassExtractor, Extractor, PixelExtractor
from gaex.wrappers.stacking import repeat_first_frame
from gaex.wrappers.vector.steps import Step, StepWrapper, declared, final_info, final_observations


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


class _Features(StepWrapper):
    extractor: type[Extractor]

    def __init__(self, env: VectorEnv, *, key: str | None = None, axes: str | None = None) -> None:
        super().__init__(env)
        self._use(self.extractor(self.single_observation_space, key, axes, declared(env, "stack_size")))

    def _use(self, extract: Extractor) -> None:
        self._extract, self.feature_dim = extract, extract.width
        # Zeros before an episode's first frame would look like a burst of motion, and pay for dying.
        ale_py = sys.modules.get("ale_py")
        self._zero_padded = ale_py is not None and isinstance(self.unwrapped, ale_py.AtariVectorEnv)

    def _features(self, observations: Any, info: dict[str, Any], ages: np.ndarray) -> np.ndarray:
        images = self._extract.images(observations)
        features = self._extract(images, info)
        if self._zero_padded and (young := ages < images.shape[1] - 1).any():
            mended = images[young]
            repeat_first_frame(mended, ages[young])
            features[young] = self._extract(mended, info)
        return features

    def _describe(self, observations: Any, info: dict[str, Any], ages: np.ndarray) -> None:
        info["features"], info["_features"] = (self._features(observations, info, ages), np.ones(self.num_envs, bool))

    def after_reset(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> Any:
        self._describe(observations, info, self.ages)
        return observations

    def after_step(self, actions: Any, step: Step, ended: np.ndarray) -> Step:
        info, ages = step[4], self.ages
        if self.same_step and ended.any():
            final = final_info(info, ended)
            observations = final_observations(info, ended, self.single_observation_space)
            screens = {"screen": final["screen"][ended]} if "screen" in final else {}
            final["features"], final["_features"] = (np.zeros((len(ended), self.feature_dim), np.float32), ended.copy())
            final["features"][ended] = self._features(observations, screens, ages[ended])
            ages = ages * ~ended
        self._describe(step[0], info, ages)
        return step


class AbstractState(_Features):
    """`gaex.AbstractState` for a vector environment."""

    extractor = AbstractExtractor


class PixelFeatures(_Features):
    """`gaex.PixelFeatures` for a vector environment."""

    extractor = PixelExtractor


class BassFeatures(_Features):
    """`gaex.BassFeatures` for a vector environment."""

    def __init__(
        self, env: VectorEnv, *, cell: int = 20, bins: int = 20, key: str | None = None, axes: str | None = None
    ) -> None:
        StepWrapper.__init__(self, env)
        self._use(BassExtractor(self.single_observation_space, declared(env, "screen_shape"), cell, bins, key, axes))


FEATURES = {"state": AbstractState, "pixels": PixelFeatures, "bass": BassFeatures}
