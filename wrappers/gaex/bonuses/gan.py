"""Generative adversarial exploration (Hong et al., 2019)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaex._core.checks import InputError, require_choice, require_count, require_flag
from gaex.bonuses.base import Steps
from gaex.bonuses.parts.episodic import EpisodicFactor
from gaex.bonuses.parts.network import gaussian
from gaex.bonuses.parts.recipes import RECIPES
from gaex.bonuses.parts.trained import TrainedBonus


class GAEX(TrainedBonus):
    """Pays for states that a discriminator takes for fakes, as far as they are new in their episode.

    `observe`, `record` and `score` know no episodes, and take each row as new in its own.

    Args:
        feature_dim: the width of a row of features.
        beta: the scale of the bonus: 1 by default, and 30 under the recipe "paper".
        recipe: "default", or as published, "paper" (Atari and Mario) or "paper-chain", which pay β(1 - D)².
        episodic: False leaves out the episodic factor. Only the default recipe has one.
        generator: False leaves only noise to make the fakes, as in the paper's DQN+D.
        discriminator_every, generator_every: observed rows between updates of each network.
        learning_starts: rows to observe before the first update.
    """

    saved = (*TrainedBonus.saved, "recipe", "d_real", "d_fake")
    needs_transitions = False

    def __init__(
        self,
        feature_dim: int,
        *,
        beta: float | None = None,
        seed: int = 0,
        recipe: str = "default",
        episodic: bool | None = None,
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
        self.d_real = self.d_fake = 0.5
        self.sees_steps = recipe == "default" if episodic is None else require_flag("episodic", episodic)
        if self.sees_steps and recipe != "default":
            raise InputError(f"The recipe {recipe!r} is as published, with no episodic factor")
        self._left_open = ["episodic"] if episodic is None and self.sees_steps else []
        self.factor = EpisodicFactor(self.feature_dim, self.rng) if self.sees_steps else None
        self._arrange(self.sees_steps)

    def _arrange(self, episodic: bool) -> None:
        """An episodic code is the features and then the factor."""
        self.episodic = self.centred_on_recent_steps = episodic
        self.settings["episodic"] = episodic or None  # files from before the factor have no such setting
        self.saved = type(self).saved + ("factor",) * episodic
        memory = self.recipe.memory(self.feature_dim + episodic)
        self.schedule(math.gcd(self.discriminator_every, self.generator_every), memory)

    def _take_on(self, state: Mapping[str, Any]) -> None:
        self._arrange(bool(state["settings"].get("episodic")))
        super()._take_on(state)

    def _rate(self, name: str, every: int | None) -> int:
        return self.recipe.every if every is None else require_count(name, every)

    def new_memory(self, num_envs: int) -> Any:
        return self.factor and self.factor.new_memory(num_envs)

    def begin_episodes(self, envs: np.ndarray, rows: np.ndarray, memory: Any) -> None:
        if self.factor:
            self.factor.begin(envs, rows, memory)

    def _before_paying(self, steps: Steps, memory: Any, teaches: bool) -> np.ndarray:
        codes = steps.after
        if self.factor and self.episodic:
            codes = self.factor.visit(steps.env, steps.after, memory, teaches)
        if teaches:
            self.learn(codes)
        return codes

    def _lone_rows(self, features: ArrayLike) -> np.ndarray:
        return self.checked(features, self.feature_dim)

    def learn(self, rows: np.ndarray) -> None:
        if self.episodic and rows.shape[1] == self.feature_dim:
            rows = np.column_stack((rows, np.ones(len(rows), rows.dtype)))
        super().learn(rows)

    def novelty(self, codes: Any) -> Any:
        return self.recipe.novelty(codes)

    @property
    def centre(self) -> float:
        return self.recipe.centre

    def statistics(self) -> dict[str, float]:
        figures = {"d_real": self.d_real, "d_fake": self.d_fake}
        if self.episodic and len(self.recent):
            figures["episodic"] = float(self.recent.rows[: len(self.recent), -1].mean())
        return figures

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
        codes = recipe.sample(self)
        real = recipe.real(codes)
        fake = recipe.fake(generated, real, self.rng)
        if trains_d:
            recipe.calibrate(codes, self._train_discriminator(real, fake), seen)
        if trains_g:
            recipe.generator.descend(noise, tape, self._fooling_gradient(fake[: len(noise)]))

    def _train_discriminator(self, real: np.ndarray, fake: np.ndarray) -> np.ndarray:
        """One step down -log D(real) - log(1 - D(fake)). Returns its outputs on the real states, from before."""
        both, count = np.concatenate((real, fake)), len(real)
        outputs, tape = self.recipe.discriminator.forward(both)
        d, by_outputs = self.recipe.judge(outputs)
        self.d_real = float(d[:count].sum()) / count
        self.d_fake = float(d[count:].sum()) / count
        d[:count] -= 1  # the loss's gradient by the logit is D - 1 for a real state, and D for a fake
        self.recipe.discriminator.descend(both, tape, d / count * by_outputs)
        return outputs[:count]

    def _fooling_gradient(self, fake: np.ndarray) -> np.ndarray:
        """The gradient of the non-saturating loss, -log D(fake), by the fakes."""
        outputs, tape = self.recipe.discriminator.forward(fake)
        d, by_outputs = self.recipe.judge(outputs)
        return self.recipe.discriminator.input_gradient(fake, tape, (d - 1) / len(fake) * by_outputs)
