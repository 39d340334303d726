"""How a bonus becomes part of a reward. The single, vector and Stable-Baselines3 wrappers share this."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core import storage
from gaex._core.checks import InputError, require_flag, require_number
from gaex.bonuses.base import Bonus
from gaex.bonuses.tracker import Tracker

DEATH_STEPS = 100  # the horizon of the usual discount, 0.99


class Payer:
    """What every form of `AddBonus` is made of."""

    extrinsic_weight: float
    """The weight of the environment's reward."""
    death_steps: float
    """A termination without a positive reward costs as much as this many steps on which nothing is new."""

    def _take(self, core: Bonus, frozen: bool, width: int, num_envs: int, actions: gym.Space) -> None:
        if not isinstance(core, Bonus):
            raise TypeError(f"A bonus core such as GAEX({width}) is needed, not {core!r}")
        if core.feature_dim != width:
            raise InputError(f"The environment has {width} features, and the bonus was built for {core.feature_dim}")
        self._tracker = Tracker(core, num_envs, actions, frozen=require_flag("frozen", frozen))

    def _weigh(self, extrinsic_weight: float, death_steps: float) -> None:
        self.extrinsic_weight = require_number("extrinsic_weight", extrinsic_weight)
        self.death_steps = require_number("death_steps", death_steps, 0)

    @property
    def bonus(self) -> Bonus:
        """The core."""
        return self._tracker.bonus

    @property
    def frozen(self) -> bool:
        """While true, this wrapper pays the bonus without teaching it."""
        return self._tracker.frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self._tracker.frozen = frozen

    def _end_cost(self, reward: Any, info: dict[str, Any]) -> Any:
        """What a termination takes off the bonus. If it were free, it would be a way out of familiar places."""
        if not self.bonus.centred_on_recent_steps:
            return 0.0
        is_death = self.extrinsic_weight * (reward - info.get("intrinsic_reward", 0.0)) <= 0
        return is_death * self.death_steps * self.bonus.beta * self.bonus.centre

    def _pay(self, reward: Any, bonus: Any, info: dict[str, Any]) -> Any:
        """Reports both parts in `info`. Where bonuses are stacked, those below count as intrinsic too."""
        if "intrinsic_reward" not in info:
            info |= {"extrinsic_reward": reward, "intrinsic_reward": bonus}
            return self.extrinsic_weight * reward + bonus
        below = info["intrinsic_reward"]
        info.setdefault("extrinsic_reward", reward - below)
        info["intrinsic_reward"] = below + bonus
        return self.extrinsic_weight * (reward - below) + below + bonus

    def _parts_of(self, row: int) -> dict[str, float]:
        return {name: float(values[row]) for name, values in self._tracker.parts.items()}

    def _relabel(self, compute_reward: Callable[..., Any], achieved_goal: Any, desired_goal: Any, infos: Any) -> Any:
        """A goal environment's `compute_reward`, with the bonus that each step earned. Hindsight replay calls it."""
        single = isinstance(infos, Mapping)
        each = [infos] if single else list(np.ravel(infos))
        if not all(isinstance(info, Mapping) and "intrinsic_reward" in info for info in each):
            raise InputError(
                "A reward that is computed again would lose its bonus, which only the step's info holds. For "
                "Stable-Baselines3's HerReplayBuffer, pass replay_buffer_kwargs={'copy_info_dict': True}."
            )
        bonuses = np.array([info["intrinsic_reward"] for info in each])
        unpaid = [{**info, "intrinsic_reward": 0.0} for info in each]  # or a stacked bonus would add it too
        rewards = compute_reward(achieved_goal, desired_goal, unpaid[0] if single else np.array(unpaid))
        return self.extrinsic_weight * rewards + bonuses.reshape(np.shape(rewards))

    def state_dict(self) -> dict[str, Any]:
        """The core's state, and the memory of the episodes under way."""
        return {"bonus": self.bonus.state_dict(), "episodes": self._tracker.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes on what `state_dict` gave, or raises and stays as it was."""
        before = self._tracker.state_dict()
        try:
            self._tracker.load_state_dict(state["episodes"])
            self.bonus.load_state_dict(state["bonus"])
        except Exception:
            self._tracker.load_state_dict(before)
            raise

    def save(self, path: str | Path) -> None:
        """Writes `state_dict` to a file."""
        storage.save(path, "wrapper", self.state_dict())

    def load(self, path: str | Path) -> None:
        """Takes on a file that `save` wrote, in order to carry on in mid-episode."""
        storage.load_into(self, path, "wrapper")
