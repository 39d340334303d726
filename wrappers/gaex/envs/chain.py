"""The chain MDP of Osband et al. (2016), as the GAEX paper uses it."""

from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import require_action, require_count

MAX_LENGTH = 10_000


class ChainMDP(gym.Env):
    """n states in a row, seen as one-hot vectors. An episode starts in the second and lasts n + 8 steps.

    Pushing left in the first state pays 0.001, and pushing right in the last pays 1, so the best return is 10.

    Args:
        shuffle_actions: give each state its own meaning for the two actions, so that "go right" cannot be
            learned once for all states. Otherwise 0 is left and 1 is right.
        seed: fixes those meanings. `reset(seed=...)` leaves them alone.
    """

    START = 1
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}

    def __init__(
        self, n: int = 10, shuffle_actions: bool = False, seed: int = 0, render_mode: str | None = None
    ) -> None:
        self.render_mode = render_mode
        self.n = require_count("The chain length", n, 3, MAX_LENGTH)
        self.horizon = n + 8
        self.observation_space = gym.spaces.Box(0.0, 1.0, (n,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        self.right = np.random.default_rng(seed).integers(2, size=n) if shuffle_actions else np.ones(n, int)
        states, goes_right = np.arange(n)[:, None], np.arange(2) == self.right[:, None]
        # Both tables are indexed [state, action].
        self.successors = (states + np.where(goes_right, 1, -1)).clip(0, n - 1)
        self.rewards = (self.successors == states) * np.where(goes_right, 1.0, 0.001)
        self.state, self._steps = self.START, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.state, self._steps = self.START, 0
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        move = self.state, require_action(action, 2)
        self.state, self._steps = int(self.successors[move]), self._steps + 1
        observation, info = self._observe()
        return observation, float(self.rewards[move]), False, self._steps >= self.horizon, info

    def render(self) -> Any:
        """A strip with a mark for the agent."""
        if self.render_mode is None:
            return None
        picture = np.full((200, 300, 3), 255, np.uint8)
        picture[98:102, 10:290] = 160
        x = 10 + 280 * self.state // (self.n - 1)
        picture[90:110, x - 4 : x + 4] = (220, 20, 60)
        return picture

    def _observe(self) -> tuple[np.ndarray, dict]:
        states = np.array([self.state])
        return self.one_hot(states)[0], {"cell": self.cells(states)[0]}

    def cells(self, states: np.ndarray) -> np.ndarray:
        """Each state as (room, x, y), where x counts from 1 as the paper does."""
        return np.outer(states + 1, (0, 1, 0))

    def one_hot(self, states: np.ndarray) -> np.ndarray:
        observations = np.zeros((len(states), self.n), np.float32)
        observations[np.arange(len(states)), states] = 1
        return observations
