"""A network for grids of symbols."""

import math

import numpy as np
import torch
from torch import nn

from gaex._core.precision import reduced_precision
from gaex.envs.grids import TILE_CODES

_TILE_WIDTH = 8


class GridTrunk(nn.Module):
    """The kinds of tile in a view and then the last action, uint8 [B, tiles + 1], to 128 activations.

    One small layer describes a tile from its object, colour and state, wherever it lies. It runs once for each kind
    of tile, and a view looks its tiles up. Without the last action, a policy could not both drop a thing and walk on.
    """

    outputs = 128
    kinds: torch.Tensor
    actions: torch.Tensor

    def __init__(self, tiles: int, actions: int, bfloat16: bool) -> None:
        super().__init__()
        self.reduced = bfloat16
        codes = np.unravel_index(np.arange(math.prod(TILE_CODES)), TILE_CODES)
        kinds = np.hstack([np.eye(count)[code] for count, code in zip(TILE_CODES, codes, strict=True)])
        self.register_buffer("kinds", torch.as_tensor(kinds).float(), persistent=False)
        self.describe = nn.Linear(sum(TILE_CODES), _TILE_WIDTH)
        self.register_buffer("actions", torch.eye(actions), persistent=False)
        self.join = nn.Linear(tiles * _TILE_WIDTH + actions, self.outputs)
        self.normalize = nn.LayerNorm(self.outputs)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        views = views.long()
        tiles = self.describe(self.kinds).relu().float().index_select(0, views[:, :-1].flatten())
        inputs = torch.cat((tiles.view(len(views), -1), self.actions.index_select(0, views[:, -1])), dim=1)
        with reduced_precision(views.device, self.reduced):
            return self.normalize(self.join(inputs)).relu()
