"""Bonuses for vector environments, with one core for all sub-environments."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import BONUSES
from gaex.wrappers.vector.steps import Step, StepWrapper, arrived, declared, final_info, final_observations
from gaex.wrappers.visits import Payer, Visits, with_actions

_REPORTED = ("intrinsic_reward", "extrinsic_reward")


class VectorVisits(Visits):
    """The row that each environment's step gives a bonus."""

    def __init__(self, envs: VectorEnv) -> None:
        self._space = envs.single_observation_space
        super().__init__(self._space, declared(envs, "feature_dim"))
        self._before = np.zeros((envs.num_envs, self.width), np.float32)

    def begin(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> None:
        self._before[which] = self(observations, info)[which]

    def rows(self, bonus: Bonus, actions: Any, step: Step, ended: np.ndarray) -> np.ndarray:
        observations, info = step[0], step[4]
        rows = self(observations, info)
        if bonus.state_action:
            rows, self._before = with_actions(self._before, actions), rows.copy()
        elif not self.flatten:
            rows = arrived(info, "features", ended)
        elif "final_obs" in info and ended.any():
            rows = rows.copy()
            rows[ended] = self.flatten(final_observations(info, ended, self._space))
        return rows


class AddBonus(Payer, StepWrapper):
    """`gaex.AddBonus` for a vector environment, in any autoreset mode. A step that only resets earns 0."""

    _visits: VectorVisits

    def __init__(self, env: VectorEnv, core: Bonus, *, extrinsic_weight: float = 1.0, frozen: bool = False) -> None:
        StepWrapper.__init__(self, env)
        self._take(core, extrinsic_weight, frozen, VectorVisits(env), env.single_action_space)

    def after_reset(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> Any:
        self._visits.begin(observations, info, which)
        return observations

    def after_step(self, actions: Any, step: Step, ended: np.ndarray) -> Step:
        observations, rewards, terminated, truncated, info = step
        rows, real = self._visits.rows(self.bonus, actions, step, ended), ~self.restarting
        bonuses = np.zeros(self.num_envs)
        bonuses[real] = self._earn(rows if real.all() else rows[real])
        for key in _REPORTED:
            if key in info.get("final_info", ()):  # from a bonus inside the sub-environments
                info[key] = np.where(ended, info["final_info"][key], info.get(key, 0.0))
        rewards = self._pay(rewards.astype(np.float64), bonuses, info)
        for key in _REPORTED:
            info[f"_{key}"] = real
            if self.same_step and ended.any():
                final_info(info, ended).update({key: info[key] * ended, f"_{key}": ended})
        return observations, rewards, terminated, truncated, info


class _NamedBonus(AddBonus):
    name: str

    def __init__(self, env: VectorEnv, *, extrinsic_weight: float = 1.0, frozen: bool = False, **options: Any) -> None:
        StepWrapper.__init__(self, env)
        core = BONUSES[self.name].build(VectorVisits(env).width, **options)
        super().__init__(env, core, extrinsic_weight=extrinsic_weight, frozen=frozen)


class GAEXBonus(_NamedBonus):
    """`gaex.GAEXBonus` for a vector environment."""

    name = "gaex"


class RNDBonus(_NamedBonus):
    """`gaex.RNDBonus` for a vector environment."""

    name = "rnd"


class SimHashBonus(_NamedBonus):
    """`gaex.SimHashBonus` for a vector environment."""

    name = "simhash"


class StateCountBonus(_NamedBonus):
    """`gaex.StateCountBonus` for a vector environment."""

    name = "count"


class LearnedHashBonus(_NamedBonus):
    """`gaex.LearnedHashBonus` for a vector environment."""

    name = "learned-hash"


class PixelRNDBonus(_NamedBonus):
    """`gaex.PixelRNDBonus` for a vector environment."""

    name = "pixel-rnd"


class ConstantBonus(_NamedBonus):
    """`gaex.ConstantBonus` for a vector environment."""

    name = "constant"
