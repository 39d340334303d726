"""What the bonuses that train a network share."""

import sys
from typing import Any

import numpy as np

from gaex import _kernels
from gaex._core.checks import require_count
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
    """[N] from [N, width], which is a NumPy array or a torch tensor."""
    return _kernels.squared_norms(rows, TINY) if isinstance(rows, np.ndarray) else rows.square().sum(1) + TINY


def lifelong_memory(width: int, dtype: type = np.float32) -> Memory:
    """An even sample of all rows, of at most 128 MB."""
    return Memory(min(2**15, 2**27 // (width * np.dtype(dtype).itemsize)), width, dtype, forever=True)


class TrainedBonus(Bonus):
    """Remembers rows, and trains after each block of them."""

    saved: tuple[str, ...] = ("blocks", "memory", "recent", "wide")
    absent_in_version_1 = {"recent": {"added": 0, "rows": np.empty((0, 0))}, "wide": False}
    scores_tensors = True

    def schedule(self, block: int, memory: Memory, recent: int = BLOCK) -> None:
        """Trains after every `block` rows. The new half of a batch is from the last `recent`, whatever the block."""
        require_count("The rows between updates", block, most=2**28 // self.feature_dim)
        self.blocks, self.memory = Blocks(block, memory.rows.shape[1]), memory
        self.recent = Memory(recent, memory.rows.shape[1], memory.rows.dtype.type)
        self.settings |= {"block": block}

    def learn(self, rows: np.ndarray) -> None:
        for block in self.blocks.completed_by(rows):
            codes = self.encode(block)
            self.memory.add(codes, self.rng)
            self.recent.add(codes[-self.recent.capacity :], self.rng)
            self.train(block)

    def train(self, block: np.ndarray) -> None:
        raise NotImplementedError

    def new_and_old(self) -> np.ndarray:
        """A batch of codes. The new half makes a place stop paying once the agent lingers there."""
        half = BATCH_SIZE // 2
        return np.concatenate((self.recent.sample(half, self.rng), self.memory.sample(half, self.rng)))
