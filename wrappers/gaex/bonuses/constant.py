"""The control that pays every state alike."""

import numpy as np

from gaex.bonuses.base import Bonus


class Constant(Bonus):
    """Pays beta for every step. What a bonus achieves and this does too owes nothing to novelty.

    The default is what the paper's GAN pays, at beta = 1, once its discriminator settles at 0.5.
    """

    def __init__(self, feature_dim: int, *, beta: float = 0.25, seed: int = 0) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, :0]

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        return np.ones(len(codes), np.float32)
