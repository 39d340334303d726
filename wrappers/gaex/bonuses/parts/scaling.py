"""Bringing features, and a network's errors, to one scale."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gaex import _kernels
from gaex._core.state import Stateful

_STILL = 1e-6
_FURTHEST = 100.0  # in deviations: a value beyond this moves the statistics only as if it lay there
_FURTHEST_AT_FIRST = 20.0  # in a robust spread, since among few rows one value weighs more


def _without_outliers(rows: np.ndarray) -> np.ndarray:
    """A feature that is still in nine rows of ten is left alone: its rare values are all that it has."""
    middle = np.median(rows, axis=0)
    spread = np.quantile(np.abs(rows - middle), 0.9, axis=0)
    reach = np.where(spread > _STILL, _FURTHEST_AT_FIRST * spread, np.inf)
    return rows.clip(middle - reach, middle + reach).astype(rows.dtype)


class Standardizer(Stateful):
    """Scales each feature by its mean and deviation over all rows so far, and clips it to ±`limit`.

    Args:
        still: stands in as the deviation of a feature that has not moved yet.
    """

    saved = ("count", "mean", "variance", "shift", "scale")

    def __init__(self, width: int, limit: float, still: float = _STILL) -> None:
        self.limit, self.still = limit, still
        self.count = 0
        self.mean, self.variance = np.zeros(width), np.zeros(width)
        self.shift, self.scale = np.zeros(width, np.float32), np.ones(width, np.float32)

    def update(self, rows: np.ndarray) -> None:
        rows = rows if self.count else _without_outliers(rows)
        _kernels.update_moments(rows, self.count, self.mean, self.variance, _FURTHEST, _STILL)
        self.count += len(rows)
        deviation = np.sqrt(self.variance)
        deviation[deviation < _STILL] = self.still
        self.shift = self.mean.astype(np.float32)
        self.scale = (1 / deviation).astype(np.float32)

    def __call__(self, rows: Any) -> Any:
        """float32 from the first `width` columns of a NumPy array, which may be float64, or of a torch tensor."""
        if isinstance(rows, np.ndarray):
            return _kernels.standardize(rows, self.mean if rows.itemsize == 8 else self.shift, self.scale, self.limit)
        from gaex._core.transfer import upload

        shift, scale = upload(np.stack((self.shift, self.scale)), rows.device)
        return ((rows[:, : len(shift)] - shift) * scale).clip(-self.limit, self.limit).float()


def _log_moments(errors: np.ndarray) -> tuple[float, float]:
    logs = np.log(errors, dtype=float)
    mean = float(logs.sum()) / len(logs)
    return mean, float(logs @ logs) / len(logs) - mean * mean


class PseudoCount(Stateful):
    """Turns a network's error on a state into 1/√n, less the average of that over visited states.

    n = 1 + (visits / HORIZON) exp(-z / 2), where z is the standard score of the error's logarithm. So the
    bonus fades as visits grow, and being centred, it pays nothing for merely staying alive. Any `factors` multiply
    1/√n before it is centred.
    """

    HORIZON = 100
    ALIKE = 1e-6  # a batch whose log errors vary less than this holds one state
    saved = ("updates", "mean", "variance", "average", "visits")

    def __init__(self) -> None:
        self.updates, self.visits = 0, 0
        self.mean, self.variance = 0.0, 1.0
        self.average = 1.0  # before any visit n is 1 everywhere, so no state stands out

    def update(
        self, errors: np.ndarray, visits: int, errors_now: Callable[[], np.ndarray], factors: np.ndarray | None = None
    ) -> None:
        """Takes in a batch of visited states.

        Args:
            errors: theirs before the network's last step. `errors_now` gives them after it.
            factors: those of the first of these states, on which alone the average is then taken.
        """
        self.updates += 1
        weight = max(0.05, 1 / self.updates)
        mean, variance = _log_moments(errors)
        if variance < self.ALIKE:
            # Then all that moves the error is the optimiser's jitter, which a running average would pay for.
            errors, weight = errors_now(), 1.0
            mean, variance = _log_moments(errors)
        # The old average fades as the bonus does, or it would lag behind and leave every state in debt.
        self.average *= math.sqrt((self.HORIZON + self.visits) / (self.HORIZON + visits))
        self.visits = visits
        self.mean += weight * (mean - self.mean)
        self.variance += weight * (variance - self.variance)
        paid = self(errors) if factors is None else self(errors[: len(factors)], factors)
        self.average += weight * float(paid.sum()) / len(paid)

    def __call__(self, errors: Any, factors: Any = None) -> Any:
        # The floor on the variance keeps the power at 1 or less, and so within float32.
        power = 0.5 / math.sqrt(max(self.variance, 0.25))
        familiarity = self.visits / self.HORIZON * math.exp(power * self.mean)
        if isinstance(errors, np.ndarray):
            return _kernels.centred_rarity(errors, factors, power, familiarity, self.average)
        rarity = (1 + familiarity * errors**-power) ** -0.5
        return (rarity if factors is None else factors.float() * rarity) - self.average
