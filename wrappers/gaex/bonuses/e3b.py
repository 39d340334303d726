"""Exploration via elliptical episodic bonuses (Henaff et al., 2022)."""

import numpy as np

from gaex import _kernels
from gaex.bonuses.base import Steps
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions
from gaex.bonuses.parts.models import Dynamics


class E3B(EmbeddedBonus):
    """Pays fᵀC⁻¹f, where C is 0.1 I plus the outer products of the episode's earlier embeddings f."""

    RIDGE = 0.1
    default_width = 64
    saved = (*EmbeddedBonus.saved, "encoder", "dynamics")

    def build(self) -> None:
        self.encoder, self.dynamics = self.new_encoder(trained=True), Dynamics(self)

    def new_memory(self, num_envs: int) -> np.ndarray:
        """C⁻¹ for each environment."""
        return np.tile(np.eye(self.width) / self.RIDGE, (num_envs, 1, 1))

    def begin_episodes(self, envs: np.ndarray, rows: np.ndarray, memory: np.ndarray) -> None:
        memory[envs] = self.new_memory(1)
        _kernels.widen_ellipses(memory, envs, self.embed(rows))

    def encode_steps(self, steps: Steps, memory: np.ndarray) -> np.ndarray:
        return _kernels.widen_ellipses(memory, steps.env, self.embed(steps.after))

    def signal(self, codes: np.ndarray) -> np.ndarray:
        return codes

    def train(self, batch: Transitions) -> None:
        self.dynamics.train(self.encoder, batch)
