"""The ways to train and read a GAN bonus: as published, and our default."""

from typing import Any

import numpy as np

from gaex._core.state import Stateful
from gaex.bonuses.parts.memory import Memory
from gaex.bonuses.parts.network import Network, gaussian
from gaex.bonuses.parts.scaling import PseudoCount, Standardizer
from gaex.bonuses.parts.trained import (
    BATCH_SIZE,
    BLOCK,
    FEATURE_LIMIT,
    TrainedBonus,
    lifelong_memory,
    namespace,
    squared_norms,
)


class Recipe(Stateful):
    """Everything that the adversarial game in `GAEX.train` leaves open."""

    saved: tuple[str, ...] = ("discriminator", "generator")
    beta: float
    wide = False  # whether it takes float64 rows
    every: int  # observed rows between updates
    generated: int  # fakes from the generator in a batch
    discriminator: Network
    generator: Network

    def memory(self) -> Memory:
        raise NotImplementedError

    def observe(self, block: np.ndarray) -> None:
        """Sees every visited state, however seldom the networks train."""

    def real(self, core: TrainedBonus) -> np.ndarray:
        """A batch of visited states, as the discriminator takes them."""
        raise NotImplementedError

    def fake(self, generated: np.ndarray | None, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As many fakes. The first are the generator's, plus anything that does not depend on them."""
        raise NotImplementedError

    def judge(self, outputs: np.ndarray) -> tuple[np.ndarray, Any]:
        """D [N, 1] from the discriminator's outputs, and the gradient of D's logit by those outputs."""
        raise NotImplementedError

    def calibrate(self, real: np.ndarray, real_outputs: np.ndarray, visits: int) -> None:
        """Sees what the discriminator made of each batch of visited states."""

    def novelty(self, states: Any) -> Any:
        raise NotImplementedError


def sigmoid(logits: Any) -> Any:
    return 0.5 + 0.5 * namespace(logits).tanh(0.5 * logits)


class Paper(Recipe):
    """Table 3's column for Atari and Mario, with the batch and replay sizes of Table 2."""

    beta = 30.0
    every = 100
    generated = 32
    memory_size = 1_000_000

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.discriminator = Network((width, 148, 74, 74, 1), 0.2, rng, 5e-6)
        self.generator = Network((128, 296, 148, 148, width), 0.2, rng, 5e-6)

    def memory(self) -> Memory:
        return Memory(self.memory_size, self.discriminator.sizes[0])

    def real(self, core: TrainedBonus) -> np.ndarray:
        return core.memory.sample(self.generated, core.rng)

    def fake(self, generated: np.ndarray | None, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return gaussian(rng, *real.shape) if generated is None else generated

    def judge(self, outputs: np.ndarray) -> tuple[np.ndarray, Any]:
        return sigmoid(outputs), 1

    def novelty(self, states: Any) -> Any:
        return (1 - sigmoid(self.discriminator(states)[:, 0])) ** 2


class PaperChain(Paper):
    """Table 3's column for the chain."""

    beta = 1.0
    generated = 300
    memory_size = 10_000

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.every = 2 * (width + 8)  # two episodes
        self.discriminator = Network((width, 50, 50, 1), 0.01, rng, 1e-3)
        self.generator = Network((width, 50, 50, width), 0.01, rng, 1e-3)


class Default(Recipe):
    """A game that the generator cannot win, so that the discriminator never settles at 0.5.

    The odds of a fake, (1 - D) / D, are the squared length of the discriminator's output. They grow in every
    direction away from the visits, whether or not a fake has been there.
    """

    saved = (*Recipe.saved, "standardize", "pseudo_count")
    beta = 1.0
    wide = True
    every = BLOCK
    generated = BATCH_SIZE // 2

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.discriminator = Network((width, 128, 32), 0.2, rng, 1e-3, beta1=0.5)
        self.generator = Network((16, 32, width), 0.2, rng, 1e-3, beta1=0.5)
        self.standardize, self.pseudo_count = Standardizer(width, FEATURE_LIMIT), PseudoCount()

    def memory(self) -> Memory:
        return lifelong_memory(self.discriminator.sizes[0])

    def observe(self, block: np.ndarray) -> None:
        self.standardize.update(block)

    def real(self, core: TrainedBonus) -> np.ndarray:
        return self.standardize(core.new_and_old())

    def fake(self, generated: np.ndarray | None, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Visited states cover what the generator misses, and noise keeps all fakes broader than the visits.
        centres = real if generated is None else np.concatenate((generated, real[len(generated) :]))
        return centres + gaussian(rng, *real.shape)

    def judge(self, outputs: np.ndarray) -> tuple[np.ndarray, Any]:
        odds = squared_norms(outputs)[:, None]
        return 1 / (1 + odds), outputs * (-2 / odds)

    def calibrate(self, real: np.ndarray, real_outputs: np.ndarray, visits: int) -> None:
        self.pseudo_count.update(squared_norms(real_outputs), visits, lambda: squared_norms(self.discriminator(real)))

    def novelty(self, states: Any) -> Any:
        return self.pseudo_count(squared_norms(self.discriminator(self.standardize(states))))


RECIPES: dict[str, type[Default | Paper]] = {"default": Default, "paper": Paper, "paper-chain": PaperChain}
