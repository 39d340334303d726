"""What a bonus keeps of the rows that it has seen."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gaex import _kernels
from gaex._core.state import Stateful

_STILL = 1e-6


class Memory:
    """Up to `capacity` rows: the newest ones, or with `forever`, an even sample of all that were added."""

    def __init__(self, capacity: int, width: int, dtype: type = np.float32, forever: bool = False) -> None:
        self.capacity, self.forever = capacity, forever
        self.added = 0
        self.rows: np.ndarray = np.empty((0, width), dtype)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        places = np.arange(self.added, self.added + len(rows))
        self._grow(self.added + len(rows))
        self.added += len(rows)
        if self.forever and self.added > self.capacity:
            places = np.where(places < self.capacity, places, rng.random(len(rows)) * (places + 1)).astype(int)
            kept = places < self.capacity
            places, rows = places[kept], rows[kept]
        self.rows[places % self.capacity] = rows

    def _grow(self, needed: int) -> None:
        if len(self.rows) < min(needed, self.capacity):
            larger = np.zeros((min(2 * needed, self.capacity), self.rows.shape[1]), self.rows.dtype)
            larger[: len(self)] = self.rows[: len(self)]
            self.rows = larger

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.rows[(rng.random(count) * len(self)).astype(int)]

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, "rows": self.rows[: len(self)].copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.added, self.rows = state["added"], state["rows"].copy()


class Blocks(Stateful):
    """Regroups rows into blocks of one size, so that training does not depend on how they were batched."""

    saved = ("rows", "filled")

    def __init__(self, size: int, width: int) -> None:
        self.rows = np.zeros((size, width), np.float32)
        self.filled = 0

    def completed_by(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Takes in the rows and yields each block that they fill. A block is valid until the next."""
        size = len(self.rows)
        while (room := size - self.filled) <= len(rows):
            if self.filled:
                self.rows[self.filled :] = rows[:room]
            yield self.rows if self.filled else rows[:room]
            rows, self.filled = rows[room:], 0
        self.rows[self.filled : self.filled + len(rows)] = rows
        self.filled += len(rows)


class Standardizer(Stateful):
    """Scales each feature by its mean and deviation over all rows so far, and clips it."""

    saved = ("count", "mean", "variance", "shift", "scale")

    def __init__(self, width: int, limit: float, still: float = _STILL) -> None:
        """`still` stands in as the deviation of a feature that has not moved yet."""
        self.limit, self.still = limit, still
        self.count = 0
        self.mean, self.variance = np.zeros(width), np.zeros(width)
        self.shift, self.scale = np.zeros(width, np.float32), np.ones(width, np.float32)

    def update(self, rows: np.ndarray) -> None:
        _kernels.update_moments(rows, self.count, self.mean, self.variance)
        self.count += len(rows)
        deviation = np.sqrt(self.variance)
        deviation[deviation < _STILL] = self.still
        self.shift = self.mean.astype(np.float32)
        self.scale = (1 / deviation).astype(np.float32)

    def __call__(self, rows: Any) -> Any:
        """Takes a NumPy array, or a torch tensor on any device."""
        if isinstance(rows, np.ndarray):
            return _kernels.standardize(rows, self.shift, self.scale, self.limit)
        from gaex._core.transfer import upload

        shift, scale = upload(np.stack((self.shift, self.scale)), rows.device)
        return ((rows - shift) * scale).clip(-self.limit, self.limit)
