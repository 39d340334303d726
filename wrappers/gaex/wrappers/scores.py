"""Keeping the true score of a game, whatever is done to its rewards further out, and whoever counts them."""

import sys
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from gaex.wrappers.hosts import Callers


class ScoredInfo(dict):
    """The info of a step, which knows the game's true score so far, `info["true_score"]`.

    Monitors further out add up rewards that hold a bonus or were clipped, and write the sum to `info["episode"]`.
    This corrects what they write, and drops it where only a life has ended.
    """

    length = 0  # of the game so far
    game_goes_on = False

    def __setitem__(self, key: Any, value: Any) -> None:
        if key == "episode" and isinstance(value, dict):
            if self.game_goes_on:
                return
            # In place, since a monitor may go on to write its own dictionary to a file.
            value.update(self.get("episode", ()), r=self["true_score"], l=self.length)
        elif key == "terminal_observation" and "episode" not in self:
            self["episode"] = {}  # Stable-Baselines3 has seen the episode end, so a wrapper further out has cut it
        super().__setitem__(key, value)

    def adopt_report(self) -> None:
        """Takes the score from a monitor further in, which is nearer to the game."""
        self.update(true_score=float(self["episode"]["r"]))
        self.length = int(self["episode"]["l"])

    def copy(self) -> ScoredInfo:
        twin = ScoredInfo(self)
        twin.length, twin.game_goes_on = self.length, self.game_goes_on
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return ScoredInfo, (dict(self),), vars(self)


class KeepScore(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Counts the rewards that pass it into `info["true_score"]`, and does a `Monitor`'s job for Stable-Baselines3.

    Args:
        report: names in the info to add to `info["episode"]` when a game ends. With None, that entry is written
            only for Stable-Baselines3.
    """

    keeps_score = True

    def __init__(self, env: gym.Env, report: Sequence[str] | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, report=report)
        gym.Wrapper.__init__(self, env)
        self._report, self._reports = report, False
        self._counted_below = env.has_wrapper_attr("episode_returns")
        self._time_limit: Any = None
        self._score, self._length = 0.0, 0
        self._games: list[tuple[float, int]] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self._score, self._length = 0.0, 0
        if self._report is not None or "stable_baselines3" in sys.modules:
            callers = Callers()
            # Gymnasium's counter refuses an info that already has a report. It will write one, which is corrected.
            counted_outside = callers.resetting(RecordEpisodeStatistics) is not None
            self._reports = (self._report is not None or callers.under_sb3) and not counted_outside
            self._time_limit = callers.resetting(TimeLimit)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, plain_info = self.env.step(action)
        self._score += float(reward)
        info = ScoredInfo(plain_info, true_score=self._score)
        info.length = self._length = self._length + 1
        if terminated or truncated or (self._time_limit is not None and self._is_cut_outside()):
            self._end(info)
        return observation, reward, terminated, truncated, info

    def _is_cut_outside(self) -> bool:
        return self._time_limit._elapsed_steps + 1 >= self._time_limit._max_episode_steps

    def _end(self, info: ScoredInfo) -> None:
        if self._counted_below and "episode" in info:
            info.adopt_report()
        elif self._counted_below and info.get("lives", 0) > 0:
            info.game_goes_on = True
        elif self._reports:
            info["episode"] = {name: info[name] for name in self._report or () if name in info}
        if self._reports and not info.game_goes_on:
            self._games.append((info["true_score"], info.length))

    def get_episode_rewards(self) -> list[float]:
        return [score for score, _ in self._games]

    def get_episode_lengths(self) -> list[int]:
        return [length for _, length in self._games]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Stable-Baselines3 believes `info["episode"]` only if `isinstance` finds its `Monitor` among the wrappers."""
        return getattr(sys.modules.get("stable_baselines3.common.monitor"), "Monitor", KeepScore)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (KeepScore,), vars(self)
