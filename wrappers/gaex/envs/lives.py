"""Learning episodes inside whole games."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import require_count, require_flag
from gaex.wrappers.scores import KeepScore
from gaex.wrappers.stacking import FrameStack

FRAME_SIDE = 84
FRAME_SKIP = 4
STACK_DEPTH = 4


def require_frame_skip(frame_skip: int) -> int:
    return require_count("frame_skip", frame_skip, 2, 60)


@dataclass(frozen=True)
class LearningRules:
    """What a learner is told of a game's step. The methods take one game's values, or arrays of many."""

    episodic_life: bool
    clip_rewards: bool

    def __post_init__(self) -> None:
        require_flag("episodic_life", self.episodic_life)
        require_flag("clip_rewards", self.clip_rewards)

    def reward(self, points: Any) -> Any:
        return np.minimum(np.maximum(points, -1.0), 1.0) if self.clip_rewards else points

    def terminated(self, game_over: Any, life_lost: Any) -> Any:
        return game_over | life_lost if self.episodic_life else game_over


class LearningEpisodes(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Clips rewards, and ends the episode at `info["life_lost"]` while the game goes on. It goes around `KeepScore`."""

    def __init__(self, env: gym.Env, episodic_life: bool = True, clip_rewards: bool = True) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, episodic_life=episodic_life, clip_rewards=clip_rewards)
        super().__init__(env)
        self._rules = LearningRules(episodic_life, clip_rewards)
        self._next_life: tuple[Any, dict] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        next_life, self._next_life = self._next_life, None
        if next_life is not None and seed is None:
            return next_life
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        info: Any
        frame, points, game_over, truncated, info = self.env.step(action)
        terminated = self._rules.terminated(game_over, info["life_lost"])
        info.game_goes_on = terminated and not (game_over or truncated or "episode" in info)
        self._next_life = (frame.copy(), {**info, "life_lost": False}) if info.game_goes_on else None
        return frame, float(self._rules.reward(points)), terminated, truncated, info


def preprocess(game: type[gym.Env], episodic_life: bool, clip_rewards: bool, /, **options: Any) -> gym.Env:
    """Builds the game, with a spec from which `gym.make` can build it again, under Table 4's wrappers."""
    env = game(**options)
    env.spec = gym.envs.registration.EnvSpec(
        f"gaex/{game.__name__}-v0",
        entry_point=f"{game.__module__}:{game.__name__}",
        kwargs=options,
        order_enforce=False,
        disable_env_checker=True,
    )
    scored = KeepScore(env, report=("furthest", "stages"))
    return FrameStack(LearningEpisodes(scored, episodic_life, clip_rewards), STACK_DEPTH)
