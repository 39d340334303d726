"""The usual networks, laid out for speed."""

import numpy as np
import torch
from torch import nn

from gaex._core.precision import reduced_precision


class NatureTrunk(nn.Module):
    """The convolutions of Mnih et al. (2015): uint8 [B, depth, 84, 84] to 3,136 activations, in bfloat16 if asked.

    The first layer, 8×8 with stride 4, runs as a 2×2 convolution over blocks of 4×4 pixels. That is the same
    function, with enough channels to fill a matrix unit.
    """

    outputs = 64 * 7 * 7

    def __init__(self, depth: int, bfloat16: bool) -> None:
        super().__init__()
        self.reduced = bfloat16
        self.layers = nn.Sequential(
            nn.Conv2d(16 * depth, 32, 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(inplace=True),
        ).to(memory_format=torch.channels_last)

    def prepare(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [N, 84, 84] to what the stacks are made of, which is a copy of them."""
        return np.array(frames)

    def forward(self, stacks: torch.Tensor) -> torch.Tensor:
        # Each run of four pixels moves as one 32-bit word. Two simple copies are faster than one permutation.
        words = stacks.view(torch.int32).unflatten(2, (-1, 4))  # [B, depth, 21 bands, 4 rows, 21 words]
        bands = words.transpose(1, 2).flatten(2, 3)  # [B, 21 bands, depth × 4 rows, 21 words]
        blocks = bands.transpose(2, 3).contiguous().view(torch.uint8)  # [B, 21, 21, depth × 16 pixels]
        with reduced_precision(stacks.device, self.reduced):
            pixels = blocks.permute(0, 3, 1, 2).to(torch.bfloat16 if self.reduced else torch.float32).div_(255)
            return self.layers(pixels).permute(0, 2, 3, 1).flatten(1)


class WideLinear(nn.Linear):
    """A dense layer with far more weights than a batch has numbers.

    A CPU repacks the second operand of a bfloat16 product on every call, so the batch takes that place.
    """

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias[:, None], self.weight, inputs.T).T
