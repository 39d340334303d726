"""How a step becomes a row for a bonus, and a reward. The single, vector and SB3 wrappers share this."""

from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import InputError, require_number
from gaex.bonuses.base import Bonus
from gaex.features.flattening import Flattener


def with_actions(states: np.ndarray, actions: Any) -> np.ndarray:
    return np.column_stack((states, np.reshape(actions, len(states))))


class Visits:
    """Reads features: `info["features"]` if a wrapper below declares their width, else the observation."""

    def __init__(self, observation_space: gym.Space, feature_dim: int | None) -> None:
        self.flatten = Flattener(observation_space) if feature_dim is None else None
        self.width: int = self.flatten.width if self.flatten else feature_dim or 0

    def __call__(self, observations: Any, info: dict[str, Any]) -> np.ndarray:
        """[N, width] from one observation or a batch."""
        if self.flatten:
            return self.flatten(observations)
        return info["features"].reshape(-1, info["features"].shape[-1])

    def check(self, bonus: Bonus, action_space: gym.Space) -> None:
        if not isinstance(bonus, Bonus):
            raise TypeError(f"A bonus core such as GAEX({self.width}) is needed, not {bonus!r}")
        if bonus.feature_dim != self.width:
            raise InputError(
                f"The environment has {self.width} features, and the bonus was built for {bonus.feature_dim}"
            )
        if bonus.state_action and not isinstance(action_space, gym.spaces.Discrete):
            raise InputError(f"State-action counts need Discrete actions, not {action_space}")


class Payer:
    """What every form of `AddBonus` is made of."""

    bonus: Bonus
    extrinsic_weight: float
    frozen: bool

    def _take(self, bonus: Bonus, extrinsic_weight: float, frozen: bool, visits: Visits, actions: gym.Space) -> None:
        visits.check(bonus, actions)
        self.bonus, self.frozen, self._visits = bonus, frozen, visits
        self.extrinsic_weight = require_number("extrinsic_weight", extrinsic_weight)

    def _earn(self, rows: np.ndarray) -> np.ndarray:
        return self.bonus.score(rows) if self.frozen else self.bonus.score_encoded(self.bonus.record(rows))

    def _pay(self, reward: Any, bonus: Any, info: dict[str, Any]) -> Any:
        """Reports both parts in `info`. Where bonuses are stacked, those below count as intrinsic too."""
        below = info.get("intrinsic_reward", 0.0)
        info.setdefault("extrinsic_reward", reward)
        info["intrinsic_reward"] = below + bonus
        return self.extrinsic_weight * (reward - below) + below + bonus
