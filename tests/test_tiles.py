"""The lean network's input and trunk."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from gaex import _kernels
from gaex.features.images import tile_frames
from gaex.training.tiles import TileTrunk


def as_pictures(tiles):
    """[..., 1764] to [..., 42, 42]."""
    squares = tiles.reshape(-1, 7, 7, 2, 2, 3, 3).transpose(0, 1, 3, 5, 2, 4, 6)
    return squares.reshape(*tiles.shape[:-1], 42, 42)


def game_stacks(trunk, rng, count, depth, sprites=3):
    """Prepared stacks of two random scenes, with a few dots that move."""
    rooms = rng.integers(256, size=(2, 84, 84), dtype=np.uint8)
    trunk.prepare(rooms.repeat(100, axis=0))
    frames = rooms[np.arange(count) % 2].repeat(depth, axis=0)
    for ys, xs in rng.integers(84, size=(sprites, 2, len(frames))):
        frames[range(len(frames)), ys, xs] = 255
    return torch.as_tensor(trunk.prepare(frames)).unflatten(0, (count, depth))


@pytest.mark.parametrize(("ground", "sprite"), [(0, 40), (236, 0), (100, 101), (100, 99)])
def test_one_pixel_survives_halving_on_any_ground(rng, ground, sprite):
    frames, expected = np.full((50, 84, 84), ground, np.uint8), np.full((50, 42, 42), ground)
    ys, xs = rng.integers(84, size=(2, 50))
    frames[range(50), ys, xs] = expected[range(50), ys // 2, xs // 2] = sprite
    np.testing.assert_array_equal(as_pictures(tile_frames(frames)), expected)


def test_the_trunk_is_two_convolutions_a_dense_layer_and_its_scenes_bias(rng):
    trunk = TileTrunk(4, 64, scenes=3, bfloat16=False)
    stacks = game_stacks(trunk, rng, 3, 4)
    assert stacks[:, -1, -1].tolist() == [0, 1, 0]
    frames = torch.as_tensor(as_pictures(stacks[..., :-1].numpy())).float()
    backgrounds = torch.as_tensor(as_pictures(trunk.scenery.scenes.backgrounds[[0, 1, 0], None]))
    changes = frames - torch.cat((frames[:, 1:], backgrounds), dim=1)
    first, second = trunk.tile.weight.view(-1, 4, 3, 3), trunk.square.weight.unflatten(1, (2, 2, -1))
    tiles = nn.functional.conv2d(changes / 2, first, stride=3).relu()
    squares = nn.functional.conv2d(tiles, second.permute(0, 3, 1, 2), stride=2).relu()
    plain = trunk.hidden(squares.permute(0, 2, 3, 1).flatten(1)) + 5 * trunk.biases.weight[[0, 1, 0]]
    assert 0 < (changes != 0).float().mean() < 0.01
    torch.testing.assert_close(trunk(stacks), plain)


@pytest.mark.parametrize(("count", "depth", "sprites"), [(0, 4, 3), (2, 4, 0), (1, 1, 3), (5, 4, 3), (3, 4, 300)])
def test_skipping_squares_changes_no_value_or_gradient(rng, every_vector_width, count, depth, sprites):
    trunk = TileTrunk(depth, 128, scenes=2, bfloat16=False)
    stacks, slopes = game_stacks(trunk, rng, count, depth, sprites), torch.randn(count, 128)
    weights = trunk.tile.weight, trunk.square.weight, trunk.hidden.weight
    sparse, dense = trunk.on_changed_squares(stacks), trunk.on_all_squares(stacks)
    torch.testing.assert_close(sparse, dense)
    gradients = (torch.autograd.grad(outputs, weights, slopes) for outputs in (sparse, dense))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_a_copy_follows_the_scenes_and_a_trunk_under_evaluation_learns_none(rng):
    trunk = TileTrunk(4, 64, scenes=9, bfloat16=False)
    target, loaded = deepcopy(trunk), TileTrunk(4, 64, scenes=9, bfloat16=False).eval()
    stacks = game_stacks(trunk, rng, 4, 4)
    loaded.load_state_dict(trunk.state_dict())
    game_stacks(loaded, rng, 4, 4)
    assert len(loaded.scenery.scenes) == 2
    assert torch.equal(target(stacks), trunk(stacks)) and torch.equal(loaded(stacks), trunk(stacks))


def test_the_kernels_refuse_what_they_would_misread():
    with pytest.raises(ValueError, match="84, 84"):
        tile_frames(np.zeros((1, 84, 83), np.uint8))
    trunk = TileTrunk(4, 64, scenes=1, bfloat16=False)
    with pytest.raises(ValueError, match="1765"):
        trunk(torch.zeros((1, 4, 1764), dtype=torch.uint8))
    with pytest.raises(ValueError, match="no background"):
        trunk(torch.ones((1, 4, 1765), dtype=torch.uint8))
    with pytest.raises(ValueError, match="outside"):
        _kernels.square_layer(np.ones((1, 2), np.float32), np.int32([[0, 49]]), np.ones((98, 64), np.float32), 1)
