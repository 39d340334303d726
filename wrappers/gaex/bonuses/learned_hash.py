"""The learned hash of Tang et al. (2017): an autoencoder's binary code, reduced by SimHash."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from gaex._core.checks import require_count, require_flag
from gaex._core.optimizers import make_optimizer
from gaex._core.precision import fast_bfloat16, reduced_precision
from gaex._core.transfer import upload
from gaex.bonuses.counts import EXACT_CELLS, CellCount, Planes
from gaex.bonuses.parts.convolutional import as_images, pick_device, require_pixels, seeded, training
from gaex.bonuses.parts.trained import lifelong_memory
from gaex.bonuses.parts.visits import exact_keys
from gaex.features.images import from_pixels, to_pixels

CODE_UNITS = 256
GREY_LEVELS = 64
NOISE = 0.3
BINARY_PENALTY = 10.0
LABEL_SMOOTHING = 0.003
_CONVOLUTIONAL = 7  # the encoder's layers before its first dense one
_MOST_KNOWN = 2**18


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 96, 6, 2),  # from 52×52 to 24×24
            nn.ReLU(),
            nn.Conv2d(96, 96, 6, 2),  # to 10×10
            nn.ReLU(),
            nn.Conv2d(96, 96, 6, 2, padding=2),  # to 5×5
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(96 * 5 * 5, 1024),
            nn.ReLU(),
            nn.Linear(1024, CODE_UNITS),
            # Frames of one game are nearly alike, and without this every unit saturates the same way for all.
            nn.BatchNorm1d(CODE_UNITS, eps=1e-8),
            nn.Sigmoid(),
        )
        self.decoder = nn.Sequential(
            nn.Linear(CODE_UNITS, 1024),
            nn.ReLU(),
            nn.Linear(1024, 96 * 5 * 5),
            nn.ReLU(),
            nn.Unflatten(1, (96, 5, 5)),
            nn.ConvTranspose2d(96, 96, 6, 2, padding=2),
            nn.ReLU(),
            nn.ConvTranspose2d(96, 96, 6, 2),
            nn.ReLU(),
            nn.ConvTranspose2d(96, GREY_LEVELS, 6, 2),
        )
        self.to(memory_format=torch.channels_last)

    def code(self, images: torch.Tensor, bfloat16: bool) -> torch.Tensor:
        # The dense layers stay in float32, or their rounding would drown what tells two frames apart.
        with reduced_precision(images.device, bfloat16):
            maps = self.encoder[:_CONVOLUTIONAL](images)
        return self.encoder[_CONVOLUTIONAL:](maps.float())

    def loss(self, images: torch.Tensor, levels: torch.Tensor, noise: torch.Tensor, bfloat16: bool) -> torch.Tensor:
        """The negative log-likelihood of each image, plus the penalty that drives the code to 0 or 1."""
        code = self.code(images, bfloat16)
        with reduced_precision(images.device, bfloat16):
            logits = self.decoder(code + noise)
        logits, levels = logits.permute(0, 2, 3, 1).flatten(0, 2).float(), levels.flatten()  # a row for each pixel
        surprise = nn.functional.cross_entropy(logits, levels, reduction="sum", label_smoothing=LABEL_SMOOTHING)
        return surprise / len(images) + BINARY_PENALTY * torch.minimum(code, 1 - code).square().mean()


class LearnedHash(CellCount):
    """Counts frames, from `pixel_features`, by an autoencoder's code.

    The autoencoder trains seldom, because each round moves some frames to new cells.

    Args:
        bits: the length of the SimHash that the code is reduced to.
        first_training, retrain_every: observed rows before the first round of training, and between rounds.
        updates, batch_size: the size of a round.
        bfloat16: run the convolutions in bfloat16, as is the default where the hardware has it. Cells depend on this.
    """

    saved = ("counts", "planes", "memory", "autoencoder", "optimizer", "loss")
    reads = "pixels"

    def __init__(
        self,
        feature_dim: int,
        *,
        beta: float = 0.01,
        seed: int = 0,
        bits: int = 64,
        first_training: int = 10_000,
        retrain_every: int = 300_000,
        updates: int = 500,
        batch_size: int = 32,
        exact_cells: int = EXACT_CELLS,
        state_action: bool = False,
        device: str = "auto",
        bfloat16: bool | None = None,
    ) -> None:
        require_pixels("LearnedHash", feature_dim)
        super().__init__(feature_dim, beta=beta, seed=seed, exact_cells=exact_cells, state_action=state_action)
        self.first_training = require_count("first_training", first_training)
        self.retrain_every = require_count("retrain_every", retrain_every)
        self.updates = require_count("updates", updates)
        self.batch_size = require_count("batch_size", batch_size, 2, 2**16)
        self.device = pick_device(device)
        self.bfloat16 = fast_bfloat16(self.device) if bfloat16 is None else require_flag("bfloat16", bfloat16)
        self._left_open = ["bfloat16"] if bfloat16 is None else []
        self.settings |= {"bits": bits, "bfloat16": self.bfloat16 or None}  # files in float32 may have no such setting
        self.planes = Planes(CODE_UNITS, bits, 0.0, self.rng)
        self.memory = lifelong_memory(feature_dim, np.uint8)
        self.autoencoder = seeded(Autoencoder, self.rng, self.device).eval()
        self.optimizer = make_optimizer("adam", self.autoencoder, 3e-4, 1e-8)
        self.loss = 0.0
        self._known: dict[int, bytes] = {}  # the cells of frames, by fingerprint: games repeat many frames exactly

    def cells(self, states: np.ndarray) -> np.ndarray:
        keys = exact_keys(states).tolist()
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        unknown = {key: row for row, key in enumerate(keys) if key not in self._known}
        if unknown:
            self._known.update(zip(unknown, map(bytes, self._hashed(states[list(unknown.values())])), strict=True))
        cells = np.frombuffer(b"".join(self._known[key] for key in keys), np.uint8)
        return cells.reshape(len(keys), len(self.planes.offsets) // 8)

    @torch.no_grad()
    def _hashed(self, states: np.ndarray) -> np.ndarray:
        images = as_images(states, self.device)
        code = torch.cat([self.autoencoder.code(chunk, self.bfloat16) for chunk in images.split(256)])
        return self.planes.sides((2 * code.round() - 1).numpy(force=True))

    def rows_until_refit(self) -> int:
        since = self.memory.added - self.first_training
        return -since if since < 0 else self.retrain_every - since % self.retrain_every

    def remember(self, rows: np.ndarray) -> None:
        self.memory.add(to_pixels(rows[:, : self.feature_dim]), self.rng)

    def refit(self) -> None:
        with training():
            self.autoencoder.train()
            for _ in range(self.updates):
                pixels = self.memory.sample(self.batch_size, self.rng)
                levels = as_images(pixels // (256 // GREY_LEVELS), self.device)[:, 0].long()
                noise = self.rng.uniform(-NOISE, NOISE, (self.batch_size, CODE_UNITS)).astype(np.float32)
                images = as_images(from_pixels(pixels), self.device)
                loss = self.autoencoder.loss(images, levels, upload(noise, self.device), self.bfloat16)
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
            self.autoencoder.eval()
        self.loss = loss.item()
        self._known.clear()

    def _take_on(self, state: Mapping[str, Any]) -> None:
        self.settings["bfloat16"] = state["settings"].get("bfloat16")
        self.bfloat16 = bool(self.settings["bfloat16"])
        self._known.clear()
        super()._take_on(state)

    def statistics(self) -> dict[str, float]:
        return super().statistics() | {"autoencoder_loss": self.loss}
