"""A layer around a Stable-Baselines3 `VecEnv`."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices


def layers(venv: VecEnv | None) -> Iterator[VecEnv]:
    """A `VecEnv` and all that it wraps, from the outside in."""
    while venv is not None:
        yield venv
        venv = vars(venv).get("venv")


class VecLayer(VecEnv):
    """Passes everything on, as a `VecEnvWrapper` does, but is not one.

    With `VecNormalize`, `EvalCallback` demands a wrapper in the evaluation environment for each `VecEnvWrapper` in
    the training one. An evaluation environment should not need a bonus.
    """

    def __init__(self, venv: VecEnv) -> None:
        self.venv = venv
        super().__init__(venv.num_envs, venv.observation_space, venv.action_space)
        self.metadata = venv.unwrapped.metadata

    def __getattr__(self, name: str) -> Any:
        if name == "venv" or name.startswith("__") or name == "getattr_recursive":
            raise AttributeError(name)
        return getattr(self.venv, name)

    @property
    def unwrapped(self) -> VecEnv:
        return self.venv.unwrapped

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.venv.seed(seed)

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        self.venv.set_options(options)

    def close(self) -> None:
        self.venv.close()

    def render(self, mode: str | None = None) -> np.ndarray | None:
        return self.venv.render(mode)

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.venv.get_images()

    def has_attr(self, attr_name: str) -> bool:
        return self.venv.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.venv.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.venv.set_attr(attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **options: Any) -> list[Any]:
        return self.venv.env_method(method_name, *args, indices=indices, **options)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return self.venv.env_is_wrapped(wrapper_class, indices)
