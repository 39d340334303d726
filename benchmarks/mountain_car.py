"""The count paper's control result, under its own learner: TRPO on the sparse MountainCar, or another sparse task.

python benchmarks/mountain_car.py
python benchmarks/mountain_car.py --env-id gaex/SparseCartPoleSwingup-v0
"""

from typing import Any

import numpy as np
import torch
import tyro
from sb3_contrib import TRPO
from stable_baselines3.common.env_util import make_vec_env

from gaex.sb3 import VecBonus


def final_score(env_id: str, bonus: str, seed: int, steps: int, **options: Any) -> float:
    """The mean of the last 100 training episodes."""
    envs = VecBonus(make_vec_env(env_id, n_envs=10, seed=seed), bonus, seed=seed, **options)
    model = TRPO("MlpPolicy", envs, n_steps=500, batch_size=500, seed=seed, device="cpu").learn(steps)
    return float(np.mean([episode["r"] for episode in model.ep_info_buffer or ()]))


def main(
    env_id: str = "gaex/SparseMountainCar-v0",
    bonuses: tuple[str, ...] = ("gaex", "simhash", "constant", "none"),
    seeds: tuple[int, ...] = (11, 12, 13, 14, 15),
    steps: int = 500_000,
) -> None:
    torch.set_num_threads(1)
    for bonus in bonuses:
        print(f"{bonus}:", ", ".join(f"{final_score(env_id, bonus, seed, steps):.3g}" for seed in seeds), flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
