"""The ways to train and read a GAN bonus: as published, and our default."""

from functools import partial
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

    def memory(self, width: int) -> Memory:
        raise NotImplementedError

    def observe(self, block: np.ndarray) -> None:
        """Sees every visited state, however seldom the networks train."""

    def sample(self, core: TrainedBonus) -> np.ndarray:
        """The codes of a batch of visited states."""
        raise NotImplementedError

    def real(self, codes: np.ndarray) -> np.ndarray:
        """Those states as the discriminator takes them."""
        return codes

    def fake(self, generated: np.ndarray | None, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As many fakes. The first are the generator's, plus anything that does not depend on them."""
        raise NotImplementedError

    def judge(self, outputs: np.ndarray) -> tuple[np.ndarray, Any]:
        """D [N, 1] from the discriminator's outputs, and the gradient of D's logit by those outputs."""
        raise NotImplementedError

    def calibrate(self, codes: np.ndarray, outputs: np.ndarray, visits: int) -> None:
        """Sees what the discriminator made of each batch of visited states."""

    def novelty(self, codes: Any) -> Any:
        raise NotImplementedError

    @property
    def centre(self) -> float:
        return 0.0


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

    def memory(self, width: int) -> Memory:
        return Memory(self.memory_size, width)

    def sample(self, core: TrainedBonus) -> np.ndarray:
        return core.memory.sample(self.generated, core.rng)

    def fake(self, generated: np.ndarray | None, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return gaussian(rng, *real.shape) if generated is None else generated

    def judge(self, outputs: np.ndarray) -> tuple[np.ndarray, Any]:
        return sigmoid(outputs), 1

    def novelty(self, codes: Any) -> Any:
        return (1 - sigmoid(self.discriminator(codes)[:, 0])) ** 2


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
    direction away from the visits, whether or not a fake has been there. A column after the features, if the codes
    have one, is the episodic factor.
    """

    saved = (*Recipe.saved, "standardize", "pseudo_count")
    beta = 1.0
    wide = True
    every = BLOCK
    generated = BATCH_SIZE // 2

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.width = width
        self.discriminator = Network((width, 128, 32), 0.2, rng, 1e-3, beta1=0.5)
        self.generator = Network((16, 32, width), 0.2, rng, 1e-3, beta1=0.5)
        self.standardize, self.pseudo_count = Standardizer(width, FEATURE_LIMIT), PseudoCount()

    def memory(self, width: int) -> Memory:
        return lifelong_memory(width)

    def observe(self, block: np.ndarray) -> None:
        self.standardize.update(block[:, : self.width])

    def sample(self, core: TrainedBonus) -> np.ndarray:
        return core.new_and_old()

    def real(self, codes: np.ndarray) -> np.ndarray:
        return self.standardize(codes)

    def fake(self, generated: np.ndarray | None, real: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Visited states cover what the generator misses, and noise keeps all fakes broader than the visits.
        centres = real if generated is None else np.concatenate((generated, real[len(generated) :]))
        return centres + gaussian(rng, *real.shape)

    def judge(self, outputs: np.ndarray) -> tuple[np.ndarray, Any]:
        odds = squared_norms(outputs)[:, None]
        return 1 / (1 + odds), outputs * (-2 / odds)

    def calibrate(self, codes: np.ndarray, outputs: np.ndarray, visits: int) -> None:
        # Factors rise as the agent learns, so only the new half of the batch says what they are now.
        factors = codes[: len(codes) // 2, -1] if codes.shape[1] > self.width else None
        odds_now = partial(self.discriminator.squared_outputs, codes, self.standardize)
        self.pseudo_count.update(squared_norms(outputs), visits, odds_now, factors)

    def novelty(self, codes: Any) -> Any:
        has_factors = codes.shape[1] > self.width and self.pseudo_count.updates
        odds = self.discriminator.squared_outputs(codes, self.standardize)
        return self.pseudo_count(odds, codes[:, -1] if has_factors else None)

    @property
    def centre(self) -> float:
        return self.pseudo_count.average if self.pseudo_count.updates else 0.0


RECIPES: dict[str, type[Default | Paper]] = {"default": Default, "paper": Paper, "paper-chain": PaperChain}
