"""The models that train an embedding, or whose errors are a signal."""

from typing import Any

import numpy as np

from gaex._core.state import Stateful
from gaex.bonuses.parts.embedded import EmbeddedBonus, Encoder, Transitions
from gaex.bonuses.parts.trained import squared_norms


def regress(network: Encoder, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One step down half the squared error. Returns each row's squared error, from before the step."""
    guesses, tape = network.forward(inputs)
    misses = guesses - targets
    network.descend(inputs, tape, misses / len(inputs))
    return squared_norms(misses)


class Distillation(Stateful):
    """A predictor of a fixed random encoder's output, as in RND."""

    saved = ("target", "predictor")

    def __init__(self, target: Encoder, predictor: Encoder) -> None:
        self.target, self.predictor = target, predictor

    def squared_errors(self, inputs: np.ndarray) -> np.ndarray:
        return squared_norms(self.predictor(inputs) - self.target(inputs))

    def train(self, inputs: np.ndarray) -> np.ndarray:
        return regress(self.predictor, inputs, self.target(inputs))


class Dynamics(Stateful):
    """Trains a core's encoder to tell the action from two embeddings, and to predict the second from the first.

    The loss is `inverse_weight` times the cross-entropy of a discrete action, or half the squared error of another,
    plus `forward_weight` times half the squared error of the prediction. The heads' own steps leave the weights out,
    since Adam would cancel them.
    """

    def __init__(self, core: EmbeddedBonus, inverse_weight: float = 1.0, forward_weight: float = 0.0) -> None:
        self._discrete, self._inverse_weight, self._forward_weight = core.discrete, inverse_weight, forward_weight
        self.inverse, self.saved = core.new_head(2 * core.width, core.action_dim), ("inverse",)
        if forward_weight:
            self.forward, self.saved = core.new_head(core.width + core.action_dim, core.width), ("inverse", "forward")

    def train(self, encoder: Encoder, batch: Transitions) -> None:
        states = np.concatenate((batch.before, batch.after))
        embeddings, tape = encoder.forward(states)
        before, after = np.split(embeddings, 2)
        by_before, by_after = np.hsplit(self._inverse_weight * self._train_inverse(before, after, batch.action), 2)
        if self._forward_weight:
            by_inputs, misses = self._train_forward(before, after, batch.action)
            by_before = by_before + self._forward_weight * by_inputs[:, : before.shape[1]]
            by_after = by_after - self._forward_weight * misses
        encoder.descend(states, tape, np.concatenate((by_before, by_after)))

    def _train_inverse(self, before: np.ndarray, after: np.ndarray, actions: np.ndarray) -> np.ndarray:
        pairs = np.hstack((before, after))
        guesses, tape = self.inverse.forward(pairs)
        if self._discrete:
            guesses = np.exp(guesses - guesses.max(axis=1, keepdims=True))
            guesses /= guesses.sum(axis=1, keepdims=True)
        return self.inverse.descend(pairs, tape, (guesses - actions) / len(pairs), onward=True)

    def _train_forward(self, before: np.ndarray, after: np.ndarray, actions: np.ndarray) -> tuple[Any, Any]:
        inputs = np.hstack((before, actions))
        guesses, tape = self.forward.forward(inputs)
        misses = (guesses - after) / len(inputs)
        return self.forward.descend(inputs, tape, misses, onward=True), misses
