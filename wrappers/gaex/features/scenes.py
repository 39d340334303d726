"""Telling a game's scenes apart, from its frames alone."""

import numpy as np

from gaex import _kernels
from gaex._core.checks import require_count
from gaex._core.state import Stateful
from gaex.features.images import TILED_PIXELS

MOST_SCENES = 256  # a scene's number takes one byte


class Scenes(Stateful):
    """Sorts tiled frames by their nearest background. A frame that is far from all of them founds a scene.

    A background is each pixel's most common value in the scene's first frames, so it leaves out whatever moves. Once
    there are `capacity` scenes, every frame joins the nearest.
    """

    REACH = 160  # unlike pixels, or 9% of a frame. At 70, a room splits by where its sprites stand
    MOST_VOTERS = 2000  # after so many frames a background is fixed, so that what was learned on it stays true

    saved = ("backgrounds", "leads", "voters")

    def __init__(self, capacity: int = MOST_SCENES) -> None:
        require_count("scenes", capacity, most=MOST_SCENES)
        self.backgrounds = np.zeros((capacity, TILED_PIXELS), np.uint8)
        self.leads = np.zeros((capacity, TILED_PIXELS), np.int16)
        self.voters = np.zeros(capacity, np.int16)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.voters))

    def find(self, frames: np.ndarray, learns: bool) -> np.ndarray:
        """The scene, uint8 [N], of each of the frames, uint8 [N, 1764]."""
        return _kernels.find_scenes(
            frames, self.backgrounds, self.leads, self.voters, self.REACH, self.MOST_VOTERS, learns
        )
