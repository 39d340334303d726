"""Learning episodes inside whole games."""

from typing import Any

import gymnasium as gym

from gaex._core.checks import require_count
from gaex.wrappers.stacking import FrameStack

FRAME_SIDE = 84
FRAME_SKIP = 4
STACK_DEPTH = 4


def require_frame_skip(frame_skip: int) -> int:
    return require_count("frame_skip", frame_skip, 2, 60)


class LearningEpisodes(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Clips rewards, and ends the episode at `info["life_lost"]` while the game goes on.

    `info["score"]` is the game's unclipped score so far. When the game ends, `info["episode"]` holds that
    score as "r", and its length as "l".
    """

    scores_games = True  # a monitor outside would replace these scores with clipped ones of single lives

    def __init__(self, env: gym.Env, episodic_life: bool = True, clip_rewards: bool = True) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, episodic_life=episodic_life, clip_rewards=clip_rewards)
        super().__init__(env)
        self._episodic_life, self._clip_rewards = episodic_life, clip_rewards
        self._score, self._length = 0.0, 0
        self._next_life: tuple[Any, dict] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        next_life, self._next_life = self._next_life, None
        if next_life is not None and seed is None:
            return next_life
        self._score, self._length = 0.0, 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        frame, points, terminated, truncated, info = self.env.step(action)
        reward = float(points)
        self._score += reward
        self._length += 1
        info["score"] = self._score
        self._next_life = None
        if terminated or truncated:
            info["episode"] = {"r": self._score, "l": self._length}
            info["episode"] |= {name: info[name] for name in ("furthest", "stages") if name in info}
        elif self._episodic_life and info["life_lost"]:
            self._next_life = (frame.copy(), {**info, "life_lost": False})
        terminated = terminated or (self._episodic_life and info["life_lost"])
        return (frame, min(max(reward, -1.0), 1.0) if self._clip_rewards else reward, terminated, truncated, info)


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
    return FrameStack(LearningEpisodes(env, episodic_life, clip_rewards), STACK_DEPTH)
