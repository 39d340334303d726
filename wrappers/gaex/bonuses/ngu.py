"""The bonus of Never Give Up (Badia et al., 2020)."""

import numpy as np

from gaex import _kernels
from gaex.bonuses.base import Steps
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions
from gaex.bonuses.parts.models import Distillation, Dynamics
from gaex.bonuses.parts.scaled import Moments, packed


class NGUEpisodic(EmbeddedBonus):
    """Pays 1/√n, where n is a kernel's count of the nearest embeddings in the episode."""

    NEIGHBOURS = 10
    CAPACITY = 4096  # the latest steps of an episode that it remembers
    CLUSTER, EPSILON, PSEUDO_COUNT, MOST_SIMILAR = 0.008, 1e-4, 1e-3, 8.0
    saved: tuple[str, ...] = (*EmbeddedBonus.saved, "encoder", "dynamics", "distances")

    def build(self) -> None:
        self.encoder, self.dynamics, self.distances = self.new_encoder(trained=True), Dynamics(self), Moments()

    def new_memory(self, num_envs: int) -> np.ndarray:
        return np.zeros((num_envs, _kernels.ring_size(self.width, self.CAPACITY)), np.float32)

    def begin_episodes(self, envs: np.ndarray, rows: np.ndarray, memory: np.ndarray) -> None:
        memory[envs] = 0
        _kernels.remember(memory, envs, self.embed(rows), self.CAPACITY)

    def _episodic_fields(self, steps: Steps, memory: np.ndarray) -> dict[str, np.ndarray]:
        embeddings = self.embed(steps.after)
        squares = _kernels.nearest(memory, steps.env, embeddings, self.CAPACITY, self.NEIGHBOURS)
        _kernels.remember(memory, steps.env, embeddings, self.CAPACITY)
        found = np.isfinite(squares)
        distance = np.where(found, squares, 0).sum(axis=1) / np.maximum(found.sum(axis=1, dtype=np.float32), 1)
        beyond_cluster = np.maximum(squares / np.float64(max(self.distances.mean, 1e-30)) - self.CLUSTER, 0)
        similarity = np.sqrt((self.EPSILON / (beyond_cluster + self.EPSILON)).sum(axis=1)) + self.PSEUDO_COUNT
        return {"episodic": ((similarity <= self.MOST_SIMILAR) / similarity).astype(np.float32), "distance": distance}

    def encode_steps(self, steps: Steps, memory: np.ndarray) -> np.ndarray:
        return packed(**self._episodic_fields(steps, memory))

    def signal(self, codes: np.ndarray) -> np.ndarray:
        return codes["episodic"]

    def learn_codes(self, codes: np.ndarray) -> None:
        super().learn_codes(codes)
        self.distances.update(codes["distance"])

    def train(self, batch: Transitions) -> None:
        self.dynamics.train(self.encoder, batch)


class NGU(NGUEpisodic):
    """`NGUEpisodic`, times 1 plus the standard score of RND's error, which is held between 1 and 5."""

    MOST_GAIN = 5.0
    saved = (*NGUEpisodic.saved, "distillation", "errors")

    def build(self) -> None:
        super().build()
        self.distillation = Distillation(self.new_encoder(trained=False), self.new_encoder(trained=True))
        self.errors = Moments()

    def encode_steps(self, steps: Steps, memory: np.ndarray) -> np.ndarray:
        return packed(**self._episodic_fields(steps, memory), after=self.kept(steps.after))

    def signal(self, codes: np.ndarray) -> np.ndarray:
        errors = self.distillation.squared_errors(self.inputs(codes["after"]))
        lifelong = 1 + (errors - self.errors.mean) / (self.errors.deviation or np.inf)
        return codes["episodic"] * np.minimum(np.maximum(lifelong, 1), self.MOST_GAIN)

    def train(self, batch: Transitions) -> None:
        super().train(batch)
        self.errors.update(self.distillation.train(batch.after))
