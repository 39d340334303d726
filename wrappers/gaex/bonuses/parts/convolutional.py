"""What the bonuses with convolutional networks share. These import torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from gaex._core.checks import InputError
from gaex._core.transfer import upload
from gaex.features.images import PIXEL_SIDE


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


def as_images(rows: np.ndarray, device: torch.device) -> torch.Tensor:
    return upload(rows, device).view(-1, 1, PIXEL_SIDE, PIXEL_SIDE)


@contextmanager
def training() -> Iterator[None]:
    """Host programs often step their environments under `no_grad` or `inference_mode`."""
    with torch.inference_mode(False), torch.enable_grad():
        yield
