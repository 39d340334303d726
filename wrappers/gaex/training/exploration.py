"""Random actions."""

import numpy as np


class RandomActions:
    """ε-greedy, where a random action is held for n steps with a chance in proportion to 1/n².

    That is the εz-greedy of Dabney et al. (2021). Single random steps mostly undo each other, and held ones
    cross a room. A `longest_hold` of 1 gives plain ε-greedy.
    """

    def __init__(self, num_envs: int, action_count: int, longest_hold: int, rng: np.random.Generator) -> None:
        self._action_count, self._longest_hold, self._rng = action_count, longest_hold, rng
        self._held, self._steps_left = np.zeros(num_envs, int), np.zeros(num_envs, int)

    def mix(self, greedy: np.ndarray, epsilon: float) -> np.ndarray:
        """The actions to take. Each environment that holds none begins a random one with the chance `epsilon`."""
        begins = (self._steps_left == 0) & (self._rng.random(len(greedy)) < epsilon)
        if count := np.count_nonzero(begins):
            self._held[begins] = self._rng.integers(self._action_count, size=count)
            self._steps_left[begins] = np.minimum(self._rng.zipf(2, count), self._longest_hold)
        holding = self._steps_left > 0
        self._steps_left -= holding
        return np.where(holding, self._held, greedy)
