"""Bonuses for vector environments, with one core for all sub-environments."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import BONUSES
from gaex.wrappers.paying import DEATH_STEPS, Payer
from gaex.wrappers.vector.features import VectorReader
from gaex.wrappers.vector.steps import Step, StepWrapper, declared, final_info

_REPORTED = ("intrinsic_reward", "extrinsic_reward", "true_score")


class AddBonus(Payer, StepWrapper):
    """`gaex.AddBonus` for a vector environment, in any autoreset mode. A step that only resets earns 0."""

    def __init__(
        self,
        env: VectorEnv,
        core: Bonus,
        *,
        extrinsic_weight: float = 1.0,
        frozen: bool = False,
        death_steps: float = DEATH_STEPS,
    ) -> None:
        StepWrapper.__init__(self, env)
        self._reader, self._all, self._scores = VectorReader(env), np.arange(env.num_envs), np.zeros(env.num_envs)
        self._weigh(extrinsic_weight, death_steps)
        self._take(core, frozen, self._reader.width, env.num_envs, env.single_action_space)

    def after_reset(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> Any:
        self._scores[which] = 0
        if self._tracker.whole_steps:
            self._tracker.begin(self._all[which], self._reader.read(observations, info)[which])
        return observations

    def _earn(self, actions: Any, features: np.ndarray) -> np.ndarray:
        if self.same_step or not np.count_nonzero(self.restarting):
            return self._tracker.pay(self._all, actions, features).astype(np.float64)
        bonuses, real = np.zeros(self.num_envs), ~self.restarting
        if real.any():
            taken: Any = np.asarray(actions)[real] if self._tracker.reads_actions else None
            bonuses[real] = self._tracker.pay(self._all[real], taken, features[real])
        return bonuses

    def _parts_in(self, real: np.ndarray) -> dict[str, np.ndarray]:
        parts = {}
        for name, values in self._tracker.parts.items():
            parts[name], parts[f"_{name}"] = np.zeros(self.num_envs), real
            parts[name][real] = values if real.any() else 0
        return parts

    def after_step(self, actions: Any, step: Step, ended: np.ndarray) -> Step:
        observations, rewards, terminated, truncated, info = step
        bonuses = self._earn(actions, self._reader.arrived(step, ended))
        for key in _REPORTED if "final_info" in info else ():
            if key in info["final_info"]:  # from our wrappers further in
                info[key] = np.where(ended, info["final_info"][key], info.get(key, 0.0))
        if np.count_nonzero(terminated):
            bonuses -= terminated * self._end_cost(rewards, info)
        self._scores += rewards
        info.setdefault("true_score", self._scores.copy())
        rewards = self._pay(rewards.astype(np.float64), bonuses, info)

        real = ~self.restarting
        info.update(_intrinsic_reward=real, _extrinsic_reward=real, _true_score=real)
        if self._tracker.parts:
            info.update(intrinsic_parts=self._parts_in(real), _intrinsic_parts=real)
        fresh = ended if self.same_step else self.restarting
        if np.count_nonzero(fresh):
            self.after_reset(observations, info, fresh)
            for key in _REPORTED if self.same_step else ():
                final_info(info, ended).update({key: info[key] * ended, f"_{key}": ended})
        return observations, rewards, terminated, truncated, info


class NamedBonus(AddBonus):
    """`AddBonus` with a new core, which takes any further options."""

    core_name: str  # in `BONUSES`

    def __init__(
        self,
        env: VectorEnv,
        *,
        extrinsic_weight: float = 1.0,
        frozen: bool = False,
        death_steps: float = DEATH_STEPS,
        **options: Any,
    ) -> None:
        StepWrapper.__init__(self, env)
        entry = BONUSES[self.core_name].on_pixels(declared(env, "gives_pixels"))
        core = entry.build(VectorReader(env).width, env.single_action_space, **options)
        super().__init__(env, core, extrinsic_weight=extrinsic_weight, frozen=frozen, death_steps=death_steps)
