"""Finding the features of a state."""

from typing import Any

import gymnasium as gym
import numpy as np

from gaex.features.flattening import Flattener


class FeatureReader:
    """Reads `info["features"]` if a wrapper declares their width, `feature_dim`. Else it flattens the observation."""

    def __init__(self, observation_space: gym.Space, feature_dim: int | None) -> None:
        self.flatten = Flattener(observation_space) if feature_dim is None else None
        self.width: int = self.flatten.width if self.flatten else feature_dim or 0

    def read(self, observations: Any, info: dict[str, Any]) -> np.ndarray:
        """[N, width] from one observation or a batch."""
        if self.flatten is not None:
            return self.flatten(observations)
        features = np.asarray(info["features"])
        return features.reshape(-1, features.shape[-1])
