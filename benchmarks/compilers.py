"""The kernels as each compiler builds them, beside the first compiler's.

python benchmarks/compilers.py --compilers g++ clang++
"""

import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from timing import machine, rate_of, summarize

ROOT = Path(__file__).parent.parent


def build(compiler: str, folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder), str(ROOT)]
    subprocess.run(command, env=os.environ | {"CXX": compiler}, check=True)
    return next(folder.glob("gaex/_kernels*.so"))


@cache
def cases(library: Path) -> dict[str, Callable[[], object]]:
    """Each kernel, on inputs of the size that training gives it."""
    spec: Any = importlib.util.spec_from_file_location("_kernels", library)
    kernels = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernels)
    rng = np.random.default_rng(0)

    def pixels(*shape: int) -> np.ndarray:
        return rng.integers(256, size=shape, dtype=np.uint8)

    def floats(*shape: int) -> np.ndarray:
        return rng.random(shape, np.float32)

    network, episodic = kernels.Perceptron((148, 128, 32), 0.2), kernels.Episodic(148, 512, 1.0, 0.1, 1.0)
    weights, rows, envs = floats(network.parameter_count), floats(64, 148), np.arange(64)
    outputs, tape = network.forward(weights, rows)
    memory = np.zeros((64, episodic.ring_size), np.float32), np.zeros((64, 4, 149)), np.zeros(297)
    episodic.begin(rows, envs, *memory)
    rings, points = np.zeros((64, kernels.ring_size(32, 256)), np.float32), floats(64, 32)
    for _ in range(256):
        kernels.remember(rings, envs, floats(64, 32), 256)
    moments = [floats(20_000) for _ in range(4)]
    backgrounds, leads, voters = pixels(8, 1764), np.zeros((8, 1764), np.int16), np.zeros(8, np.int16)
    shown, counts, stacks = np.zeros((64, 8, 1764), np.uint8), np.zeros(8 * 1764 * 8, np.uint32), pixels(8, 4, 1765) % 8
    layer = floats(8 * 49, 32) - 0.5, kernels.changed_squares(stacks, backgrounds, 1.0)[1], floats(49 * 32, 256)
    return {
        "matrix product": partial(network.predict, weights, rows),
        "matrix product, one row": partial(network.predict, weights, rows[:1]),
        "fused score": partial(network.squared_outputs, weights, rows, floats(148), floats(148), 5.0, 0.0),
        "backward pass": partial(network.backward, weights, rows, tape, outputs, True, True),
        "Adam": partial(kernels.adam, *moments, 1, 1e-3, 0.9, 0.999, 1e-8),
        "RMSProp": partial(kernels.centered_rmsprop, *moments, 1e-3, 0.95, 1e-3),
        "abstraction": partial(kernels.Abstraction(84, 84).apply, pixels(32, 4, 84, 84)),
        "resize": partial(kernels.Resize(210, 160, 84, 84).apply, pixels(8, 210, 160)),
        "grey": partial(kernels.grey, pixels(4, 240, 256, 3)),
        "to pixels": partial(kernels.to_pixels, floats(64, 2704)),
        "BASS": partial(kernels.bass, pixels(8, 210, 160, 3), 20, 20),
        "tiles": partial(kernels.tile_frames, pixels(32, 84, 84)),
        "scenes": partial(kernels.find_scenes, pixels(32, 1764), backgrounds, leads, voters, 160, 2000, True),
        "new pixels": partial(kernels.new_pixels, pixels(64, 1764), pixels(64) % 8, envs, shown, counts, 6, True),
        "changed squares": partial(kernels.changed_squares, stacks, backgrounds, 1.0),
        "square layer": partial(kernels.square_layer, *layer, 8),
        "its backward pass": partial(kernels.square_layer_backward, *layer, floats(8, 256)),
        "SimHash": partial(kernels.simhash, rows, floats(148, 32), floats(32)),
        "fingerprint": partial(kernels.fingerprint, pixels(64, 2704)),
        "standardize": partial(kernels.standardize, rows, floats(148), floats(148), 5.0),
        "moments": partial(kernels.update_moments, rows, 1000, np.zeros(148), np.ones(148), 100.0, 1e-6),
        "episodic factor": partial(episodic.visit, rows, envs, *memory, floats(148, kernels.PADDING), True),
        "nearest neighbours": partial(kernels.nearest, rings, envs, points, 256, 10),
        "ellipses": partial(kernels.widen_ellipses, np.tile(np.eye(32), (64, 1, 1)), envs, points),
    }


def names(library: Path) -> list[str]:
    return list(cases(library))


def rate(library: Path, name: str, seconds: float) -> float:
    call = cases(library)[name]

    def work() -> int:
        call()
        return 1

    return rate_of(work, seconds)


def compare(libraries: dict[str, Path], seconds: float, rounds: int) -> None:
    with ExitStack() as stack:
        # Two builds of one module cannot share a process.
        spawn = multiprocessing.get_context("spawn")
        workers = {label: stack.enter_context(ProcessPoolExecutor(1, spawn)) for label in libraries}
        first = next(iter(libraries))
        for name in workers[first].submit(names, libraries[first]).result():
            rates: dict[str, list[float]] = {label: [] for label in libraries}
            for _ in range(rounds):
                for label, library in libraries.items():
                    rates[label].append(workers[label].submit(rate, library, name, seconds).result())
            summarize(name, rates)


def main(compilers: tuple[str, ...] = ("g++", "clang++"), seconds: float = 0.05, rounds: int = 9) -> None:
    """Prints calls a second, and the ratio to the first compiler: the median, with quartiles."""
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        libraries = {compiler: build(compiler, Path(folder, str(place))) for place, compiler in enumerate(compilers)}
        compare(libraries, seconds, rounds)


if __name__ == "__main__":
    tyro.cli(main)
