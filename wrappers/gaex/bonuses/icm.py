"""The intrinsic curiosity module (Pathak et al., 2017)."""

import numpy as np

from gaex.bonuses.base import Steps
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions
from gaex.bonuses.parts.models import Dynamics
from gaex.bonuses.parts.scaled import packed
from gaex.bonuses.parts.trained import squared_norms


class ICM(EmbeddedBonus):
    """Pays for half the squared error in predicting the next embedding from the last and the action."""

    saved = (*EmbeddedBonus.saved, "encoder", "dynamics")

    def build(self) -> None:
        self.encoder = self.new_encoder(trained=True)
        self.dynamics = Dynamics(self, inverse_weight=0.8, forward_weight=0.2)

    def encode_steps(self, steps: Steps, memory: None) -> np.ndarray:
        return packed(before=self.kept(steps.before), action=self.action_rows(steps), after=self.kept(steps.after))

    def signal(self, codes: np.ndarray) -> np.ndarray:
        before, after = self.embed_steps(codes)
        inputs = np.hstack((before, self.standardize_actions(codes["action"])))
        return 0.5 * squared_norms(self.dynamics.forward(inputs) - after)

    def train(self, batch: Transitions) -> None:
        self.dynamics.train(self.encoder, batch)
