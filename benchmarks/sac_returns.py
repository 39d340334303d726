"""Does sac_gaex.py with no bonus learn as Stable-Baselines3's SAC does, at the same settings?

python benchmarks/sac_returns.py --env-id Pendulum-v1 --steps 8000
"""

import contextlib
import io
import tempfile
from typing import Literal

import numpy as np
import pandas as pd
import torch
import tyro
from stable_baselines3 import SAC

from gaex.experiments.scripts import find_script

EPISODES = 10


def ours(env_id: str, steps: int, seed: int) -> list[float]:
    script = find_script("sac_gaex")
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        args = script.Args(env_id=env_id, bonus="none", seed=seed, total_timesteps=steps, run_dir=folder)
        return pd.read_csv(script.train(args) / "episodes.csv")["return"].tolist()


def theirs(env_id: str, steps: int, seed: int) -> list[float]:
    torch.set_num_threads(1)
    model = SAC("MlpPolicy", env_id, learning_starts=1000, seed=seed).learn(steps)
    return [episode["r"] for episode in model.ep_info_buffer or ()]


def main(
    env_id: str = "Pendulum-v1",
    steps: int = 8000,
    seeds: tuple[int, ...] = (11, 12, 13),
    learners: tuple[Literal["gaex", "sb3"], ...] = ("gaex", "sb3"),
) -> None:
    """Prints each seed's mean return over its last 10 training episodes."""
    for name in learners:
        train = ours if name == "gaex" else theirs
        print(f"{name}:", ", ".join(f"{np.mean(train(env_id, steps, seed)[-EPISODES:]):.0f}" for seed in seeds))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
