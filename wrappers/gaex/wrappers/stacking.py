"""Frame stacks."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import FrameStackObservation

from gaex._core.checks import require_count


class FrameStack(FrameStackObservation):
    """Gymnasium's frame stack, made safe for environments that reuse their observation array."""

    def __init__(self, env: gym.Env, size: int = 4) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, size=size)
        super().__init__(env, require_count("size", size))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        result = super().reset(seed=seed, options=options)
        self.obs_queue = deepcopy(self.obs_queue)
        return result

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        result = super().step(action)
        self.obs_queue[-1] = deepcopy(self.obs_queue[-1])
        return result
