"""Rewarding impact-driven exploration (Raileanu and Rocktäschel, 2020)."""

import numpy as np

from gaex.bonuses.base import Steps
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions
from gaex.bonuses.parts.models import Dynamics
from gaex.bonuses.parts.scaled import packed
from gaex.bonuses.parts.trained import squared_norms
from gaex.bonuses.parts.visits import CountsVisits, Visits, count_visits


class RIDE(CountsVisits, EmbeddedBonus):
    """Pays for the distance that a step moves the embedding, over the root of the new state's count in the episode."""

    saved = (*EmbeddedBonus.saved, "encoder", "dynamics")

    def build(self) -> None:
        self.encoder = self.new_encoder(trained=True)
        self.dynamics = Dynamics(self, inverse_weight=0.1, forward_weight=10.0)

    def encode_steps(self, steps: Steps, memory: Visits) -> np.ndarray:
        counts = count_visits(steps.env, steps.after, memory)
        return packed(before=self.kept(steps.before), after=self.kept(steps.after), count=counts)

    def signal(self, codes: np.ndarray) -> np.ndarray:
        before, after = self.embed_steps(codes)
        return np.sqrt(squared_norms(after - before) / codes["count"])

    def train(self, batch: Transitions) -> None:
        self.dynamics.train(self.encoder, batch)
