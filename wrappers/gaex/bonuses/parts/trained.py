"""What the bonuses that train a network share."""

import math
import sys
from typing import Any

import numpy as np

from gaex._core.checks import require_count
from gaex._core.state import Stateful
from gaex.bonuses.base import Bonus
from gaex.bonuses.parts.memory import Blocks, Memory

TINY = 1e-12  # keeps an error's logarithm finite
BLOCK = 128  # observed rows between updates
BATCH_SIZE = 64
FEATURE_LIMIT = 20.0  # in deviations; wide, because how far out a rare feature lies says how rare it is


def namespace(array: Any) -> Any:
    """NumPy or torch, so that one formula serves the wrappers and the training device."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def squared_norms(rows: Any) -> Any:
    return namespace(rows).linalg.vecdot(rows, rows) + TINY


def lifelong_memory(width: int, dtype: type = np.float32) -> Memory:
    """An even sample of all rows, of at most 128 MB."""
    return Memory(min(2**15, 2**27 // (width * np.dtype(dtype).itemsize)), width, dtype, forever=True)


class TrainedBonus(Bonus):
    """Remembers rows, and trains after each block of them."""

    saved: tuple[str, ...] = ("blocks", "memory")
    scores_tensors = True

    def schedule(self, block: int, memory: Memory) -> None:
        require_count("The rows between updates", block, most=2**28 // self.feature_dim)
        self.blocks, self.memory = Blocks(block, self.feature_dim), memory
        self.settings |= {"block": block}

    def learn(self, rows: np.ndarray) -> None:
        for block in self.blocks.completed_by(rows):
            self.memory.add(self.encode(block), self.rng)
            self.train(block)

    def train(self, block: np.ndarray) -> None:
        raise NotImplementedError

    def new_and_old(self, block: np.ndarray) -> np.ndarray:
        """A batch of codes. The new half makes a place stop paying once the agent lingers there."""
        new = self.encode(block[(self.rng.random(BATCH_SIZE // 2) * len(block)).astype(int)])
        return np.concatenate((new, self.memory.sample(BATCH_SIZE // 2, self.rng)))


class PseudoCount(Stateful):
    """Turns a network's error on a state into 1/√n, less the average of that over visited states.

    n = 1 + (visits / HORIZON) exp(-z / 2), where z is the standard score of the error's logarithm. So the
    bonus fades as visits grow, and being centred, it pays nothing for merely staying alive.
    """

    HORIZON = 100
    saved = ("updates", "mean", "variance", "average", "visits")

    def __init__(self) -> None:
        self.updates, self.mean, self.variance, self.average, self.visits = 0, 0.0, 1.0, 0.0, 0

    def update(self, errors: np.ndarray, visits: int) -> None:
        """`errors` are those of a batch of visited states."""
        logs = np.log(errors, dtype=float)
        mean = float(logs.sum()) / len(logs)
        # The old average fades as the bonus does, or it would lag behind and leave every state in debt.
        self.average *= math.sqrt((self.HORIZON + self.visits) / (self.HORIZON + visits))
        self.updates, self.visits = self.updates + 1, visits
        weight = max(0.05, 1 / self.updates)
        self.mean += weight * (mean - self.mean)
        self.variance += weight * (float(logs @ logs) / len(logs) - mean * mean - self.variance)
        self.average += weight * float(self(errors).sum()) / len(errors)

    def __call__(self, errors: Any) -> Any:
        # The floor on the variance keeps the power at 1 or less, and so within float32.
        power = 0.5 / math.sqrt(max(self.variance, 0.25))
        familiarity = self.visits / self.HORIZON * math.exp(power * self.mean)
        return (1 + familiarity * errors**-power) ** -0.5 - self.average
