"""What the bonuses with convolutional networks share. These import torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from gaex import _kernels
from gaex._core.checks import InputError
from gaex._core.optimizers import make_optimizer
from gaex._core.precision import fast_bfloat16, reduced_precision
from gaex._core.state import Stateful
from gaex._core.transfer import upload
from gaex.features.images import PIXEL_SIDE

_BLOCKS = PIXEL_SIDE // 4
_SIZE_STEP = 16


def require_pixels(kind: str, feature_dim: int) -> None:
    if feature_dim != PIXEL_SIDE**2:
        raise InputError(
            f"{kind} reads {PIXEL_SIDE}×{PIXEL_SIDE} pixels, not {feature_dim} features. "
            f"Put PixelFeatures under it: {kind}Bonus(PixelFeatures(env))."
        )


def seeded(build: Callable[[], nn.Module], rng: np.random.Generator, device: torch.device) -> Any:
    """A network drawn from `rng`, with torch's own random state left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        return build().to(device)


def pick_device(name: str) -> torch.device:
    return torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)


def as_images(rows: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    return upload(rows, device).view(-1, 1, PIXEL_SIDE, PIXEL_SIDE)


@contextmanager
def training() -> Iterator[None]:
    """Host programs often step their environments under `no_grad` or `inference_mode`."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def convolutions(outputs: int = 128, blocked: bool = False) -> nn.Sequential:
    """With `blocked`, it takes each 4×4 pixels as 16 channels, which is the same function and a faster product."""
    network = nn.Sequential(
        nn.Conv2d(16, 32, 2) if blocked else nn.Conv2d(1, 32, 8, 4),  # from 52×52 to 12×12
        nn.LeakyReLU(inplace=True),
        nn.Conv2d(32, 64, 4, 2),  # to 5×5
        nn.LeakyReLU(inplace=True),
        nn.Conv2d(64, 64, 3),  # to 3×3
        nn.LeakyReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(64 * 3 * 3, outputs),
    )
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)  # torch's default lets the image fade away under the biases
    return network


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows to embed, and each row's place among those. One step's last state is the next step's first."""
    _, firsts, places = np.unique(_kernels.fingerprint(rows.view(np.uint8)), return_index=True, return_inverse=True)
    # Convolutions are planned anew for each size of batch, so the sizes are kept few.
    return np.resize(firsts, min(len(rows), -(-len(firsts) // _SIZE_STEP) * _SIZE_STEP)), places


def _in_blocks(rows: torch.Tensor) -> torch.Tensor:
    """[N, 52 × 52] to [N, 16, 13, 13], channels last."""
    # Each run of four pixels moves as one wider number. One by one, they take half as long as the network does.
    runs = rows.view(torch.int64 if rows.itemsize == 2 else torch.complex128).view(-1, _BLOCKS, 4, _BLOCKS)
    return runs.transpose(2, 3).contiguous().view(rows.dtype).permute(0, 3, 1, 2)


class ConvNetwork(Stateful):
    """`convolutions` with their optimiser, behind the methods of a `Network`, which take and give NumPy arrays."""

    saved = ("layers", "optimizer")

    def __init__(self, outputs: int, rng: np.random.Generator, rate: float, device: str) -> None:
        self.device = pick_device(device)
        self.layers = seeded(lambda: convolutions(outputs, blocked=True), rng, self.device)
        self.layers.to(memory_format=torch.channels_last)
        self.optimizer = make_optimizer("adam", self.layers, rate, 1e-8)

    def _run(self, inputs: np.ndarray) -> torch.Tensor:
        reduced = fast_bfloat16(self.device)
        firsts, places = (upload(index, self.device) for index in _distinct(inputs))
        images = upload(inputs, self.device).to(torch.bfloat16 if reduced else torch.float32).index_select(0, firsts)
        with reduced_precision(self.device, reduced):
            return self.layers(_in_blocks(images)).float().index_select(0, places)

    @torch.no_grad()
    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._run(inputs).numpy(force=True)

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, torch.Tensor]:
        with training():
            outputs = self._run(inputs)
        return outputs.numpy(force=True), outputs

    def descend(self, inputs: np.ndarray, tape: torch.Tensor, output_gradient: np.ndarray) -> None:
        with training():
            self.optimizer.zero_grad()
            tape.backward(upload(output_gradient, self.device))
            self.optimizer.step()
