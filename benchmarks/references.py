"""The kernels as a careful user would write them in NumPy and OpenCV, to be timed against."""

import cv2
import numpy as np


def abstract_state(stacks: np.ndarray) -> np.ndarray:
    features = np.empty((len(stacks), 148), np.float32)
    for row, stack in zip(features, stacks, strict=True):
        frames = stack.astype(np.float32)
        dynamics = frames[1] - frames[0]
        for i in range(2, len(frames)):
            dynamics = 0.8 * dynamics + (frames[i] - frames[i - 1])
        small = cv2.resize(dynamics, (42, 42), interpolation=cv2.INTER_AREA)
        row[:64] = cv2.resize(frames[0], (8, 8), interpolation=cv2.INTER_AREA).ravel()
        row[64:106], row[106:] = small.mean(axis=1), small.mean(axis=0)
    return features / 10


def bass(screens: np.ndarray, cell: int = 20, bins: int = 20) -> np.ndarray:
    count, height, width, _ = screens.shape
    tops, lefts = np.arange(0, height, cell), np.arange(0, width, cell)
    bands = np.stack([screens[:, top : top + cell].sum(axis=1, dtype=np.uint16) for top in tops], axis=1)
    sums = np.add.reduceat(bands, lefts, axis=2, dtype=np.int32)
    areas = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))[..., None]
    return np.minimum(bins * sums // (255 * areas), bins - 1).reshape(count, -1).astype(np.float32)


class SimHash:
    def __init__(self, feature_dim: int, bits: int) -> None:
        self.planes = np.random.default_rng(0).standard_normal((feature_dim, bits), np.float32)
        self.counts: dict[bytes, int] = {}

    def _keys(self, features: np.ndarray) -> list[bytes]:
        return [code.tobytes() for code in np.packbits(features @ self.planes > 0, axis=1)]

    def observe(self, features: np.ndarray) -> None:
        for key in self._keys(features):
            self.counts[key] = self.counts.get(key, 0) + 1

    def score(self, features: np.ndarray) -> np.ndarray:
        return 0.1 / np.sqrt([self.counts.get(key, 1) for key in self._keys(features)])
