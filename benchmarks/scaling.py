"""Whether time and memory hold up at ten times the size, and what checkpoints and reports cost.

python benchmarks/scaling.py

It fills a replay of 1M steps, so it needs 8 GB of memory and as much disk.
"""

import contextlib
import io
import resource
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import torch
import tyro

import gaex
from gaex._core import storage
from gaex.experiments.report import report
from gaex.experiments.scripts import find_script
from gaex.training.replay import Replay
from throughput import stepping
from timing import Work, machine, race, rate_of, summarize


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def long_runs(rng: np.random.Generator) -> None:
    """Every row is new, which is the worst case for counts."""
    for core in (gaex.GAEX(148), gaex.SimHash(148)):
        figures = []
        for million in range(1, 11):
            seconds = sum(seconds_of(core.record, rng.random((1000, 148), np.float32) - 0.5) for _ in range(1000))
            if million in (1, 5, 10):
                figures.append(f"{million}M: {seconds:.2f} µs, {psutil.Process().memory_info().rss / 1e6:.0f} MB")
        print(f"{type(core).__name__}, each row and the process's memory, after {'; '.join(figures)}")


def full_replay(steps: int, rng: np.random.Generator) -> Replay:
    frames, codes = rng.integers(256, size=(250, 84, 84), dtype=np.uint8), rng.random((250, 148), np.float32)
    replay, envs = (
        Replay(steps, 250, frames[0], codes[0], depth=4, max_steps=10, device=torch.device("cpu")),
        np.arange(250),
    )
    replay.start(envs, frames)
    for _ in range(replay.slots):
        replay.add(envs, envs, envs, envs < 0, frames, codes)
    return replay


def replays(rng: np.random.Generator, folder: Path) -> None:
    def sampling(replay: Replay) -> Work:
        return lambda: len(replay.batch(replay.uniform(512, rng), 10).actions)

    small, large = full_replay(100_000, rng), full_replay(1_000_000, rng)
    race("Sampling windows", {"replay of 100k": sampling(small), "replay of 1M": sampling(large)}, 0.3, 5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    saving = seconds_of(lambda: storage.save(folder / "replay", "replay", large.state_dict()))
    loading = seconds_of(lambda: large.load_state_dict(storage.load(folder / "replay", "replay")))
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / peak - 1
    print(f"A replay of {large.nbytes / 1e9:.2f} GB saves in {saving:.1f} s and loads in {loading:.1f} s")
    print(f"Meanwhile the peak memory grows by {growth:.1%}")


def chains(folder: Path) -> None:
    script = find_script("dqn_gaex_chain")
    for length in (10, 100, 1000):  # the first takes the imports
        flags = f"--chain-length {length} --total-timesteps {500 * (length + 8)} --run-dir {folder}/chains/{length}"
        with contextlib.redirect_stderr(io.StringIO()):
            seconds = seconds_of(script.train, script.Args.parse(flags.split()))
        print(f"Chain of {length}: {2 * seconds:.1f} ms for an episode and its update")
    print(f"A report on those runs: {seconds_of(lambda: report([folder / 'chains'], folder / 'report')):.1f} s")


def busy_host() -> None:
    work, matrix = stepping(gaex.GAEXBonus(gym.make("CartPole-v1"))), torch.ones(1500, 1500)
    rates: dict[str, list[float]] = {"idle": [], "another thread multiplies matrices": []}
    torch.set_num_threads(max(1, (psutil.cpu_count() or 1) - 1))
    for _ in range(5):
        rates["idle"].append(rate_of(work, 0.3))
        busy = threading.Thread(target=lambda: rate_of(lambda: len(matrix @ matrix), 0.35))
        busy.start()
        rates["another thread multiplies matrices"].append(rate_of(work, 0.3))
        busy.join()
    summarize("CartPole under GAEXBonus, by what the host program does", rates)


def main() -> None:
    print(machine())
    rng = np.random.default_rng(0)
    long_runs(rng)
    with tempfile.TemporaryDirectory() as folder:
        replays(rng, Path(folder))
        chains(Path(folder))
    busy_host()


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
