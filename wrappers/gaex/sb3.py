"""One bonus shared by all the environments of a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecMonitor, is_vecenv_wrapped
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import find_bonus
from gaex.wrappers.visits import Payer, Visits, with_actions


class VecBonus(Payer, VecEnvWrapper):
    """`gaex.AddBonus` for `DummyVecEnv` and `SubprocVecEnv`. Put `AbstractState` inside each environment.

    Stable-Baselines3 logs the true score: a monitor is added under the bonus unless one is there.

    Args:
        core: a bonus core, or the name of one, such as "gaex" or "simhash", which `options` then go to.
    """

    def __init__(
        self,
        venv: VecEnv,
        core: Bonus | str = "gaex",
        *,
        extrinsic_weight: float = 1.0,
        frozen: bool = False,
        **options: Any,
    ) -> None:
        def declares(name: str) -> bool:
            return venv.env_method("has_wrapper_attr", name, indices=0)[0]

        visits = Visits(venv.observation_space, venv.get_attr("feature_dim", 0)[0] if declares("feature_dim") else None)
        if isinstance(core, str):
            core = find_bonus(core).build(visits.width, **options)
        elif options:
            raise InputError(f"The options {options} need a bonus given by name, since this core is already built")
        self._take(core, extrinsic_weight, frozen, visits, venv.action_space)
        scored = declares("scores_games") or venv.env_is_wrapped(Monitor, 0)[0] or is_vecenv_wrapped(venv, VecMonitor)
        VecEnvWrapper.__init__(self, venv if scored else VecMonitor(venv))

    def _rows(self, observations: VecEnvObs, infos: Sequence[dict[str, Any]]) -> np.ndarray:
        if self._visits.flatten:
            return self._visits.flatten(observations).copy()
        return np.stack([info["features"] for info in infos])

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self._before = self._rows(observations, self.unwrapped.reset_infos)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        if self.bonus.state_action:
            rows = with_actions(self._before, self._actions)
            resets = self.unwrapped.reset_infos
            self._before = self._rows(observations, [resets[i] if dones[i] else infos[i] for i in range(len(dones))])
        else:
            rows = self._rows(observations, infos)
            for env in np.flatnonzero(dones):
                rows[env] = self._visits(infos[env]["terminal_observation"], infos[env])[0]
        paid = map(self._pay, rewards.tolist(), self._earn(rows).tolist(), infos)
        return observations, np.array(list(paid), np.float32), dones, infos
