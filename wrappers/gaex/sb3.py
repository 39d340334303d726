"""One bonus shared by all the environments of a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecMonitor, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import find_bonus
from gaex.features.extractors import IMAGE_EXTRACTORS
from gaex.features.flattening import Flattener, has_image
from gaex.wrappers.hosts import refuse_hosts_that_lose_the_bonus
from gaex.wrappers.paying import DEATH_STEPS, Payer
from gaex.wrappers.sb3_layer import VecLayer, layers
from gaex.wrappers.scores import ScoredInfo

__all__ = ["VecBonus"]


def _declared(venv: VecEnv, name: str) -> Any:
    # Asking first, because a missing attribute would end a SubprocVecEnv's workers.
    return venv.get_attr(name, 0)[0] if venv.env_method("has_wrapper_attr", name, indices=0)[0] else None


class _Reader:
    """Finds the features of a `VecEnv`: those that its environments declare, or else those of its observations."""

    def __init__(self, venv: VecEnv, reads: str) -> None:
        space, width, own_stack = venv.observation_space, _declared(venv, "feature_dim"), _declared(venv, "stack_size")
        stack = next((layer.stacked_obs.n_stack for layer in layers(venv) if isinstance(layer, VecFrameStack)), None)
        if width and stack and not own_stack and _declared(venv, "sees_motion"):
            width, reads = None, "state"  # inside the environments, AbstractState has no stack to find motion in
        self._zero_padded = stack is not None
        self._extract = self._flatten = None
        if width is None and (has_image(space) or _declared(venv, "sees_motion")):
            self._extract = IMAGE_EXTRACTORS[reads](space, stack_size=stack or own_stack)
            width = self._extract.width
        elif width is None:
            self._flatten = Flattener(space)
            width = self._flatten.width
        self.width: int = width

    def __call__(self, observations: Any, infos: Sequence[dict[str, Any]], ages: np.ndarray) -> np.ndarray:
        """A new array [N, width], from one observation or a batch."""
        if self._flatten:
            return self._flatten(observations).copy()
        if self._extract:
            return self._extract(observations, {}, ages if self._zero_padded else None)
        return np.stack([info["features"] for info in infos])


class VecBonus(Payer, VecLayer):
    """`gaex.AddBonus` for a `VecEnv`. Images get the features that the core reads, from the stacked observation.

    Stable-Baselines3 logs the true score, wherever its monitors lie. Around a `VecNormalize`, the bonus goes under
    that wrapper, and `venv` itself is returned: off-policy learners store only the rewards that pass through it.

    Args:
        core: a bonus core, or the name of one, such as "gaex" or "simhash", which `options` then go to.
    """

    def __new__(cls, venv: VecEnv | None = None, *args: Any, **options: Any) -> Any:
        normalizers = [layer for layer in layers(venv) if isinstance(layer, VecNormalize)]
        if not normalizers:
            return super().__new__(cls)
        normalizers[-1].venv = cls(normalizers[-1].venv, *args, **options)
        return venv

    def __init__(
        self,
        venv: VecEnv,
        core: Bonus | str = "gaex",
        *,
        extrinsic_weight: float = 1.0,
        frozen: bool = False,
        death_steps: float = DEATH_STEPS,
        **options: Any,
    ) -> None:
        if not isinstance(venv, VecEnv):
            raise TypeError(f"VecBonus needs a VecEnv, such as make_vec_env gives. For {venv}, use gaex.GAEXBonus.")
        if isinstance(core, str):
            entry = find_bonus(core).on_pixels(_declared(venv, "gives_pixels"))
            self._read = _Reader(venv, entry.reads)
            core = entry.build(self._read.width, venv.action_space, **options)
        elif options:
            raise InputError(f"The options {options} need a bonus given by name, since this core is already built")
        else:
            self._read = _Reader(venv, getattr(core, "reads", "state"))
        self._weigh(extrinsic_weight, death_steps)
        self._take(core, frozen, self._read.width, venv.num_envs, venv.action_space)
        monitored = venv.env_is_wrapped(Monitor, 0)[0] or any(isinstance(layer, VecMonitor) for layer in layers(venv))
        VecLayer.__init__(self, venv if monitored else VecMonitor(venv))
        self._all = np.arange(self.num_envs)
        self._ages, self._scores = np.zeros(self.num_envs, int), [0.0] * self.num_envs

    def reset(self) -> VecEnvObs:
        if not self.frozen:
            refuse_hosts_that_lose_the_bonus()
        observations = self.venv.reset()
        self._begin(self._all.tolist(), observations)
        return observations

    def _begin(self, envs: list[int], observations: VecEnvObs) -> None:
        for env in envs:
            self._ages[env], self._scores[env] = 0, 0.0
        if self._tracker.whole_steps:
            self._tracker.begin(envs, self._read(observations, self.unwrapped.reset_infos, self._ages)[envs])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        ended, infos = dones.nonzero()[0].tolist(), list(infos)
        self._ages += 1
        features = self._read(observations, infos, self._ages)
        for env in ended:
            features[env] = self._read(infos[env]["terminal_observation"], [infos[env]], self._ages[env : env + 1])
        bonuses, paid = self._tracker.pay(self._all, self._actions, features).tolist(), rewards.tolist()
        for env in ended:
            if not infos[env].get("TimeLimit.truncated"):
                bonuses[env] -= self._end_cost(paid[env], infos[env])
        for env, info in enumerate(infos):
            self._scores[env] += paid[env]
            info.setdefault("true_score", self._scores[env])
            paid[env] = self._pay(paid[env], bonuses[env], info)
            if self._tracker.parts:
                info["intrinsic_parts"] = self._parts_of(env)
        for env in ended:
            infos[env] = _guarded(infos[env])
        if ended:
            self._begin(ended, observations)
        return observations, np.array(paid, np.float32), dones, infos

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """A monitor always lies below, though it may be a `VecMonitor`."""
        return [wrapped or wrapper_class is Monitor for wrapped in super().env_is_wrapped(wrapper_class, indices)]

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **options: Any) -> list[Any]:
        if method_name != "compute_reward":
            return super().env_method(method_name, *args, indices=indices, **options)

        def of(env: int) -> Any:
            return self._relabel(lambda *given: self.venv.env_method(method_name, *given, indices=env)[0], *args)

        return [of(env) for env in self._get_indices(indices)]


def _guarded(info: dict[str, Any]) -> ScoredInfo:
    """The info of an episode's last step, in which a monitor further out cannot replace the report from below."""
    guarded = ScoredInfo(info)
    guarded.game_goes_on = "episode" not in info
    if not guarded.game_goes_on:
        guarded.adopt_report()
    return guarded
