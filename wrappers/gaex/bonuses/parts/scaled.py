"""The one way in which the field's bonuses, and products of bonuses, are scaled."""

from typing import Any

import numpy as np
from gymnasium import Space

from gaex._core.state import Stateful
from gaex.bonuses.base import Bonus

BETA = 0.01


class Moments(Stateful):
    """The mean and deviation of the latest few hundred values. At first it looks back over half of them."""

    HORIZON = 512
    saved = ("count", "mean", "mean_square")

    def __init__(self) -> None:
        self.count, self.mean, self.mean_square = 0, 0.0, 0.0

    def update(self, values: np.ndarray) -> None:
        values = np.asarray(values, float)
        self.count += len(values)
        weight = min(1.0, len(values) / min(self.count / 2, self.HORIZON))
        self.mean += weight * (float(values.sum()) / len(values) - self.mean)
        self.mean_square += weight * (float(values @ values) / len(values) - self.mean_square)

    @property
    def deviation(self) -> float:
        """It is at least a tenth of the mean, so that a flat signal's jitter is not blown up."""
        return max(self.mean_square - self.mean**2, 0.01 * self.mean**2) ** 0.5


class ScaledBonus(Bonus):
    """Pays β times the standard score of a `signal` among recent steps, within ±10 β.

    So one β suits every method, and none pays for merely staying alive. The first 128 steps earn 0.
    """

    SAMPLE_EVERY = 8  # steps; the scale would cost as much as the signal if it took them all
    LEAST_SAMPLES = 16
    LIMIT = 10.0

    saved: tuple[str, ...] = ("moments", "steps_seen")
    learns_first = False
    centred_on_recent_steps = True
    _just_scored: tuple[Any, Any] = None, None  # codes and their signals, so that the scale need not compute them again

    def __init__(
        self, feature_dim: int, *, beta: float = BETA, seed: int = 0, action_space: Space | None = None
    ) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed, action_space=action_space)
        self.moments, self.steps_seen = Moments(), 0

    def signal(self, codes: np.ndarray) -> np.ndarray:
        """The method's own formula: [N] numbers of 0 or more. It changes nothing."""
        raise NotImplementedError

    def learn_codes(self, codes: np.ndarray) -> None:
        sampled = slice(-self.steps_seen % self.SAMPLE_EVERY, None, self.SAMPLE_EVERY)
        self.steps_seen += len(codes)
        scored, signals = self._just_scored
        if len(codes[sampled]):
            self.moments.update(signals[sampled] if scored is codes else self.signal(codes[sampled]))

    def _gain(self) -> float:
        deviation = self.moments.deviation
        return 1 / deviation if self.moments.count >= self.LEAST_SAMPLES and deviation > 1e-30 else 0.0

    def standard_scores(self, signals: np.ndarray) -> np.ndarray:
        scores = (np.asarray(signals, float) - self.moments.mean) * self._gain()
        return np.minimum(np.maximum(scores, -self.LIMIT), self.LIMIT)

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        signals = self.signal(codes)
        self._just_scored = codes, signals
        return self.standard_scores(signals)

    @property
    def centre(self) -> float:
        return self.moments.mean * self._gain()

    def statistics(self) -> dict[str, float]:
        return {"signal_mean": self.moments.mean, "signal_std": self.moments.deviation}


def packed(**fields: np.ndarray) -> np.ndarray:
    """Codes [N] with named fields, from arrays [N, ...] of any types. `codes[name]` gives one back."""
    count = len(next(iter(fields.values())))
    codes = np.empty(count, [(name, field.dtype, field.shape[1:]) for name, field in fields.items()])
    for name, field in fields.items():
        codes[name] = field
    return codes
