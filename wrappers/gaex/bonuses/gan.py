"""Generative adversarial exploration (Hong et al., 2019)."""

import math
from typing import Any

import numpy as np

from gaex._core.checks import require_choice, require_count, require_flag
from gaex.bonuses.parts.network import gaussian
from gaex.bonuses.parts.recipes import RECIPES
from gaex.bonuses.parts.trained import TrainedBonus


class GAEX(TrainedBonus):
    """Pays for states that a discriminator takes for fakes.

    Args:
        feature_dim: the width of a row of features.
        beta: the scale of the bonus: 1 by default, and 30 under the recipe "paper".
        recipe: "default", or as published, "paper" (Atari and Mario) or "paper-chain", which pay β(1 - D)².
        generator: False leaves only noise to make the fakes, as in the paper's DQN+D.
        discriminator_every, generator_every: observed rows between updates of each network.
        learning_starts: rows to observe before the first update.
    """

    saved = (*TrainedBonus.saved, "recipe", "d_real", "d_fake")

    def __init__(
        self,
        feature_dim: int,
        *,
        beta: float | None = None,
        seed: int = 0,
        recipe: str = "default",
        generator: bool = True,
        discriminator_every: int | None = None,
        generator_every: int | None = None,
        learning_starts: int = 0,
    ) -> None:
        require_choice("recipe", recipe, RECIPES)
        super().__init__(feature_dim, beta=RECIPES[recipe].beta if beta is None else beta, seed=seed)
        self.use_generator = require_flag("generator", generator)
        self.settings |= {"recipe": recipe, "generator": self.use_generator}
        self.recipe = RECIPES[recipe](self.feature_dim, self.rng)
        self.wide = self.recipe.wide
        self.discriminator_every = self._rate("discriminator_every", discriminator_every)
        self.generator_every = self._rate("generator_every", generator_every)
        self.learning_starts = require_count("learning_starts", learning_starts, 0)
        self.schedule(math.gcd(self.discriminator_every, self.generator_every), self.recipe.memory())
        self.d_real = self.d_fake = 0.5

    def _rate(self, name: str, every: int | None) -> int:
        return self.recipe.every if every is None else require_count(name, every)

    def novelty(self, codes: Any) -> Any:
        return self.recipe.novelty(codes)

    def statistics(self) -> dict[str, float]:
        return {"d_real": self.d_real, "d_fake": self.d_fake}

    def train(self, block: np.ndarray) -> None:
        seen, recipe = self.memory.added, self.recipe
        recipe.observe(block)
        trains_d = seen % self.discriminator_every == 0
        trains_g = seen % self.generator_every == 0 and self.use_generator
        if seen < self.learning_starts or not (trains_d or trains_g):
            return
        generated = None
        if self.use_generator:
            noise = gaussian(self.rng, recipe.generated, recipe.generator.sizes[0])
            generated, tape = recipe.generator.forward(noise)
        real = recipe.real(self)
        fake = recipe.fake(generated, real, self.rng)
        if trains_d:
            self._train_discriminator(real, fake)
        if trains_g:
            recipe.generator.descend(noise, tape, self._fooling_gradient(fake[: len(noise)]))

    def _train_discriminator(self, real: np.ndarray, fake: np.ndarray) -> None:
        """One step down -log D(real) - log(1 - D(fake))."""
        both, count = np.concatenate((real, fake)), len(real)
        outputs, tape = self.recipe.discriminator.forward(both)
        d, by_outputs = self.recipe.judge(outputs)
        self.d_real = float(d[:count].sum()) / count
        self.d_fake = float(d[count:].sum()) / count
        d[:count] -= 1  # the loss's gradient by the logit is D - 1 for a real state, and D for a fake
        self.recipe.discriminator.descend(both, tape, d / count * by_outputs)
        self.recipe.calibrate(real, outputs[:count], self.memory.added)

    def _fooling_gradient(self, fake: np.ndarray) -> np.ndarray:
        """The gradient of the non-saturating loss, -log D(fake), by the fakes."""
        outputs, tape = self.recipe.discriminator.forward(fake)
        d, by_outputs = self.recipe.judge(outputs)
        return self.recipe.discriminator.input_gradient(fake, tape, (d - 1) / len(fake) * by_outputs)
