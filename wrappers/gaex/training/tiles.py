"""The lean network's view of the screen: half-size frames in tiles, and a trunk of plain matrix products."""

import numpy as np
import torch
from torch import nn

from gaex import _kernels
from gaex._core.precision import reduced_precision

TILES, TILE_PIXELS = 14 * 14, 3 * 3
_TILE_CHANNELS, _SQUARE_CHANNELS = 16, 32
_SCALE = 1 / 2  # a power of two, which keeps the changes exact in bfloat16


def tile_frames(frames: np.ndarray) -> np.ndarray:
    """uint8 [N, 84, 84] to [N, 196, 9]: 42×42 pixels, in tiles of 3×3, with each square of four tiles together.

    Of each 2×2 pixels, the one furthest from its tile's mean is kept, so small sprites survive on any ground.
    """
    return _kernels.tile_frames(frames)


def tile_changes(stacks: torch.Tensor, background: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """uint8 [B, depth, 196, 9] to [B, 196, depth × 9]: each frame less the next, the newest less the background.

    So what stands still shows in one channel at most, and a moving dot is not lost among the walls.
    """
    others = torch.cat((stacks[:, 1:], background.expand_as(stacks[:, :1])), dim=1)
    return ((stacks.to(dtype) - others) * _SCALE).transpose(1, 2).flatten(2)


def tile_changes_on_cpu(stacks: torch.Tensor, background: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The same numbers in one pass. On a CPU, torch's passes take longer than the network that follows."""
    kernel = _kernels.tile_changes_bfloat16 if dtype == torch.bfloat16 else _kernels.tile_changes
    return torch.from_numpy(kernel(stacks.numpy(), background.numpy(), _SCALE)).view(dtype)


class TileTrunk(nn.Module):
    """Stacks of `tile_frames` to 1,568 activations, in bfloat16 if asked.

    Its two convolutions do not overlap, so each is one matrix product, whose gradient is as quick as itself.
    They have no biases, so a tile in which nothing differs from the background gives zeros.
    """

    background: torch.Tensor

    def __init__(self, depth: int, bfloat16: bool) -> None:
        super().__init__()
        self.reduced, self.outputs = bfloat16, TILES // 4 * _SQUARE_CHANNELS
        self.tile = nn.Linear(depth * TILE_PIXELS, _TILE_CHANNELS, bias=False)
        self.square = nn.Linear(4 * _TILE_CHANNELS, _SQUARE_CHANNELS, bias=False)
        with torch.no_grad():
            # Adam's steps have a fixed size, so smaller weights learn faster. The inputs' scale makes up for them.
            self.tile.weight /= 4
            self.square.weight /= 4
        self.register_buffer("background", torch.zeros(TILES, TILE_PIXELS, dtype=torch.uint8))

    def fit_background(self, stacks: torch.Tensor) -> None:
        """Takes the mean of these stacks' frames as the background."""
        self.background.copy_(stacks[:, -1].float().mean(0).round())

    def forward(self, stacks: torch.Tensor) -> torch.Tensor:
        changes_of = tile_changes_on_cpu if stacks.is_cpu else tile_changes
        changes = changes_of(stacks, self.background, torch.bfloat16 if self.reduced else torch.float32)
        with reduced_precision(stacks.device, self.reduced):
            tiles = self.tile(changes.flatten(0, 1)).relu_()
            squares = self.square(tiles.view(-1, self.square.in_features)).relu_()
        return squares.view(len(stacks), self.outputs)
