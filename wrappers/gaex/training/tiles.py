"""The lean network's view of the screen: what differs from its scene's background, at half size and in tiles."""

from typing import Any, Self

import numpy as np
import torch
from torch import nn

from gaex import _kernels
from gaex._core.precision import reduced_precision
from gaex._core.transfer import upload
from gaex.features.images import tile_frames
from gaex.features.scenes import Scenes

TILE_PIXELS, SQUARES = 3 * 3, 7 * 7
_TILE_CHANNELS, _SQUARE_CHANNELS = 16, 32
_SCALE = 1 / 2  # a power of two, which keeps the changes exact in bfloat16


class Scenery(nn.Module):
    """`Scenes`, with their backgrounds on the network's device. It learns only in training mode.

    Copies of a network share it, so a target network reads the replay's frames as the network does.
    """

    backgrounds: torch.Tensor

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.scenes = Scenes(capacity)
        self.register_buffer("backgrounds", torch.tensor(self.scenes.backgrounds), persistent=False)

    def label(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [N, 84, 84] to [N, 1765]: `tile_frames`, and then the scene's number."""
        tiled, votes_before = tile_frames(frames), self.scenes.voters.sum()
        scenes = self.scenes.find(tiled, self.training)
        if self.scenes.voters.sum() != votes_before:
            self._upload()
        return np.column_stack((tiled, scenes))

    def _upload(self) -> None:
        self.backgrounds.copy_(upload(self.scenes.backgrounds, self.backgrounds.device))

    def get_extra_state(self) -> dict[str, Any]:
        return self.scenes.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.scenes.load_state_dict(state)
        self._upload()

    def __deepcopy__(self, memo: dict) -> Self:
        return self


class _SquareLayer(torch.autograd.Function):
    """A ReLU and a linear layer, on the squares at `places`. All the others are zero."""

    @staticmethod
    def forward(context: Any, squares: torch.Tensor, weights: torch.Tensor, places: Any, rows: int) -> torch.Tensor:
        context.operands = operands = squares.detach().numpy(), places, weights.detach().numpy()
        return torch.from_numpy(_kernels.square_layer(*operands, rows))

    @staticmethod
    def backward(context: Any, *by_outputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None, None]:
        squares, places, weights = context.operands
        by_squares, by_weights = _kernels.square_layer_backward(squares, places, weights, by_outputs[0].numpy())
        return torch.from_numpy(by_squares), torch.from_numpy(by_weights), None, None


class TileTrunk(nn.Module):
    """Stacks of `prepare`d frames to `outputs` numbers, a multiple of 64, before their ReLU.

    It sees each frame less the next, and the newest less its background, so a moving dot is not lost among the walls.
    In place of the walls, each scene has a bias of its own. The two convolutions do not overlap and have no biases,
    so a square in which nothing differs gives zeros, and a CPU skips it.

    Args:
        bfloat16: use it on a GPU.
    """

    BIAS_GAIN = 5.0  # one bias stands for a whole screen of pixels, so it has to learn faster than one weight

    def __init__(self, depth: int, outputs: int, scenes: int, bfloat16: bool) -> None:
        super().__init__()
        self.reduced, self.scenery = bfloat16, Scenery(scenes)
        self.tile = nn.Linear(depth * TILE_PIXELS, _TILE_CHANNELS, bias=False)
        self.square = nn.Linear(4 * _TILE_CHANNELS, _SQUARE_CHANNELS, bias=False)
        self.hidden = nn.Linear(SQUARES * _SQUARE_CHANNELS, outputs, bias=False)
        self.hidden.weight.data = self.hidden.weight.data.T.contiguous().T  # each input's weights lie together
        self.biases = nn.Embedding(scenes, outputs)
        with torch.no_grad():
            # Adam's steps have a fixed size, so smaller weights learn faster. The inputs' scale makes up for them.
            self.tile.weight /= 4
            self.square.weight /= 4
            self.biases.weight /= 10

    def prepare(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [N, 84, 84] to what the stacks are made of."""
        return self.scenery.label(frames)

    def forward(self, stacks: torch.Tensor) -> torch.Tensor:
        sums = self.on_changed_squares(stacks) if stacks.is_cpu else self.on_all_squares(stacks)
        return sums.add(self.biases.weight.index_select(0, stacks[:, -1, -1].long()), alpha=self.BIAS_GAIN)

    def on_all_squares(self, stacks: torch.Tensor) -> torch.Tensor:
        frames, backgrounds = stacks[..., :-1], self.scenery.backgrounds[stacks[:, -1:, -1].long()]
        changes = (frames.float() - torch.cat((frames[:, 1:], backgrounds), dim=1)) * _SCALE
        tiles = changes.unflatten(2, (-1, TILE_PIXELS)).transpose(1, 2).flatten(2).flatten(0, 1)
        with reduced_precision(stacks.device, self.reduced):
            return self.hidden(self._squares(tiles).relu_().view(-1, self.hidden.in_features)).float()

    def on_changed_squares(self, stacks: torch.Tensor) -> torch.Tensor:
        """The same numbers, on a CPU."""
        tiles, places = _kernels.changed_squares(stacks.numpy(), self.scenery.backgrounds.numpy(), _SCALE)
        with reduced_precision(stacks.device, False):
            squares = self._squares(torch.from_numpy(tiles))
        return _SquareLayer.apply(squares, self.hidden.weight.T, places, len(stacks))

    def _squares(self, tiles: torch.Tensor) -> torch.Tensor:
        return self.square(self.tile(tiles).relu_().view(-1, self.square.in_features))
