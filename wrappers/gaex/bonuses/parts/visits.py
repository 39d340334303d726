"""Telling states apart exactly, and counting them in each environment's episode."""

import numpy as np

from gaex import _kernels

Visits = list[dict[int, int]]
_CAPACITY = 2**16  # distinct states, after which an episode's counts start afresh


def as_bytes(rows: np.ndarray) -> np.ndarray:
    return np.add(rows, 0, dtype=np.float32, order="C").view(np.uint8)  # adding zero turns -0.0 into 0.0


def with_lost_digits(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The keys of these rows, changed where float32 rounds a thousandth or more off float64 ones."""
    if rows.itemsize != 8:
        return keys
    lost = np.rint(1000 * (rows - rows.astype(np.float32)))
    return keys + _kernels.fingerprint((lost + 0.0).view(np.uint8)) * lost.any(axis=1)


def exact_keys(rows: np.ndarray) -> np.ndarray:
    return with_lost_digits(_kernels.fingerprint(as_bytes(rows)), rows)


def count_visits(envs: np.ndarray, states: np.ndarray, visits: Visits) -> np.ndarray:
    """[N] how often each state has been in its episode, this visit included."""
    counts = []
    for env, key in zip(envs.tolist(), exact_keys(states).tolist(), strict=True):
        seen = visits[env]
        if len(seen) >= _CAPACITY:
            seen.clear()
        seen[key] = seen.get(key, 0) + 1
        counts.append(seen[key])
    return np.array(counts, np.float32)


class CountsVisits:
    """For a core whose memory is `Visits`."""

    def new_memory(self, num_envs: int) -> Visits:
        return [{} for _ in range(num_envs)]

    def begin_episodes(self, envs: np.ndarray, rows: np.ndarray, memory: Visits) -> None:
        for env, key in zip(envs.tolist(), exact_keys(rows).tolist(), strict=True):
            memory[env] = {key: 1}
