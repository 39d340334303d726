"""What a bonus keeps of the rows that it has seen."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gaex._core.state import Stateful


def _able_to_hold(store: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The store, or a copy of it in float64 once rows come that need that."""
    return store.astype(rows.dtype) if rows.itemsize > store.itemsize else store


class Memory:
    """Up to `capacity` rows: the newest ones, or with `forever`, an even sample of all that were added."""

    def __init__(self, capacity: int, width: int, dtype: type = np.float32, forever: bool = False) -> None:
        self.capacity, self.forever = capacity, forever
        self.added = 0
        self.rows: np.ndarray = np.empty((0, width), dtype)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        self.rows = _able_to_hold(self.rows, rows)
        first, self.added = self.added, self.added + len(rows)
        self._grow()
        if not self.forever and first % self.capacity + len(rows) <= self.capacity:
            self.rows[first % self.capacity :][: len(rows)] = rows
            return
        places = np.arange(first, self.added)
        if self.forever and self.added > self.capacity:
            # Reservoir sampling: the nth row draws one of n places, and is kept if that place exists.
            drawn = (rng.random(len(rows)) * (places + 1)).astype(int)
            places = np.where(places < self.capacity, places, drawn)
            kept = places < self.capacity
            places, rows = places[kept], rows[kept]
        self.rows[places % self.capacity] = rows

    def _grow(self) -> None:
        if len(self.rows) < len(self):
            larger = np.zeros((min(2 * self.added, self.capacity), self.rows.shape[1]), self.rows.dtype)
            larger[: len(self.rows)] = self.rows
            self.rows = larger

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.rows[(rng.random(count) * len(self)).astype(int)]

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, "rows": self.rows[: len(self)].copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.added = state["added"]
        self.rows = state["rows"].copy() if self.added else self.rows[:0]


class Blocks(Stateful):
    """Regroups rows into blocks of one size, so that training does not depend on how they were batched."""

    saved = ("rows", "filled")

    def __init__(self, size: int, width: int) -> None:
        self.rows = np.zeros((size, width), np.float32)
        self.filled = 0

    def completed_by(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Takes in the rows and yields each block that they fill. A block is valid until the next."""
        self.rows = _able_to_hold(self.rows, rows)
        while self.filled + len(rows) >= len(self.rows):
            room = len(self.rows) - self.filled
            self.rows[self.filled :] = rows[:room]
            yield self.rows
            rows, self.filled = rows[room:], 0
        self.rows[self.filled : self.filled + len(rows)] = rows
        self.filled += len(rows)
