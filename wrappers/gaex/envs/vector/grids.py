"""MiniGrid in C++, from EnvPool."""

import importlib.util
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gaex._core.checks import InputError
from gaex.envs.grids import Variant
from gaex.wrappers.vector.steps import Step

_PARTS = ("direction", "image")


def require_pooled(env_id: str) -> None:
    """Raises unless EnvPool plays this task as the minigrid package does."""
    if importlib.util.find_spec("envpool") is None:
        raise ImportError("--envpool needs the envpool extra: pip install envpool minigrid")
    if "MultiRoom" in env_id:
        raise InputError(f"EnvPool's {env_id} often has a door that leads into a wall. Drop --envpool.")
    import envpool

    if env_id not in envpool.list_all_envs():
        raise InputError(f"EnvPool has no {env_id}. Drop --envpool.")


class PooledGrids(VectorEnv):
    """What a `SyncVectorEnv` of `Grid`s with episode statistics gives under same-step autoreset, less the mission."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(self, env_id: str, num_envs: int, variant: Variant) -> None:
        require_pooled(env_id)
        self.num_envs, self._env_id, self._variant = num_envs, env_id, variant
        self._pool = self._new_pool(0)
        plain = gym.spaces.Dict({key: self._pool.single_observation_space[key] for key in _PARTS})
        self.single_observation_space, self.single_action_space = variant.space(plain), self._pool.single_action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._scores, self._everywhere = np.zeros(num_envs), np.ones(num_envs, bool)

    def _new_pool(self, seed: int) -> Any:
        import envpool

        seeds = np.random.default_rng(seed).integers(2**31, size=self.num_envs).tolist()
        # A step takes microseconds, which is less than a second thread takes to wake.
        return envpool.make(self._env_id, "gymnasium", num_envs=self.num_envs, num_threads=1, seed=seeds)

    def _seen(self, observations: dict[str, Any], actions: Any) -> dict[str, Any]:
        return self._variant.observe({key: observations[key] for key in _PARTS}, actions, self.np_random)

    def _located(self, pool_info: dict[str, Any]) -> dict[str, Any]:
        cells = np.zeros((self.num_envs, 3), int)
        cells[pool_info["env_id"], 1:] = pool_info["agent_pos"]
        return {"cell": cells, "_cell": self._everywhere}

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:  # a pool takes its seeds only as it is made
            self._pool = self._new_pool(seed)
        observations, pool_info = self._pool.reset()
        self._scores[:] = 0
        return self._seen(observations, None), self._located(pool_info)

    def step(self, actions: Any) -> Step:
        observations, rewards, terminated, truncated, pool_info = self._pool.step(np.asarray(actions))
        observations, info = self._seen(observations, actions), self._located(pool_info)
        rewards, ended = self._variant.reward_scale * rewards.astype(np.float64), terminated | truncated
        self._scores += rewards
        if ended.any():
            game = {"r": self._scores.copy(), "l": pool_info["elapsed_step"]}
            info["final_info"] = {"episode": game, "_episode": ended, "cell": info["cell"].copy(), "_cell": ended}
            info["final_obs"], info["_final_obs"] = np.full(self.num_envs, None, object), ended
            envs = np.flatnonzero(ended)
            for env in envs:
                info["final_obs"][env] = {key: part[env].copy() for key, part in observations.items()}
            firsts, pool_info = self._pool.reset(envs)
            for key, part in self._seen(firsts, None).items():
                observations[key][envs] = part
            info["cell"][envs], self._scores[envs] = self._located(pool_info)["cell"][envs], 0
        return observations, rewards, terminated, truncated, info

    def close_extras(self, **options: Any) -> None:
        self._pool.close()
