"""Exploration by disagreement (Pathak et al., 2019)."""

import numpy as np

from gaex._core.state import Several
from gaex.bonuses.base import Steps
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions
from gaex.bonuses.parts.models import regress


class Disagreement(EmbeddedBonus):
    """Pays for the variance among five predictions of the next fixed random embedding."""

    MODELS = 5
    SHARE = 0.8  # of a batch that each model sees
    saved = (*EmbeddedBonus.saved, "encoder", "models")

    def build(self) -> None:
        self.encoder = self.new_encoder(trained=False)
        self.models = Several(self.new_head(self.width + self.action_dim, self.width) for _ in range(self.MODELS))

    def encode_steps(self, steps: Steps, memory: None) -> np.ndarray:
        return np.hstack((self.embed(steps.before), self.standardize_actions(self.action_rows(steps))))

    def signal(self, codes: np.ndarray) -> np.ndarray:
        return np.array([model(codes) for model in self.models]).var(axis=0).mean(axis=1)

    def train(self, batch: Transitions) -> None:
        before, targets = np.split(self.encoder(np.concatenate((batch.before, batch.after))), 2)
        inputs = np.hstack((before, batch.action))
        for model in self.models:
            rows = self.rng.permutation(len(inputs))[: round(self.SHARE * len(inputs))]
            regress(model, inputs[rows], targets[rows])
