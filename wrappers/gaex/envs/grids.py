"""MiniGrid, and harder forms of its tasks."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

TILE_CODES = (11, 6, 3)  # a tile is an object, a colour and a state, with this many values each
_DONE = 6  # the action that does nothing in most tasks


def is_grid(env_id: str) -> bool:
    return env_id.startswith(("MiniGrid-", "BabyAI-"))


@dataclass(frozen=True)
class Variant:
    """Changes to a task, which apply to one observation or to a batch."""

    view_only: bool = False
    """Leave out the compass."""
    view_noise: float = 0.0
    """The deviation of Gaussian noise on every number of the view."""
    noisy_tv: bool = False
    """The action "done" fills the view's far row with random tiles, for that step."""
    reward_scale: float = 1.0

    @property
    def _changes_the_view(self) -> bool:
        return self.view_only or self.noisy_tv or self.view_noise > 0

    def space(self, plain: Any) -> gym.Space:
        if not self._changes_the_view:
            return plain
        parts = {"image": plain["image"]} if self.view_only else dict(plain)
        if self.view_noise:
            parts["image"] = gym.spaces.Box(-np.inf, np.inf, plain["image"].shape, np.float32)
        return gym.spaces.Dict(parts)

    def observe(self, plain: dict[str, Any], actions: Any, rng: np.random.Generator) -> dict[str, Any]:
        """`actions` led to these observations, and are None after a reset."""
        if not self._changes_the_view:
            return plain
        view = plain["image"]
        if self.noisy_tv and actions is not None:
            view, static = view.copy(), rng.integers(TILE_CODES, size=view[..., 0, :].shape, dtype=np.uint8)
            np.copyto(view[..., 0, :], static, where=np.equal(actions, _DONE)[..., None, None])
        if self.view_noise:
            view = view + self.view_noise * rng.standard_normal(view.shape, np.float32)
        return ({} if self.view_only else plain) | {"image": view}


class Grid(gym.Wrapper):
    """A variant of a MiniGrid task, which reports the agent's place as `info["cell"]`."""

    def __init__(self, env: gym.Env, variant: Variant) -> None:
        super().__init__(env)
        self._variant, self.observation_space = variant, variant.space(env.observation_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._variant.observe(observation, None, self.np_random), self._located(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._variant.observe(observation, action, self.np_random)
        return observation, self._variant.reward_scale * float(reward), terminated, truncated, self._located(info)

    def _located(self, info: dict) -> dict:
        grid: Any = self.unwrapped
        return info | {"cell": np.array((0, *grid.agent_pos))}
