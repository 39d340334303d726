"""From what happens in some environments to what a core sees. Every wrapper and script goes through here."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from gaex._core.checks import InputError, require_count
from gaex._core.state import Stateful
from gaex.bonuses.base import Bonus, Steps


class Tracker(Stateful):
    """Follows the episodes of `num_envs` environments for a core, which several trackers may share.

    It keeps each environment's last features and its episode's memory, so a caller gives only the features arrived
    at. In every method, `envs` [N] numbers the environments that the rows belong to, each at most once.

    Args:
        action_space: one environment's.
        frozen: never teach the core. Episodes are remembered all the same.
    """

    saved = ("before", "begun", "first", "memory")

    def __init__(self, bonus: Bonus, num_envs: int, action_space: Space, *, frozen: bool = False) -> None:
        bonus.check_actions(action_space)
        self.bonus, self.frozen, self._action_space = bonus, frozen, action_space
        self.whole_steps = bonus.sees_steps or not bonus.learns_first
        """Whether the core's codes depend on more than the state arrived at, or on the moment of a step."""
        if self.whole_steps and action_space.shape is None:
            raise InputError(f"{type(bonus).__name__} reads whole steps, whose actions must be arrays: {action_space}")
        self.before = np.zeros((require_count("num_envs", num_envs), bonus.feature_dim if self.whole_steps else 0))
        self.begun, self.first = np.zeros(num_envs, bool), np.zeros(num_envs, bool)
        self.memory = bonus.new_memory(num_envs)
        one_for_each = isinstance(self.memory, list | np.ndarray) and len(self.memory) == num_envs
        if self.memory is not None and not one_for_each:
            raise InputError(f"{type(bonus).__name__}.new_memory must return an array or a list of num_envs items")

    def begin(self, envs: ArrayLike, features: ArrayLike) -> None:
        """Starts an episode in each of `envs`, from states with these features [N, D]."""
        envs = np.asarray(envs)
        if not (self.whole_steps and len(envs)):
            return
        self.before[envs] = self.bonus.checked(features, self.bonus.feature_dim)
        self.begun[envs] = self.first[envs] = True
        if self.memory is not None:
            for env in envs.tolist():
                self.memory[env] = self.bonus.new_memory(1)[0]

    def record(self, envs: ArrayLike, actions: ArrayLike, features: ArrayLike) -> np.ndarray:
        """Shows the core one step in each of `envs`, and returns its codes, for `score_encoded` to score later.

        Args:
            features: [N, D] of the states arrived at. Where an episode ended, those of its last state.
        """
        with self.bonus._lock:
            return self._show(envs, actions, features, np.asarray)

    def pay(self, envs: ArrayLike, actions: ArrayLike, features: ArrayLike) -> np.ndarray:
        """`record`, but it returns the bonuses [N] that the steps earn now."""
        with self.bonus._lock:
            return self._show(envs, actions, features, self.bonus._bonus_of)

    def _show(
        self, envs: ArrayLike, actions: ArrayLike, features: ArrayLike, finish: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        bonus = self.bonus
        after = bonus.checked(features, bonus.feature_dim)
        teaches = not (self.frozen or bonus.frozen)
        if not self.whole_steps:
            return finish(bonus._learn_and_encode(after) if teaches else bonus.encode(after))
        steps = self._advance(np.asarray(envs), actions, after)
        if teaches and bonus.learns_first:
            bonus.learn_steps(steps)
        result = finish(self._encode(steps, self.memory))
        if teaches and not bonus.learns_first:
            bonus.learn_steps(steps)
        return result

    def _advance(self, envs: np.ndarray, actions: ArrayLike, after: np.ndarray) -> Steps:
        if not self.begun[envs].all():
            raise ResetNeeded("A step came before its episode began: call reset(), or a Tracker's begin(), first")
        taken = np.reshape(actions, (len(envs), *(self._action_space.shape or ())))
        steps = Steps(envs, self.first[envs], self.before[envs].astype(after.dtype), taken, after)
        self.before[envs], self.first[envs] = after, False
        return steps

    def _encode(self, steps: Steps, memory: Any) -> np.ndarray:
        codes = np.asarray(self.bonus.encode_steps(steps, memory))
        if codes.shape[:1] != steps.env.shape or codes.dtype == object:
            raise InputError(
                f"{type(self.bonus).__name__}.encode_steps must return an array of numbers with a row for each of "
                f"the {len(steps.env)} steps, not {codes.dtype} of shape {list(codes.shape)}"
            )
        return codes

    def example_code(self, dtype: type = np.float32) -> np.ndarray:
        """An array with the shape and dtype of one step's code, for features of `dtype`."""
        rows = self.bonus.checked(np.zeros((1, self.bonus.feature_dim), dtype), self.bonus.feature_dim)
        action = np.asarray([deepcopy(self._action_space).sample()])
        steps = Steps(np.zeros(1, int), np.ones(1, bool), rows, action, rows)
        return np.asarray(self._encode(steps, self.bonus.new_memory(1))[0])

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if len(state["first"]) != len(self.first):
            raise InputError(f"The saved episodes are of {len(state['first'])} environments, not {len(self.first)}")
        super().load_state_dict(state)
