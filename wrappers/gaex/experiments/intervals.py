"""Bootstrap intervals."""

import numpy as np


def bootstrap_interval(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% percentile interval of the mean over the first axis. The same samples give the same interval."""
    count = len(samples)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), size=2000) / count
    low, high = np.percentile(weights @ samples, (2.5, 97.5), axis=0)
    return low, high


def mean_with_interval(samples: np.ndarray) -> str:
    if len(samples) < 2:
        return f"{samples.mean():.5g}"
    low, high = bootstrap_interval(samples)
    return f"{samples.mean():.5g} [{low:.5g}, {high:.5g}]"
