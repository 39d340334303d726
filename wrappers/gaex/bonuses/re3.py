"""State entropy with random encoders (Seo et al., 2021)."""

import numpy as np

from gaex import _kernels
from gaex.bonuses.base import Steps
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions


class RE3(EmbeddedBonus):
    """Pays log(1 + d), where d is the distance from a fixed random embedding to the third nearest that is stored.

    It stores each batch that it would train on, across episodes, and keeps the latest 4,096 states.
    """

    NEIGHBOURS = 3
    CAPACITY = 4096
    default_width = 50
    saved = (*EmbeddedBonus.saved, "encoder", "stored")

    def build(self) -> None:
        self.encoder = self.new_encoder(trained=False)
        self.stored = np.zeros((1, _kernels.ring_size(self.width, self.CAPACITY)), np.float32)

    def encode_steps(self, steps: Steps, memory: None) -> np.ndarray:
        return self.embed(steps.after)

    def signal(self, codes: np.ndarray) -> np.ndarray:
        squares = _kernels.nearest(self.stored, np.zeros(len(codes), int), codes, self.CAPACITY, self.NEIGHBOURS)[:, -1]
        return np.log1p(np.sqrt(np.where(np.isfinite(squares), squares, 0)))

    def train(self, batch: Transitions) -> None:
        _kernels.remember(self.stored, np.zeros(len(batch.after), int), self.encoder(batch.after), self.CAPACITY)
