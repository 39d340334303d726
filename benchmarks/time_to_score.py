"""From the command to a score, beside Stable-Baselines3's PPO given ten times as long.

python benchmarks/time_to_score.py --env-id Venture --score 500
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import tyro

from gaex.experiments.records import WINDOW, Record
from gaex.runs.layout import EPISODES
from timing import machine
from training import sb3_envs


def ours(env_id: str, score: float, seed: int, flags: tuple[str, ...] = ()) -> tuple[float, int]:
    """The seconds and the frames until the mean of the last 100 games reaches `score`."""
    with tempfile.TemporaryDirectory() as name:
        folder, began = Path(name), time.perf_counter()
        command = [sys.executable, "-m", "gaex", "train", "dqn_gaex", "--env-id", env_id, "--seed", str(seed), *flags]
        with subprocess.Popen([*command, "--run-dir", folder]) as trainer:
            try:
                while trainer.poll() is None:
                    time.sleep(1)
                    games = Record.read(folder).columns if (folder / EPISODES).exists() else {}
                    if len(games.get("return", ())) >= WINDOW and np.mean(games["return"][-WINDOW:]) >= score:
                        return time.perf_counter() - began, 4 * int(games["step"][-1])
            finally:
                trainer.kill()
    raise SystemExit(f"error: the run ended without reaching {score:g}")


def ppo(env_id: str, seconds: float, seed: int) -> tuple[float, int]:
    """The mean of the last 100 games, and the frames, after that long under RL Baselines3 Zoo's Atari settings."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback

    class Clock(BaseCallback):
        def _on_step(self) -> bool:
            return time.perf_counter() - began < seconds

    began = time.perf_counter()
    model = PPO(
        "CnnPolicy",
        sb3_envs(env_id, 8, processes=True),
        learning_rate=lambda left: 2.5e-4 * left,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        clip_range=lambda left: 0.1 * left,
        ent_coef=0.01,
        seed=seed,
    )
    model.learn(10_000_000, callback=Clock())
    model.env.close()  # type: ignore[union-attr]
    return fmean([game["r"] for game in model.ep_info_buffer or ()] or [float("nan")]), 4 * model.num_timesteps


def main(env_id: str = "Venture", score: float = 500, seed: int = 1, patience: float = 10) -> None:
    """Needs the machine to itself.

    Args:
        patience: how many times our time PPO is given.
    """
    print(machine())
    seconds, frames = ours(env_id, score, seed)
    print(f"\ndqn_gaex.py: {score:g} after {seconds:.0f} s and {frames:,} frames", flush=True)
    theirs, frames = ppo(env_id, patience * seconds, seed)
    print(f"Stable-Baselines3's PPO: {theirs:g} after {patience * seconds:.0f} s and {frames:,} frames")


if __name__ == "__main__":
    tyro.cli(main)
