"""The count paper's control result: TRPO on MountainCar with a reward at the goal only.

python benchmarks/mountain_car.py --bonuses simhash none constant --seeds 1 2 3 4 5 6 7 8 9 10
"""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
import tyro
from sb3_contrib import TRPO
from stable_baselines3.common.env_util import make_vec_env

from gaex.sb3 import VecBonus

RELIABLE = 0.9  # of the last 100 episodes


class GoalOnly(gym.Wrapper):
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, _, at_goal, truncated, info = self.env.step(action)
        return observation, float(at_goal), at_goal, truncated, info


def sparse_mountain_car() -> gym.Env:
    return GoalOnly(gym.make("MountainCarContinuous-v0", max_episode_steps=500, disable_env_checker=True))


def success_rate(bonus: str, seed: int, steps: int, **options: Any) -> float:
    """The share of the last 100 training episodes that reach the goal."""
    envs = VecBonus(make_vec_env(sparse_mountain_car, n_envs=10, seed=seed), bonus, seed=seed, **options)
    model = TRPO("MlpPolicy", envs, n_steps=500, batch_size=500, seed=seed, device="cpu").learn(steps)
    return float(np.mean([episode["r"] for episode in model.ep_info_buffer or ()]))


def main(
    bonuses: tuple[str, ...] = ("simhash", "none", "constant"),
    seeds: tuple[int, ...] = tuple(range(1, 11)),
    steps: int = 500_000,
) -> None:
    torch.set_num_threads(1)
    for bonus in bonuses:
        rates = [success_rate(bonus, seed, steps) for seed in seeds]
        reliable = sum(rate >= RELIABLE for rate in rates)
        print(f"{bonus}: {reliable} of {len(seeds)} seeds are reliable; goal rates {np.round(rates, 2).tolist()}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
