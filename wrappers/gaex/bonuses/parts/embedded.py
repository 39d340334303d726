"""What the bonuses that compare embeddings share: the encoder, its inputs and its schedule."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space, spaces

from gaex._core.checks import require_count, require_flag, require_number
from gaex.bonuses.base import Steps
from gaex.bonuses.parts.memory import Blocks
from gaex.bonuses.parts.network import Network
from gaex.bonuses.parts.scaled import BETA, ScaledBonus
from gaex.bonuses.parts.scaling import Standardizer
from gaex.bonuses.parts.trained import BATCH_SIZE, BLOCK
from gaex.features.images import from_pixels, to_pixels

_LIMIT = 5.0  # in deviations, as RND's inputs are clipped
_SLOPE = 0.2
_MOST_UNITS = 2048


class Encoder(Protocol):
    """A `Network`, or its convolutional twin."""

    def __call__(self, inputs: np.ndarray) -> np.ndarray: ...
    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, Any]: ...
    def descend(self, inputs: np.ndarray, tape: Any, output_gradient: np.ndarray) -> Any: ...


class Transitions(NamedTuple):
    """A batch to train on, as the networks take it."""

    before: np.ndarray
    action: np.ndarray
    after: np.ndarray


class EmbeddedBonus(ScaledBonus):
    """A subclass defines `build`, `encode_steps`, `signal` and `train`.

    Args:
        action_space: one environment's.
        width: of the embedding (None: the method's own).
        hidden: units in the hidden layer of each perceptron.
        train_every, batch_size: after that many steps, one update on this many of them.
        pixels: the features are `pixel_features`, and the encoder is convolutional. The wrappers set this.
        device: where that encoder runs.
    """

    default_width = 32
    encoder: Encoder
    saved: tuple[str, ...] = (*ScaledBonus.saved, "blocks", "standardize", "standardize_actions")

    def __init__(
        self,
        feature_dim: int,
        action_space: Space,
        *,
        beta: float = BETA,
        seed: int = 0,
        width: int | None = None,
        hidden: int = 128,
        learning_rate: float = 1e-3,
        train_every: int = BLOCK,
        batch_size: int = BATCH_SIZE,
        pixels: bool = False,
        device: str = "auto",
    ) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed, action_space=action_space)
        self.width = require_count("width", self.default_width if width is None else width, most=_MOST_UNITS)
        self.hidden = require_count("hidden", hidden, most=_MOST_UNITS)
        self.learning_rate = require_number("learning_rate", learning_rate, 0)
        self.pixels, self.device = require_flag("pixels", pixels), device
        self.wide, self.discrete = not self.pixels, isinstance(action_space, spaces.Discrete)
        row = 2 * self.feature_dim + self.action_dim
        self.blocks = Blocks(require_count("train_every", train_every, most=2**28 // row), row)
        self.batch_size = min(require_count("batch_size", batch_size), train_every)
        self.settings |= {"width": self.width, "hidden": self.hidden, "pixels": self.pixels, "block": train_every}
        self.standardize = Standardizer(self.feature_dim, _LIMIT)
        self.standardize_actions = Standardizer(self.action_dim, _LIMIT, still=1.0)  # one-hot ones stay as they are
        self.build()

    def build(self) -> None:
        """Makes the method's networks. `embed` needs one called `encoder`."""
        raise NotImplementedError

    def train(self, batch: Transitions) -> None:
        """One update."""

    def new_encoder(self, trained: bool) -> Encoder:
        if self.pixels:
            from gaex.bonuses.parts.convolutional import ConvNetwork, require_pixels

            require_pixels(type(self).__name__, self.feature_dim)
            # Convolutions need a smaller step than perceptrons do.
            return ConvNetwork(self.width, self.rng, 0.3 * self.learning_rate, self.device)
        network = self.new_head(self.feature_dim, self.width)
        if not trained:
            network.parameters *= math.sqrt(6)  # He's scale, which keeps the outputs' variance near 1
        return network

    def new_head(self, inputs: int, outputs: int) -> Network:
        return Network((inputs, self.hidden, outputs), _SLOPE, self.rng, self.learning_rate)

    def kept(self, states: np.ndarray) -> np.ndarray:
        """States as a code holds them: pixels become bytes."""
        return to_pixels(states) if self.pixels else states

    def inputs(self, states: np.ndarray) -> np.ndarray:
        """States, or kept ones, as an encoder takes them."""
        return self.standardize(from_pixels(states) if states.dtype == np.uint8 else np.ascontiguousarray(states))

    def embed(self, states: np.ndarray) -> np.ndarray:
        return self.encoder(self.inputs(states))

    def embed_steps(self, codes: np.ndarray) -> np.ndarray:
        """[2, N, width] from the codes' states `before` and `after`, in one pass."""
        return self.embed(np.concatenate((codes["before"], codes["after"]))).reshape(2, len(codes), self.width)

    def action_rows(self, steps: Steps) -> np.ndarray:
        return self.flatten_actions(steps.action).astype(np.float32, copy=False)

    def learn_steps(self, steps: Steps) -> None:
        for block in self.blocks.completed_by(np.hstack((steps.before, steps.after, self.action_rows(steps)))):
            before, after, actions = np.hsplit(block, (self.feature_dim, 2 * self.feature_dim))
            self.standardize.update(np.ascontiguousarray(after))
            if not self.discrete:
                self.standardize_actions.update(np.ascontiguousarray(actions))
            rows = self.rng.permutation(len(block))[: self.batch_size]
            actions = self.standardize_actions(actions[rows])
            self.train(Transitions(self.inputs(before[rows]), actions, self.inputs(after[rows])))
