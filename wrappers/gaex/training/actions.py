"""Choosing actions, and sending only those that the environment takes."""

import numpy as np
from gymnasium import Space, spaces

from gaex._core.checks import InputError

_NEARLY_1 = 1 - 1e-6


def legal_actions(space: Space, chosen: np.ndarray) -> np.ndarray:
    """Members of a Discrete space from indices [N], or of a Box from rows [N, size] of any numbers."""
    if isinstance(space, spaces.Discrete):
        return (chosen + int(space.start)).astype(space.dtype)
    assert isinstance(space, spaces.Box)
    if not np.isfinite(chosen).all():
        raise InputError("The run has diverged: its actions are not finite. Lower --learning-rate.")
    actions = chosen.reshape(-1, *space.shape).clip(space.low, space.high)
    return (actions if np.issubdtype(space.dtype, np.floating) else actions.round()).astype(space.dtype)


def spread_actions(space: spaces.Box, squashed: np.ndarray) -> np.ndarray:
    """Members of a Box from rows [N, size] within ±1. Towards an infinite bound, the squashing is undone."""
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    if np.issubdtype(space.dtype, np.integer):  # so that rounding gives the ends as wide a share as the rest
        low, high = low - 0.5, high + 0.5
    low, high = np.where(has_low, low, 0), np.where(has_high, high, 0)
    actions = low + (squashed + 1) / 2 * (high - low)
    if not (has_low & has_high).all():
        free = np.arctanh(squashed.clip(-_NEARLY_1, _NEARLY_1))
        cases = [has_low & has_high, has_low, has_high]
        actions = np.select(cases, [actions, low + np.exp(free), high - np.exp(-free)], free)
    return legal_actions(space, actions)


class RandomActions:
    """ε-greedy, where a random action is held for n steps with a chance in proportion to 1/n².

    That is the εz-greedy of Dabney et al. (2021). Single random steps mostly undo each other, and held ones
    cross a room. A `longest_hold` of 1 gives plain ε-greedy.
    """

    def __init__(self, num_envs: int, action_count: int, longest_hold: int, rng: np.random.Generator) -> None:
        self._action_count, self._longest_hold, self._rng = action_count, longest_hold, rng
        self._held, self._steps_left = np.zeros(num_envs, int), np.zeros(num_envs, int)

    def release(self, which: np.ndarray) -> None:
        """Ends the holds of the environments in a mask [N]."""
        self._steps_left[which] = 0

    def mix(self, greedy: np.ndarray, epsilon: float | np.ndarray) -> np.ndarray:
        """The actions to take. Each environment that holds none begins a random one with the chance `epsilon`."""
        begins = (self._steps_left == 0) & (self._rng.random(len(greedy)) < epsilon)
        if count := np.count_nonzero(begins):
            self._held[begins] = self._rng.integers(self._action_count, size=count)
            self._steps_left[begins] = np.minimum(self._rng.zipf(2, count), self._longest_hold)
        holding = self._steps_left > 0
        self._steps_left -= holding
        return np.where(holding, self._held, greedy)
