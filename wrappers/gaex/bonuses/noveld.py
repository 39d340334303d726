"""NovelD (Zhang et al., 2021)."""

import numpy as np

from gaex.bonuses.base import Steps
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions
from gaex.bonuses.parts.models import Distillation
from gaex.bonuses.parts.scaled import packed
from gaex.bonuses.parts.visits import CountsVisits, Visits, count_visits


class NovelD(CountsVisits, EmbeddedBonus):
    """Pays max(n(s') - n(s) / 2, 0) on an episode's first visit to s', where n is RND's error, not squared."""

    ALPHA = 0.5
    saved = (*EmbeddedBonus.saved, "distillation")

    def build(self) -> None:
        self.distillation = Distillation(self.new_encoder(trained=False), self.new_encoder(trained=True))

    def encode_steps(self, steps: Steps, memory: Visits) -> np.ndarray:
        is_first = count_visits(steps.env, steps.after, memory) == 1
        return packed(before=self.kept(steps.before), after=self.kept(steps.after), is_first=is_first)

    def signal(self, codes: np.ndarray) -> np.ndarray:
        states = self.inputs(np.concatenate((codes["before"], codes["after"])))
        before, after = np.sqrt(self.distillation.squared_errors(states)).reshape(2, len(codes))
        return np.maximum(after - self.ALPHA * before, 0) * codes["is_first"]

    def train(self, batch: Transitions) -> None:
        self.distillation.train(batch.after)
