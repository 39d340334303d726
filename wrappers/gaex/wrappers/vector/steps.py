"""Reading the steps of vector environments, whatever their autoreset mode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array

from gaex._core.checks import InputError

Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]

_CHANGING_THE_FORM = ("DictInfoToList", "NumpyToTorch", "JaxToTorch")


def autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    # ale-py writes its mode into a metadata dict that all vector environments share, so the attribute wins.
    listed = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", listed))


def declared(envs: Any, name: str) -> Any:
    """An attribute of a vector wrapper, or of the sub-environments, or None."""
    while not hasattr(envs, name) and isinstance(envs, VectorWrapper):
        envs = envs.env
    if hasattr(envs, name):
        return getattr(envs, name)
    # Asking first, because a missing attribute would end an AsyncVectorEnv's workers.
    return envs.get_attr(name)[0] if hasattr(envs, "call") and envs.call("has_wrapper_attr", name)[0] else None


def batch_of(observations: Any, space: Space) -> Any:
    batch: Any = create_empty_array(space, len(observations))
    return concatenate(space, observations, batch)


def final_observations(info: dict[str, Any], ended: np.ndarray, space: Space) -> Any:
    """A batch of the last observations of the episodes that ended in a same-step reset."""
    finals = info["final_obs"][ended]
    return batch_of(finals, space) if finals.dtype == object else finals


def arrived(info: dict[str, Any], key: str, ended: np.ndarray) -> np.ndarray:
    """`info[key]` for the states that a step arrived at: where a same-step reset followed, the final ones."""
    if key not in info.get("final_info", ()):
        return info[key]
    values = info[key].copy()
    values[ended] = info["final_info"][key][ended]
    return values


def final_info(info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
    """`info["final_info"]`, made if it is missing."""
    info.setdefault("_final_info", ended.copy())
    return info.setdefault("final_info", {})


def begin_step(envs: Any, actions: Any) -> Callable[[], Step]:
    """Starts a step, and returns what waits for it.

    Gymnasium's own wrappers pass on only `step`. Under one of those, the whole step happens in the wait.
    """
    if hasattr(envs, "step_async"):
        envs.step_async(actions)
        return envs.step_wait
    if hasattr(envs, "send"):
        envs.send(actions)
        return envs.recv
    return partial(envs.step, np.copy(actions))


def _require_plain_steps(envs: Any, name: str) -> None:
    while isinstance(envs, VectorWrapper):
        if any(kind.__name__ in _CHANGING_THE_FORM for kind in type(envs).__mro__):
            other = type(envs).__name__
            raise InputError(f"{name} reads NumPy arrays and a dict of infos. Put it inside: {other}({name}(envs)).")
        envs = envs.env


class StepWrapper(VectorWrapper):
    """A wrapper that keeps track of episodes, and passes on `send` and `recv`.

    Attributes:
        same_step: whether an ended episode is reset within the same step.
        restarting: in next-step mode, the environments whose coming step is only a reset.
        ages: the steps in each episode. `after_step` sees them before any same-step reset.
    """

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            name = type(self).__name__
            raise TypeError(f"gaex.vector.{name} needs a vector environment. For a single one, use gaex.{name}.")
        if getattr(env.unwrapped, "batch_size", env.num_envs) != env.num_envs:
            raise InputError("Every step must cover all environments: leave batch_size equal to num_envs")
        _require_plain_steps(env, type(self).__name__)
        super().__init__(env)
        mode = autoreset_mode(env)
        self.metadata = {**env.metadata, "autoreset_mode": mode}
        self.same_step, self._next_step = mode == AutoresetMode.SAME_STEP, mode == AutoresetMode.NEXT_STEP
        self.restarting, self.ages = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, int)
        self._under_way: tuple[np.ndarray, Callable[[], Step]] | None = None

    def after_reset(self, observations: Any, info: dict[str, Any], which: np.ndarray) -> Any:
        """Returns the observations, and may add to `info`. `which` masks the environments that were reset."""
        raise NotImplementedError

    def after_step(self, actions: Any, step: Step, ended: np.ndarray) -> Step:
        raise NotImplementedError

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        which = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        # A copy, because SyncVectorEnv takes the mask out of the options.
        observations, info = self.env.reset(seed=seed, options=options and dict(options))
        self.restarting[which], self.ages[which], self._under_way = False, 0, None
        return self.after_reset(observations, info, which), info

    def step(self, actions: Any) -> Step:
        return self._finish(actions, self.env.step(actions))

    def send(self, actions: Any) -> None:
        """Starts a step, so that the caller can work until `recv`."""
        self._under_way = np.copy(actions), begin_step(self.env, actions)

    def recv(self) -> Step:
        if self._under_way is None:
            raise RuntimeError("No step is under way: call send() first")
        actions, wait = self._under_way
        step, self._under_way = wait(), None
        return self._finish(actions, step)

    def _finish(self, actions: Any, step: Step) -> Step:
        ended = step[2] | step[3]
        self.ages += 1
        if self._next_step:
            self.ages[self.restarting] = 0
        step = self.after_step(actions, step, ended)
        if self.same_step:
            self.ages[ended] = 0
        elif self._next_step:
            self.restarting = ended
        return step
