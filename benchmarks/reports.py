"""A whole report on many long runs, beside NumPy reading two columns of their logs.

python benchmarks/reports.py --runs 50 --episodes 200000
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tyro

from gaex.experiments.report import report
from gaex.runs.layout import CONFIG, EPISODES, FINISHED
from timing import machine, race

BONUSES = ("gaex", "rnd", "simhash", "constant", "none")


def write_runs(folder: Path, runs: int, episodes: int) -> None:
    """Logs as PPO writes them on a task with short episodes. The runs share one, which changes no timing."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(8, 500, episodes)
    log = pd.DataFrame({"step": lengths.cumsum(), "return": rng.normal(lengths, 5), "length": lengths})
    log[["furthest", "stages", "cells", "rooms"]] = np.nan
    for name in ("bonus_mean", "bonus_std", "d_real", "d_fake"):
        log[name] = rng.random(episodes).repeat(40)[:episodes]
    text = log.assign(cut=np.nan).to_csv(index=False, float_format="%.10g")
    for number in range(runs):
        (run := folder / str(number)).mkdir()
        config = {"format": 5, "env_id": "CartPole-v1", "bonus": BONUSES[number % len(BONUSES)], "seed": number}
        (run / CONFIG).write_text(json.dumps(config))
        (run / EPISODES).write_text(text)
        (run / FINISHED).touch()


def main(runs: int = 50, episodes: int = 200_000, rounds: int = 3) -> None:
    """Prints the time of each, and the report's speed against NumPy's: the median, with quartiles."""
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_runs(folder, runs, episodes)

        def read() -> int:
            for log in folder.glob(f"*/{EPISODES}"):
                np.loadtxt(log, delimiter=",", skiprows=1, usecols=(0, 1))
            return 1

        def draw() -> int:
            report([folder], folder / "report")
            return 1

        race(f"{runs} runs of {episodes:,} episodes", {"numpy.loadtxt": read, "gaex report": draw}, 0, rounds)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
