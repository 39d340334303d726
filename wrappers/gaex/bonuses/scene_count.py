"""A count of single pixels, for games whose screen is a still background with small things moving on it."""

import numpy as np

from gaex import _kernels
from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus, Steps
from gaex.features.images import TILED_PIXELS
from gaex.features.scenes import MOST_SCENES, Scenes

GREY_LEVELS = 8
RAREST = 6  # about as many pixels as a walking player newly covers in a step


class SceneCount(Bonus):
    """Pays for pixels that take a grey which they have not had in this scene and episode, by how rare that is.

    Such a pixel is worth 1/√n, where n counts all the frames that have shown it. A step earns β times the mean over its
    six rarest, so standing still and walking back earn nothing. It reads `tile_features`.

    Args:
        scenes: how many scenes it can tell apart. Each takes 62 kB, and 1.8 kB for each environment.
    """

    saved = ("scenes", "counts")
    reads = "tiles"
    needs_transitions = False
    sees_steps = True

    def __init__(self, feature_dim: int, *, beta: float = 0.015, seed: int = 0, scenes: int = MOST_SCENES) -> None:
        if feature_dim != TILED_PIXELS:
            raise InputError(
                f"SceneCount reads 42×42 pixels, not {feature_dim} features. "
                "Put TileFeatures under it: SceneCountBonus(TileFeatures(env))."
            )
        super().__init__(feature_dim, beta=beta, seed=seed)
        self.scenes = Scenes(scenes)
        self.counts = np.zeros(scenes * TILED_PIXELS * GREY_LEVELS, np.uint32)
        self.settings |= {"scenes": scenes}

    @property
    def learns(self) -> bool:
        return not self.frozen

    def new_memory(self, num_envs: int) -> np.ndarray:
        """A bit for each grey that each pixel of each scene has had."""
        return np.zeros((num_envs, *self.scenes.backgrounds.shape), np.uint8)

    def _before_paying(self, steps: Steps, memory: np.ndarray, teaches: bool) -> np.ndarray:
        frames = steps.after.clip(0, 255).astype(np.uint8)
        scenes = self.scenes.find(frames, teaches)
        return _kernels.new_pixels(frames, scenes, steps.env, memory, self.counts, RAREST, teaches)

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        return _kernels.pixel_rarity(codes, self.counts)

    def statistics(self) -> dict[str, float]:
        return {"scenes": len(self.scenes)}
