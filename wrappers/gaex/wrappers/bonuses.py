"""Bonuses for a single environment."""

import os
from copy import copy
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import RecordConstructorArgs

from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import BONUSES
from gaex.bonuses.tracker import ONLY_ENV
from gaex.wrappers.features import declared, reader_of
from gaex.wrappers.hosts import PRIVATE_COPIES, Callers, refuse_hosts_that_lose_the_bonus
from gaex.wrappers.paying import DEATH_STEPS, Payer
from gaex.wrappers.scores import KeepScore

_SHARED_CORES: WeakKeyDictionary[Any, dict[str, Bonus]] = WeakKeyDictionary()  # by vector environment, and options


class AddBonus(Payer, gym.Wrapper, RecordConstructorArgs):
    """Shows each step to a bonus core, `env.bonus`, and adds its score to the reward.

    The reward is `extrinsic_weight * info["extrinsic_reward"] + info["intrinsic_reward"]`. The game's score so far,
    without any bonus, is `info["true_score"]`.

    Args:
        frozen: pay the bonus here without teaching it, while other environments may go on teaching it.
        death_steps: under an episodic `GAEX` or a standard score, a termination without a positive reward costs as
            much as this many steps on which nothing is new. 1 / (1 - gamma) suits a learner's discount.
    """

    def __init__(
        self,
        env: gym.Env,
        core: Bonus,
        *,
        extrinsic_weight: float = 1.0,
        frozen: bool = False,
        death_steps: float = DEATH_STEPS,
    ) -> None:
        RecordConstructorArgs.__init__(
            self,
            core=core,
            extrinsic_weight=extrinsic_weight,
            frozen=frozen,
            death_steps=death_steps,
            _disable_deepcopy=True,
        )
        self._reader = reader_of(env)
        self._weigh(extrinsic_weight, death_steps)
        self._take(core, frozen, self._reader.width, 1, env.action_space)
        gym.Wrapper.__init__(self, env if declared(env, "keeps_score") else KeepScore(env))
        self.bonuses_stacked = 1 + (declared(env, "bonuses_stacked") or 0)
        if compute_reward := declared(env, "compute_reward"):
            self.compute_reward = partial(self._relabel, compute_reward)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """While the bonus learns, the same seed and actions need not earn the same rewards."""
        spec = super().spec
        if spec is not None and not (self.frozen or self.bonus.frozen):
            spec = copy(spec)
            spec.nondeterministic = True
        return spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if not self.frozen:
            refuse_hosts_that_lose_the_bonus()
            if self.bonus._process != os.getpid() and self.bonus.learns and Callers().in_worker:
                raise InputError(PRIVATE_COPIES)
        observation, info = self.env.reset(seed=seed, options=options)
        if self._tracker.whole_steps:
            self._tracker.begin(ONLY_ENV, self._reader.read(observation, info))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        bonus = self._tracker.pay(ONLY_ENV, action, self._reader.read(observation, info)).item()
        if terminated:
            bonus -= self._end_cost(float(reward), info)
        if self._tracker.parts:
            info["intrinsic_parts"] = self._parts_of(0)
        return observation, self._pay(float(reward), bonus, info), terminated, truncated, info


class NamedBonus(AddBonus):
    """`AddBonus` with a new core, which takes any further options.

    The environments of one `SyncVectorEnv` or `DummyVecEnv` share theirs.
    """

    core_name: str  # in `BONUSES`

    def __init__(
        self,
        env: gym.Env,
        *,
        extrinsic_weight: float = 1.0,
        frozen: bool = False,
        death_steps: float = DEATH_STEPS,
        **options: Any,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, extrinsic_weight=extrinsic_weight, frozen=frozen, death_steps=death_steps, **options
        )
        entry = BONUSES[self.core_name].on_pixels(declared(env, "gives_pixels"))
        core = entry.build(reader_of(env).width, env.action_space, **options)
        callers = Callers()
        if core.learns and not frozen and callers.building_workers:
            raise InputError(PRIVATE_COPIES)
        if (vector := callers.vector_being_built) is not None:
            # Programs give each environment a seed of its own, and mean the same bonus.
            same = repr((core.settings, {**options, "seed": None}, frozen, declared(env, "bonuses_stacked")))
            core = _SHARED_CORES.setdefault(vector, {}).setdefault(same, core)
        super().__init__(env, core, extrinsic_weight=extrinsic_weight, frozen=frozen, death_steps=death_steps)
