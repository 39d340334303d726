"""What vectors of emulators share: checks that keep misuse from hanging them, and independent seeds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gaex._core.checks import InputError, require_actions, require_count
from gaex._core.interrupts import uninterrupted
from gaex.wrappers.vector.steps import Step

MAX_ENVS = 4096


def derived_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    """With seed + i for environment i, runs with neighbouring seeds would share most of their games."""
    return rng.integers(2**31, size=count)


class Emulators(VectorEnv):
    """A same-step vector environment whose `step` also comes in two halves, `send` and `recv`."""

    closed = True  # until `open`, so that a constructor that raised leaves nothing to close
    single_action_space: Any
    screen_shape: tuple[int, ...] | None = None

    def __init__(self, num_envs: int) -> None:
        self.num_envs = require_count("num_envs", num_envs, most=MAX_ENVS)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self._started = self._waiting = self._interrupted = False
        self._received: Step | None = None

    def open(self, observation_space: Space, action_space: Space) -> None:
        """Takes on the spaces of one of the emulators that are now running."""
        self.closed = False
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.action_space = batch_space(action_space, self.num_envs)

    def _reset(self, seeds: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        raise NotImplementedError

    def _send(self, actions: np.ndarray) -> None:
        raise NotImplementedError

    def _recv(self) -> Step:
        raise NotImplementedError

    def _require_idle(self) -> None:
        if self.closed:
            raise ClosedEnvironmentError("These environments are closed")
        if self._waiting and not self._interrupted:
            raise RuntimeError("A step is under way: call recv() first")
        if self._waiting:
            self.recv()

    @contextmanager
    def _whole(self) -> Iterator[None]:
        """Emulators that were left halfway through a call could not go on, so Ctrl-C waits for its end."""
        try:
            with uninterrupted():
                yield
        except KeyboardInterrupt:
            self._interrupted = True
            raise

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self._require_idle()
        if options and not np.all(options.get("reset_mask", True)):
            raise InputError("These environments reset themselves as their episodes end, and take no reset_mask")
        super().reset(seed=None if seed is None else require_count("seed", seed, 0))
        with self._whole():
            self._started = True
            return self._reset(derived_seeds(self.np_random, self.num_envs))

    def send(self, actions: Any) -> None:
        """Starts a step, so that the caller can work until `recv`."""
        self._require_idle()
        if not self._started:
            raise ResetNeeded("Call reset() before the first step")
        with self._whole():
            self._send(require_actions(actions, self.num_envs, self.single_action_space.n))
            self._waiting, self._interrupted = True, False

    def recv(self) -> Step:
        """Waits for the step that `send` started. After Ctrl-C, call it again, or reset."""
        if not self._waiting:
            raise RuntimeError("No step is under way: call send() first")
        with self._whole():
            self._received = self._received or self._recv()
        step, self._received, self._waiting = self._received, None, False
        return step

    def step(self, actions: Any) -> Step:
        self.send(actions)
        return self.recv()
