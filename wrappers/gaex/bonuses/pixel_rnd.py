"""Random network distillation on pixels."""

from typing import Any

import numpy as np
import torch

from gaex._core.checks import require_count
from gaex._core.optimizers import make_optimizer
from gaex.bonuses.parts.convolutional import as_images, convolutions, pick_device, require_pixels, seeded, training
from gaex.bonuses.parts.scaling import PseudoCount, Standardizer
from gaex.bonuses.parts.trained import TrainedBonus, lifelong_memory, squared_norms
from gaex.features.images import from_pixels, to_pixels

_SIZE_STEP = 512


class PixelRND(TrainedBonus):
    """`RND` with convolutional networks, on `pixel_features`.

    Args:
        train_every: observed rows between updates.
    """

    saved = (*TrainedBonus.saved, "standardize", "target", "predictor", "optimizer", "pseudo_count")
    reads = "pixels"

    def __init__(
        self, feature_dim: int, *, beta: float = 1.0, seed: int = 0, train_every: int = 256, device: str = "auto"
    ) -> None:
        require_pixels("PixelRND", feature_dim)
        super().__init__(feature_dim, beta=beta, seed=seed)
        self.schedule(require_count("train_every", train_every), lifelong_memory(feature_dim, np.uint8), recent=256)
        self.device = pick_device(device)
        self.target, self.predictor = (seeded(convolutions, self.rng, self.device) for _ in range(2))
        self.target.requires_grad_(False)
        self.optimizer = make_optimizer("adam", self.predictor, 3e-4, 1e-8)
        self.standardize, self.pseudo_count = Standardizer(feature_dim, 5.0), PseudoCount()

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return to_pixels(rows)

    def _errors(self, pixels: Any) -> torch.Tensor:
        images = as_images(self.standardize(from_pixels(pixels)), self.device)
        return squared_norms(self.predictor(images) - self.target(images))

    @torch.no_grad()
    def novelty(self, codes: Any) -> Any:
        if isinstance(codes, np.ndarray):
            return self.pseudo_count(self._errors(codes).numpy(force=True))
        # A GPU tunes its convolutions anew for each size of batch, so the sizes are kept few.
        padded = torch.nn.functional.pad(codes, (0, 0, 0, -len(codes) % _SIZE_STEP))
        return self.pseudo_count(self._errors(padded)[: len(codes)]).to(codes.device)

    @property
    def centre(self) -> float:
        return self.pseudo_count.average

    def train(self, block: np.ndarray) -> None:
        self.standardize.update(block)
        batch = self.new_and_old()
        with training():
            errors = self._errors(batch)
            self.optimizer.zero_grad()
            errors.mean().backward()
            self.optimizer.step()
        self.pseudo_count.update(
            errors.numpy(force=True), self.memory.added, lambda: self._errors(batch).numpy(force=True)
        )
