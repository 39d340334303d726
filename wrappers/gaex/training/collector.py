"""A vector environment's steps, with names, and with each episode's end told apart from the next one's start."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from gaex._core.checks import InputError
from gaex.wrappers.vector.features import VectorReader
from gaex.wrappers.vector.steps import Step, autoreset_mode, begin_step, final_observations


class Starts(NamedTuple):
    """The episodes that have just begun."""

    envs: np.ndarray
    """[M] in which environments."""
    features: np.ndarray
    """[M, D] of their first states."""


class Outcome(NamedTuple):
    """One step in each of N environments."""

    envs: np.ndarray
    """[N] the numbers from 0."""
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray
    """[N] terminated or truncated."""
    life_lost: np.ndarray | bool
    """[N] whether a life was lost in an episode that goes on."""
    features: np.ndarray
    """[N, D] of the states arrived at. Where an episode ended, that is its last state."""
    final_observations: Any
    """[M, ...] of the episodes that ended, or None if none did."""
    starts: Starts
    """The M episodes that began in their place."""
    info: dict[str, Any]


class Collector:
    """Steps a vector environment that resets within the same step."""

    observations: Any
    """What to act on next."""

    def __init__(self, envs: VectorEnv) -> None:
        if autoreset_mode(envs) != AutoresetMode.SAME_STEP:
            raise InputError("A Collector needs environments with autoreset_mode=AutoresetMode.SAME_STEP")
        self._envs, self._reader, self._all = envs, VectorReader(envs), np.arange(envs.num_envs)
        self.feature_dim = self._reader.width
        """The width of the features, for the bonus."""
        self._no_starts = Starts(self._all[:0], np.zeros((0, self.feature_dim), np.float32))

    def reset(self, seed: int) -> Starts:
        self.observations, info = self._envs.reset(seed=seed)
        return Starts(self._all, self._reader.read(self.observations, info))

    def send(self, actions: np.ndarray) -> None:
        """Starts a step. Emulators run from here until `recv`."""
        self._actions, self._wait = actions, begin_step(self._envs, actions)

    def recv(self) -> Outcome:
        """Waits for the step that `send` started."""
        return self._outcome(self._actions, self._wait())

    def step(self, actions: np.ndarray) -> Outcome:
        return self._outcome(actions, self._envs.step(actions))

    def _outcome(self, actions: np.ndarray, step: Step) -> Outcome:
        self.observations, rewards, terminated, truncated, info = step
        ended, finals, starts = terminated | truncated, None, self._no_starts
        if ended.any():
            finals = final_observations(info, ended, self._envs.single_observation_space)
            starts = Starts(self._all[ended], self._reader.read(self.observations, info)[ended])
        return Outcome(
            envs=self._all,
            actions=actions,
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            ended=ended,
            life_lost=info.get("life_lost", False),
            features=self._reader.arrived(step, ended),
            final_observations=finals,
            starts=starts,
            info=info,
        )
