"""From what happens in some environments to what a core sees. Every wrapper and script goes through here."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, cast

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from gaex._core.checks import InputError, require_count
from gaex._core.state import Stateful
from gaex.bonuses.base import Bonus, Steps
from gaex.bonuses.combined import Combined

ONLY_ENV = np.zeros(1, int)  # the `envs` of a tracker that follows one
_UNREAD: Any = None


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
        self.reads_actions = self.whole_steps and bonus.needs_transitions
        """Whether it reads the action and the state before it too."""
        if self.reads_actions and action_space.shape is None:
            raise InputError(f"{type(bonus).__name__} reads whole steps, whose actions must be arrays: {action_space}")
        self.before = np.zeros((require_count("num_envs", num_envs), bonus.feature_dim if self.reads_actions else 0))
        self.begun, self.first = np.zeros(num_envs, bool), np.zeros(num_envs, bool)
        self.memory = bonus.new_memory(num_envs)
        self.parts: dict[str, np.ndarray] = {}
        """Under a `Sum` or a `Product`, the value [N] of each part in the last call of `pay`."""
        self._by_parts = isinstance(bonus, Combined)
        one_for_each = isinstance(self.memory, list | np.ndarray) and len(self.memory) == num_envs
        if self.memory is not None and not (one_for_each or bonus._defines("begin_episodes")):
            raise InputError(f"{type(bonus).__name__}.new_memory must return an array or a list of num_envs items")

    def begin(self, envs: ArrayLike, features: ArrayLike) -> None:
        """Starts an episode in each of `envs`, from states with these features [N, D]."""
        envs = np.asarray(envs)
        if not (self.whole_steps and len(envs)):
            return
        rows = self.bonus.checked(features, self.bonus.feature_dim)
        if self.reads_actions:
            self.before[envs] = rows
            self.begun[envs] = self.first[envs] = True
        with self.bonus._lock:
            self.bonus.begin_episodes(envs, rows, self.memory)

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
            return self._show(envs, actions, features, self._pay_by_parts if self._by_parts else self.bonus._bonus_of)

    def _pay_by_parts(self, codes: np.ndarray) -> np.ndarray:
        bonuses, self.parts = cast(Combined, self.bonus).score_by_parts(codes)
        return bonuses

    def _show(
        self, envs: ArrayLike, actions: ArrayLike, features: ArrayLike, finish: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        bonus = self.bonus
        after = bonus.checked(features, bonus.feature_dim)
        teaches = not (self.frozen or bonus.frozen)
        if not self.whole_steps:
            return finish(bonus._learn_and_encode(after) if teaches else bonus.encode(after))
        steps = self._advance(np.asarray(envs), actions, after)
        codes = bonus._before_paying(steps, self.memory, teaches)
        result = finish(codes)
        if teaches:
            bonus._after_paying(steps, codes)
        return result

    def _advance(self, envs: np.ndarray, actions: ArrayLike, after: np.ndarray) -> Steps:
        if not self.reads_actions:
            return Steps(envs, _UNREAD, _UNREAD, _UNREAD, after)
        if not self.begun[envs].all():
            raise ResetNeeded("A step came before its episode began: call reset(), or a Tracker's begin(), first")
        taken = np.reshape(actions, (len(envs), *(self._action_space.shape or ())))
        steps = Steps(envs, self.first[envs], self.before[envs].astype(after.dtype), taken, after)
        self.before[envs], self.first[envs] = after, False
        return steps

    def example_code(self, dtype: type = np.float32) -> np.ndarray:
        """An array with the shape and dtype of one step's code, for features of `dtype`."""
        rows: np.ndarray = np.zeros((1, self.bonus.feature_dim), dtype)
        trial = Tracker(self.bonus, 1, self._action_space, frozen=True)
        trial.begin([0], rows)
        return trial.record([0], [deepcopy(self._action_space).sample()], rows)[0, ...]

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if len(state["first"]) != len(self.first):
            raise InputError(f"The saved episodes are of {len(state['first'])} environments, not {len(self.first)}")
        # A GAEX from before the episodic factor kept no memory, and the core that takes it on goes on making one.
        super().load_state_dict({**state, "memory": self.memory} if state["memory"] is None else state)
