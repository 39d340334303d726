"""Each hand-written fast path, beside the library's way of doing the same.

python benchmarks/fast_paths.py
"""

import copy
from collections.abc import Callable, Iterator

import numpy as np
import torch
import tyro
from torch import nn

from gaex import _kernels
from gaex.bonuses.parts.network import Network, gaussian
from gaex.training import NatureTrunk, fast_bfloat16, make_optimizer, reduced_precision
from timing import Work, machine, race

Race = tuple[str, dict[str, Work]]
CPU = torch.device("cpu")


def calls(function: Callable[[], object], count: int = 1) -> Work:
    def work() -> int:
        for _ in range(count):
            function()
        return count

    return work


def perceptrons(rng: np.random.Generator) -> Iterator[Race]:
    """The default discriminator's sizes."""
    ours = Network((148, 128, 32), 0.2, rng, 1e-3)
    theirs = nn.Sequential(nn.Linear(148, 128), nn.LeakyReLU(0.2), nn.Linear(128, 32))
    optimizer = torch.optim.Adam(theirs.parameters(), 1e-3, fused=True)
    batch = rng.standard_normal((128, 148), np.float32)
    row, gradient = batch[:1], rng.standard_normal((128, 32), np.float32)

    @torch.inference_mode()
    def score_in_torch() -> np.ndarray:
        return theirs(torch.from_numpy(row)).numpy()

    def update_in_torch() -> None:
        optimizer.zero_grad()
        theirs(torch.from_numpy(batch)).backward(torch.from_numpy(gradient))
        optimizer.step()

    yield "The perceptron, one row", {"torch": calls(score_in_torch, 50), "gaex": calls(lambda: ours(row), 50)}
    update = calls(lambda: ours.descend(batch, ours.forward(batch)[1], gradient))
    yield "The perceptron, an update on 128 rows", {"torch": calls(update_in_torch), "gaex": update}


def rmsprop() -> Race:
    """The paper preset's largest layer."""
    layer = nn.Linear(NatureTrunk.outputs, 1024)
    twin = copy.deepcopy(layer)
    for parameter in (*layer.parameters(), *twin.parameters()):
        parameter.grad = torch.randn_like(parameter)
    theirs = torch.optim.RMSprop(twin.parameters(), 2.5e-4, alpha=0.95, eps=3e-3, centered=True, foreach=True)
    ours = make_optimizer("rmsprop", layer, 2.5e-4, 3e-3)
    return "A step of centred RMSProp on 3.2M weights", {"torch": calls(theirs.step), "gaex": calls(ours.step)}


def trunks(batch_size: int) -> Race:
    bfloat16 = fast_bfloat16(CPU)
    ours, stacks = NatureTrunk(4, bfloat16), torch.randint(256, (batch_size, 4, 84, 84), dtype=torch.uint8)
    layers = nn.Sequential(nn.Conv2d(4, 32, 8, stride=4), *copy.deepcopy(ours.layers)[1:])
    layers.to(memory_format=torch.channels_last)

    def plain(stacks: torch.Tensor) -> torch.Tensor:
        with reduced_precision(CPU, bfloat16):
            pixels = stacks.to(torch.bfloat16 if bfloat16 else torch.float32, memory_format=torch.channels_last)
            return layers(pixels.div_(255))

    contenders = {
        "an 8×8 convolution": calls(lambda: plain(stacks).sum().backward()),
        "gaex": calls(lambda: ours(stacks).sum().backward()),
    }
    return f"The paper's trunk, forward and backward, batch {batch_size}", contenders


def races() -> Iterator[Race]:
    rng = np.random.default_rng(0)
    yield from perceptrons(rng)
    yield rmsprop()
    yield from (trunks(batch_size) for batch_size in (32, 512))
    exact, quantiles = calls(lambda: rng.standard_normal((64, 148), np.float32)), calls(lambda: gaussian(rng, 64, 148))
    yield "Noise for 64 fakes", {"NumPy": exact, "gaex": quantiles}
    row = np.zeros((1, 148), np.float32)
    theirs, ours = _kernels.size_by_pybind11, _kernels.size_by_our_caster
    yield (
        "Passing an array to a kernel",
        {"pybind11": calls(lambda: theirs(row), 500), "gaex": calls(lambda: ours(row), 500)},
    )


def main(seconds: float = 0.3, rounds: int = 7) -> None:
    """Prints each one's speed on one thread, and its ratio to the library's: the median, with quartiles."""
    print(machine())
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for title, contenders in races():
        race(title, contenders, seconds, rounds)


if __name__ == "__main__":
    tyro.cli(main)
