"""Running statistics of a task's rewards."""

import math

import numpy as np
import torch

from gaex._core.state import Stateful

_FORGETTING = 0.05  # for each rollout
_RECENT_EPISODES = 250


class RewardScaler(Stateful):
    """Makes learning the same whatever the unit of the task's reward, and however far the bonus has faded.

    The task's rewards are divided by the largest so far, which is what β is measured against. Then both they and the
    bonuses are divided by the recent root mean square of their discounted sum.
    """

    saved = ("largest", "mean_square")

    def __init__(self, num_envs: int, gamma: float, extrinsic_weight: float) -> None:
        self._gamma, self._weight, self._returns = gamma, extrinsic_weight, np.zeros(num_envs)
        self.largest = self.mean_square = 0.0

    def __call__(self, rewards: np.ndarray, bonuses: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes in a rollout's [steps, envs] arrays, and returns its scaled rewards and bonuses."""
        self.largest = max(self.largest, float(np.abs(rewards).max()))
        rewards = rewards / (self.largest or 1.0)
        returns = self._weight * rewards + bonuses
        for step in range(len(returns)):
            returns[step] += self._gamma * self._returns
            self._returns = returns[step] * ~ended[step]
        mean_square = float(np.square(returns).mean())
        self.mean_square += (_FORGETTING if self.mean_square else 1.0) * (mean_square - self.mean_square)
        size = self.mean_square**0.5 or 1.0
        return rewards / size, bonuses / size


class SuccessRate(Stateful):
    """Positive rewards for each of the last few hundred episodes, up to 1."""

    saved = ("rewards", "episodes")

    def __init__(self) -> None:
        self.rewards = self.episodes = 0.0

    def __call__(self, rewards: np.ndarray, ended: np.ndarray) -> float:
        """Takes in a rollout's [steps, envs] arrays, and returns the rate."""
        kept = (1 - 1 / _RECENT_EPISODES) ** int(ended.sum())
        self.rewards = kept * self.rewards + int((rewards > 0).sum())
        self.episodes = kept * self.episodes + int(ended.sum())
        return min(1.0, self.rewards / max(1.0, self.episodes))


class RewardSizes(Stateful):
    """The smallest and the largest size of the rewards so far, other than zero."""

    saved = ("smallest", "largest")

    def __init__(self) -> None:
        self.smallest, self.largest = math.inf, 0.0

    def include(self, rewards: np.ndarray) -> None:
        sizes = np.abs(rewards[rewards != 0])
        if len(sizes):
            self.smallest, self.largest = min(self.smallest, float(sizes.min())), max(self.largest, float(sizes.max()))

    def bound(self, rewards: torch.Tensor, clip_range: float | None) -> torch.Tensor:
        """Clips rewards, unless their sizes differ by a factor of over `clip_range`. Then it squashes them.

        Clipping suits rewards of like size. Otherwise it makes a small penalty outweigh the way to a great prize.
        """
        if clip_range is None or self.largest / self.smallest <= clip_range:
            return rewards.clamp(-1, 1)
        return rewards.sign() * (rewards.abs() / self.largest).sqrt()
