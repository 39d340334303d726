"""Bootstrap intervals. The same samples always give the same interval."""

from collections.abc import Callable, Sequence

import numpy as np

FEWEST_SAMPLES = 5  # with fewer, the interval is little but their range
_FEWEST_IN_A_STRATUM = 3
_RESAMPLES = 2000
_ENDS = (2.5, 97.5)


def _shares(count: int, rng: np.random.Generator) -> np.ndarray:
    """[resamples, count] how much of each resample each sample makes up."""
    return rng.multinomial(count, np.full(count, 1 / count), size=_RESAMPLES) / count


def bootstrap_interval(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% percentile interval of the mean over the first axis, or NaN if the samples are too few."""
    ends = np.percentile(_shares(len(samples), np.random.default_rng(0)) @ samples, _ENDS, axis=0)
    low, high = ends if len(samples) >= FEWEST_SAMPLES else np.full_like(ends, np.nan)
    return low, high


def stratified(statistic: Callable[[list[np.ndarray]], np.ndarray], sizes: Sequence[int]) -> tuple[float, float, float]:
    """A statistic and the ends of its 95% interval, when each stratum is resampled on its own.

    Args:
        statistic: gets the samples' shares of each stratum, as [resamples, size] arrays, and gives [resamples].
    """
    estimate = statistic([np.full((1, size), 1 / size) for size in sizes]).item()
    if min(sizes) < _FEWEST_IN_A_STRATUM:
        return estimate, np.nan, np.nan
    rng = np.random.default_rng(0)
    low, high = np.percentile(statistic([_shares(size, rng) for size in sizes]), _ENDS)
    return estimate, low, high


def with_interval(value: float, low: float, high: float, digits: int = 5) -> str:
    return f"{value:.{digits}g}" + ("" if np.isnan(low) else f" [{low:.{digits}g}, {high:.{digits}g}]")


def mean_with_interval(samples: np.ndarray) -> str:
    low, high = map(float, bootstrap_interval(samples))
    return with_interval(samples.mean(), low, high)
