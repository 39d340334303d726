"""The controls that remember only the episode."""

import numpy as np

from gaex.bonuses.base import Steps
from gaex.bonuses.parts.episodic import EpisodeMemory, EpisodicFactor
from gaex.bonuses.parts.scaled import BETA, ScaledBonus
from gaex.bonuses.parts.visits import CountsVisits, Visits, count_visits


class FirstVisit(CountsVisits, ScaledBonus):
    """Pays for an episode's first visit to exactly this row of features."""

    needs_transitions = False
    wide = True

    def __init__(self, feature_dim: int, *, beta: float = BETA, seed: int = 0) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed)

    def encode_steps(self, steps: Steps, memory: Visits) -> np.ndarray:
        return count_visits(steps.env, steps.after, memory) == 1

    def signal(self, codes: np.ndarray) -> np.ndarray:
        return codes


class Episodic(ScaledBonus):
    """Pays for the default `GAEX`'s episodic factor alone."""

    saved = (*ScaledBonus.saved, "factor")
    needs_transitions = False
    wide = True

    def __init__(self, feature_dim: int, *, beta: float = BETA, seed: int = 0) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed)
        self.factor = EpisodicFactor(self.feature_dim, self.rng)

    def new_memory(self, num_envs: int) -> EpisodeMemory:
        return self.factor.new_memory(num_envs)

    def begin_episodes(self, envs: np.ndarray, rows: np.ndarray, memory: EpisodeMemory) -> None:
        self.factor.begin(envs, rows, memory)

    def _before_paying(self, steps: Steps, memory: EpisodeMemory, teaches: bool) -> np.ndarray:
        return self.factor.visit(steps.env, steps.after, memory, teaches)[:, -1].astype(np.float32)

    def signal(self, codes: np.ndarray) -> np.ndarray:
        return codes
