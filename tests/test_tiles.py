"""The lean network's input and trunk."""

import numpy as np
import pytest
import torch
from torch import nn

from gaex.training.tiles import TileTrunk, tile_changes, tile_changes_on_cpu, tile_frames


def as_pictures(tiles):
    """[..., 196, 9] to [..., 42, 42]."""
    squares = tiles.reshape(-1, 7, 7, 2, 2, 3, 3).transpose(0, 1, 3, 5, 2, 4, 6)
    return squares.reshape(*tiles.shape[:-2], 42, 42)


def random_tiles(rng, *shape):
    return torch.as_tensor(rng.integers(256, size=(*shape, 196, 9), dtype=np.uint8))


@pytest.mark.parametrize(("ground", "sprite"), [(0, 40), (236, 0), (100, 101), (100, 99)])
def test_one_pixel_survives_halving_on_any_ground(rng, ground, sprite):
    frames, expected = np.full((50, 84, 84), ground, np.uint8), np.full((50, 42, 42), ground)
    ys, xs = rng.integers(84, size=(2, 50))
    frames[range(50), ys, xs] = expected[range(50), ys // 2, xs // 2] = sprite
    np.testing.assert_array_equal(as_pictures(tile_frames(frames)), expected)


def test_changes_by_hand():
    stacks = torch.tensor([96, 32, 64], dtype=torch.uint8).view(1, 3, 1, 1).repeat(1, 1, 196, 9)
    changes = tile_changes(stacks, torch.full((196, 9), 192, dtype=torch.uint8), torch.float32)
    assert changes.tolist() == [[[32] * 9 + [-16] * 9 + [-64] * 9] * 196]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("count", "depth"), [(0, 4), (1, 1), (5, 4)])
def test_the_kernel_gives_torchs_changes(rng, every_vector_width, dtype, count, depth):
    stacks, background = random_tiles(rng, count, depth), random_tiles(rng)
    assert torch.equal(tile_changes_on_cpu(stacks, background, dtype), tile_changes(stacks, background, dtype))


def test_the_kernels_refuse_other_shapes(rng):
    with pytest.raises(ValueError, match="84, 84"):
        tile_frames(np.zeros((1, 84, 83), np.uint8))
    with pytest.raises(ValueError, match="196, 9"):
        tile_changes_on_cpu(random_tiles(rng, 1, 4), random_tiles(rng)[1:], torch.float32)


def test_the_trunk_is_two_convolutions(rng):
    trunk, stacks = TileTrunk(4, bfloat16=False), random_tiles(rng, 3, 4)
    trunk.fit_background(stacks)
    frames = torch.as_tensor(as_pictures(stacks.numpy())).float()
    changes = frames - torch.cat((frames[:, 1:], frames[:, -1:].mean(0).round().expand(3, -1, -1, -1)), dim=1)
    first, second = trunk.tile.weight.view(-1, 4, 3, 3), trunk.square.weight.unflatten(1, (2, 2, -1))
    hidden = nn.functional.conv2d(changes / 2, first, trunk.tile.bias, stride=3).relu()
    plain = nn.functional.conv2d(hidden, second.permute(0, 3, 1, 2), trunk.square.bias, stride=2).relu()
    torch.testing.assert_close(trunk(stacks), plain.permute(0, 2, 3, 1).flatten(1))
