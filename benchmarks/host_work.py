"""What the CPU does beside a GPU in each round of 256 steps, under the DQN's `fast` preset.

python benchmarks/host_work.py

torch's meta device, which computes nothing, takes the GPU's place. So this needs no GPU, and times no transfer.
Calls on that device are counted, and their time is left out.
"""

import ctypes
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import tyro

import gaex
from gaex.training import Replay
from timing import machine

ENVS, WINDOWS, N_STEP, PIXELS = 256, 4 * 512, 10, 52 * 52
NO_DEVICE = torch.device("meta")


class DeviceCalls(torch.overrides.TorchFunctionMode):
    count, seconds = 0, 0.0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        began = time.perf_counter()
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_meta:
            self.count, self.seconds = self.count + 1, self.seconds + time.perf_counter() - began
        return result


class HostOfPixelRND(gaex.PixelRND):
    def train(self, block: np.ndarray) -> None:
        """All that comes before reading the errors back, which the meta device cannot do."""
        self.standardize.update(block)
        self._errors(self.new_and_old())


def filled_replay(steps: int, code: np.ndarray, on_device: bool, rng: np.random.Generator) -> Replay:
    frames, envs = rng.integers(256, size=(ENVS, 84, 84), dtype=np.uint8), np.arange(ENVS)
    replay = Replay(steps, ENVS, frames[0], code, depth=4, max_steps=N_STEP, device=NO_DEVICE, codes_on_device=True)
    if on_device:
        replay.home, replay.frames, replay.codes = NO_DEVICE, replay.frames.to(NO_DEVICE), replay.codes.to(NO_DEVICE)
    replay.start(envs, frames)
    for _ in range(replay.slots):
        replay.add(envs, envs, envs, envs < 0, frames, np.tile(code, (ENVS, 1)))
    return replay


def rounds_of_work(steps: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    core, rows = HostOfPixelRND(PIXELS, device="meta"), rng.uniform(-1, 1, (ENVS, PIXELS)).astype(np.float32)
    on_host = filled_replay(steps, np.zeros(149, np.float32), False, rng)
    on_device = filled_replay(steps, np.zeros(PIXELS, np.uint8), True, rng)

    def sample(replay: Replay) -> torch.Tensor:
        return replay.batch(replay.uniform(WINDOWS, rng), rng.integers(1, N_STEP + 1, WINDOWS)).codes

    def pixel_rnd() -> None:
        core.record(rows)
        core.score_encoded(sample(on_device))

    return {"Sampling a replay in host memory": lambda: sample(on_host), "PixelRND on the device": pixel_rnd}


def host_time(work: Callable[[], object]) -> tuple[float, int]:
    """Milliseconds, and calls on the device."""
    with DeviceCalls() as calls:
        began = time.perf_counter()
        work()
        return 1e3 * (time.perf_counter() - began - calls.seconds), calls.count


def recycle_memory() -> None:
    """Has glibc keep the blocks that are freed, as torch does with the pinned ones that a GPU copies from."""
    trim_threshold, most_mapped = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
    ctypes.CDLL(None).mallopt(most_mapped, 0)


def main(steps: int = 200_000, rounds: int = 50) -> None:
    """Prints the time of a round, for a replay of `steps`: the median, with quartiles."""
    print(machine())
    torch.set_num_threads(1)
    recycle_memory()
    for name, work in rounds_of_work(steps).items():
        times, calls = zip(*(host_time(work) for _ in range(rounds)), strict=True)
        middle, low, high = np.percentile(times, (50, 25, 75))
        print(f"{name}: {middle:.1f} ms [{low:.1f}, {high:.1f}], and {calls[-1]} calls on the device")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
