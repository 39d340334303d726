"""Random network distillation (Burda et al., 2019), on features."""

import math
from typing import Any

import numpy as np

from gaex._core.checks import require_count
from gaex.bonuses.parts.models import regress
from gaex.bonuses.parts.network import Network
from gaex.bonuses.parts.scaling import PseudoCount, Standardizer
from gaex.bonuses.parts.trained import BLOCK, FEATURE_LIMIT, TrainedBonus, lifelong_memory, squared_norms


class RND(TrainedBonus):
    """Pays for states on which a predictor has not yet learned the output of a fixed random network.

    The error becomes a bonus as the default `GAEX`'s odds do, so one beta suits both.

    Args:
        train_every: observed rows between updates.
    """

    saved = (*TrainedBonus.saved, "standardize", "target", "predictor", "pseudo_count")
    wide = True

    def __init__(self, feature_dim: int, *, beta: float = 1.0, seed: int = 0, train_every: int = BLOCK) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed)
        self.schedule(require_count("train_every", train_every), lifelong_memory(feature_dim))
        self.target = Network((feature_dim, 128, 32), 0.2, self.rng)
        self.predictor = Network((feature_dim, 128, 32), 0.2, self.rng, 1e-3, beta1=0.5)
        self.target.parameters *= math.sqrt(6)  # He's scale, which keeps the outputs' variance near 1
        self.standardize, self.pseudo_count = Standardizer(feature_dim, FEATURE_LIMIT), PseudoCount()

    def _errors(self, states: Any) -> Any:
        return squared_norms(self.predictor(states) - self.target(states))

    def novelty(self, codes: Any) -> Any:
        return self.pseudo_count(self._errors(self.standardize(codes)))

    @property
    def centre(self) -> float:
        return self.pseudo_count.average

    def train(self, block: np.ndarray) -> None:
        self.standardize.update(block)
        states = self.standardize(self.new_and_old())
        errors = regress(self.predictor, states, self.target(states))
        self.pseudo_count.update(errors, self.memory.added, lambda: self._errors(states))
