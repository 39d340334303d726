"""The frame stacks that a DQN acts on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from gaex._core.transfer import upload
from gaex.envs.lives import FRAME_SIDE
from gaex.training.collector import Outcome


class Frames(NamedTuple):
    """What a replay keeps of one step."""

    after: np.ndarray
    """[N, ...] the frames arrived at. Where an episode ended, that is its last."""
    first: np.ndarray
    """[M, ...] those of the episodes that began in their place."""


class Screens:
    """Keeps the games' stacks on the training device, so that only new frames are sent there.

    Args:
        prepare: turns frames [N, 84, 84] into a new array of what the network takes and the replay keeps.
    """

    stacks: torch.Tensor
    """[N, depth, ...] what to act on next."""

    def __init__(self, prepare: Callable[[np.ndarray], np.ndarray], device: torch.device) -> None:
        self._prepare, self._device = prepare, device

    def example_frame(self) -> np.ndarray:
        """An array with the shape and dtype of a prepared frame."""
        none = self._prepare(np.zeros((0, FRAME_SIDE, FRAME_SIDE), np.uint8))  # a blank frame would become a scene
        return np.zeros(none.shape[1:], none.dtype)

    def start(self, observations: np.ndarray) -> np.ndarray:
        """Takes the stacks after a reset, and returns the first frames."""
        frames = self._prepare(observations[:, -1])
        self.stacks = upload(frames[:, None].repeat(observations.shape[1], axis=1), self._device)
        return frames

    def push(self, observations: np.ndarray, outcome: Outcome) -> Frames:
        """Takes the stacks after a step."""
        frames = self._prepare(observations[:, -1])
        newest = upload(frames[:, None], self._device)
        self.stacks = torch.cat((self.stacks[:, 1:], newest), dim=1)
        restarted = outcome.starts.envs
        first = frames[restarted]
        if len(restarted):
            places = upload(restarted, self._device)
            self.stacks[places] = newest[places]
            frames[restarted] = self._prepare(outcome.final_observations[:, -1])
        return Frames(frames, first)
