"""What every bonus core shares."""

import _thread
import os
from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from gaex import _kernels
from gaex._core import storage
from gaex._core.checks import InputError, require_count, require_number
from gaex._core.state import Stateful, differences
from gaex.features.flattening import MAX_FEATURES, Flattener

LARGEST_FEATURE = 1e15  # its square still fits a float32
_OWN_STREAM = 0x6AE7  # so that a core and an agent with one seed draw different numbers
_FLOAT32 = np.dtype(np.float32)


class Steps(NamedTuple):
    """One step in each of N environments. No environment appears twice. Copy whatever you keep."""

    env: np.ndarray
    """[N] which environment took each step, counted from 0."""
    first: np.ndarray
    """[N] whether it is the first step of its episode."""
    before: np.ndarray
    """[N, D] the features of the state that was acted in."""
    action: np.ndarray
    """[N, ...] the action, as the environment took it."""
    after: np.ndarray
    """[N, D] the features of the state arrived at, before any reset."""


class _Lock(_thread.RLock):  # type: ignore[misc]
    """A lock whose copy is a new one, so that a core can be copied and pickled."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Lock, ()


class Bonus(Stateful):
    """A bonus core.

    A bonus of the state alone defines `learn` and `novelty`. One that needs whole steps or a memory of the episode
    defines `encode_steps` and `novelty`, and as it needs them, `learn_steps` and `new_memory`. Either names its
    state in `saved`.

    Args:
        feature_dim: the width of a row of features.
        beta: the bonus is beta times the novelty.
        seed: seeds `rng`, the core's own generator.
        action_space: one environment's, for a core that reads actions.
    """

    reads: Literal["state", "pixels", "tiles", "bass"] = "state"
    """The scripts' and `VecBonus`'s features: `AbstractState`, `PixelFeatures`, `TileFeatures` or `BassFeatures`."""
    learns_first = True
    """Whether a step is learned from before it is encoded and scored, as a count that includes this visit is."""
    needs_transitions = True
    """Whether it reads `Steps.first`, `before` or `action`. If not, those are None, and a step costs less."""
    wide = False
    """Whether rows stay float64 where the features are that wide. Otherwise they are always float32."""
    centred_on_recent_steps = False
    """Whether its centre follows today's policy. A replay holds older steps, so `recentred` centres those anew."""
    scores_tensors = False
    """Whether `novelty` also takes torch tensors, and works on their device."""

    def __init__(
        self, feature_dim: int, *, beta: float = 1.0, seed: int = 0, action_space: Space | None = None
    ) -> None:
        self.feature_dim = require_count("feature_dim", feature_dim, most=MAX_FEATURES)
        self.beta = require_number("beta", beta)
        self.frozen = False
        """While true, nothing teaches the core."""
        self.rng = np.random.default_rng([require_count("seed", seed, 0), _OWN_STREAM])
        self.settings: dict[str, Any] = {"kind": type(self).__name__, "feature_dim": self.feature_dim}
        """What a saved state must agree with in order to load."""
        self.action_space = action_space
        if action_space is not None:
            self.flatten_actions = Flattener(action_space)
            """Turns `Steps.action` into rows [N, `action_dim`], with discrete actions one-hot."""
            self.action_dim = self.settings["action_dim"] = self.flatten_actions.width
        self._left_open: list[str] = []  # settings that were left to their defaults, and that a saved state may change
        self._lock, self._process = _Lock(), os.getpid()

    # What a subclass defines.

    def learn(self, rows: np.ndarray) -> None:
        """Takes in the states arrived at, [N, D]. The caller may reuse the array afterwards."""

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """All that `novelty` needs of each state, and so all that a replay has to keep."""
        return rows

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        """The bonus [N] of each code at beta = 1. It changes nothing, and a replay calls it again later."""
        raise NotImplementedError

    def new_memory(self, num_envs: int) -> Any:
        """An array or a list with one item for each environment: what it remembers as an episode begins."""
        return None

    def begin_episodes(self, envs: np.ndarray, rows: np.ndarray, memory: Any) -> None:
        """Renews the memory of `envs`, which start from the states `rows`. With your own, it may have any form."""
        for env in envs.tolist() if memory is not None else ():
            memory[env] = self.new_memory(1)[0]

    def learn_steps(self, steps: Steps) -> None:
        """`learn`, with whole steps."""
        self.learn(steps.after)

    def encode_steps(self, steps: Steps, memory: Any) -> np.ndarray:
        """`encode`, with whole steps. It runs once for each step, frozen or not, and may change `memory[steps.env]`."""
        return self.encode(steps.after)

    def learn_codes(self, codes: np.ndarray) -> None:
        """Takes in what `encode_steps` made, once it has been scored."""

    @property
    def centre(self) -> float:
        """What `novelty` subtracts from a signal that is 0 or more. A `Product` adds it back."""
        return 0.0

    def statistics(self) -> dict[str, float]:
        """Figures for the logs."""
        return {}

    def check_actions(self, space: Space) -> None:
        """Raises unless the core can serve an environment with these actions."""
        if isinstance(self.action_space, Space) and spaces.flatdim(self.action_space) != spaces.flatdim(space):
            raise InputError(f"The environment's actions are {space}, and the bonus was built for {self.action_space}")

    # What its callers use.

    def _defines(self, *methods: str) -> bool:
        return any(getattr(type(self), method) is not getattr(Bonus, method) for method in methods)

    @cached_property
    def sees_steps(self) -> bool:
        """Whether it needs more than the state arrived at. Then only a `Tracker` can show it its steps."""
        return self._defines("learn_steps", "encode_steps", "learn_codes")

    @property
    def learns(self) -> bool:
        """Whether a visit would change it."""
        return not self.frozen and self._defines("learn", "learn_steps", "learn_codes")

    def observe(self, features: ArrayLike) -> None:
        """Learns from [N, D] features. Call it once for each real visit."""
        rows = self._lone_rows(features)
        if not self.frozen:
            with self._lock:
                self.learn(rows)

    def score(self, features: ArrayLike) -> np.ndarray:
        """The bonus, float32 [N], of [N, D] features. It changes nothing."""
        with self._lock:
            return self.score_encoded(self.encode(self._lone_rows(features)))

    def record(self, features: ArrayLike) -> np.ndarray:
        """`observe`, then `encode`, with no work done twice."""
        rows = self._lone_rows(features)
        with self._lock:
            return self.encode(rows) if self.frozen else self._learn_and_encode(rows)

    def _learn_and_encode(self, rows: np.ndarray) -> np.ndarray:
        self.learn(rows)
        return self.encode(rows)

    def _before_paying(self, steps: Steps, memory: Any, teaches: bool) -> np.ndarray:
        """The first half of what a `Tracker` does with steps, which gives their codes."""
        if teaches and self.learns_first:
            self.learn_steps(steps)
        codes = np.asarray(self.encode_steps(steps, memory))
        if codes.shape[:1] != steps.env.shape or codes.dtype == object:
            raise InputError(
                f"{type(self).__name__}.encode_steps must return an array of numbers with a row for each of "
                f"the {len(steps.env)} steps, not {codes.dtype} of shape {list(codes.shape)}"
            )
        return codes

    def _after_paying(self, steps: Steps, codes: np.ndarray) -> None:
        """The second half, for steps that teach."""
        self.learn_codes(codes)
        if not self.learns_first:
            self.learn_steps(steps)

    def score_encoded(self, codes: Any) -> Any:
        """The bonus [N] of codes from `record` or from a `Tracker`, as the core stands now. It changes nothing."""
        with self._lock:
            return self._bonus_of(codes) if isinstance(codes, np.ndarray) else self.novelty(codes) * self.beta

    def recentred(self, bonuses: Any) -> Any:
        """A batch of bonuses from a replay, less their mean if the core is `centred_on_recent_steps`."""
        return bonuses - bonuses.mean() if self.centred_on_recent_steps else bonuses

    def _bonus_of(self, codes: np.ndarray) -> np.ndarray:
        return self._times_beta(self.novelty(codes), len(codes))

    def _times_beta(self, values: ArrayLike, count: int) -> np.ndarray:
        novelty = np.asarray(values, _FLOAT32)
        bonuses = _kernels.scaled_if_sound(novelty, count, self.beta)
        if bonuses is None:
            found = novelty if novelty.shape == (count,) else f"the shape {list(novelty.shape)}"
            raise InputError(
                f"{type(self).__name__}.novelty must return a finite number for each code, in the shape "
                f"[{count}]. It returned {found}."
            )
        return bonuses

    def _lone_rows(self, features: ArrayLike) -> np.ndarray:
        if self.sees_steps:
            raise InputError(f"{type(self).__name__} reads whole steps: give them to it through a gaex.Tracker")
        return self.checked(features, self.feature_dim)

    def checked(self, features: ArrayLike, width: int) -> np.ndarray:
        """The features as rows [N, width] of finite floats, or an InputError."""
        rows = np.ascontiguousarray(features)
        if rows.dtype is not _FLOAT32:
            is_wide = self.wide and rows.itemsize >= 4 and rows.dtype != _FLOAT32
            rows = rows.astype(np.float64 if is_wide else np.float32, copy=False)
        if rows.ndim != 2 or rows.shape[1] != width:
            raise InputError(
                f"{type(self).__name__} takes features of shape [N, {width}], not {list(rows.shape)}. A single "
                "state is features[None], images go through abstract_state, and another width needs a new bonus."
            )
        if not _kernels.all_within(rows, LARGEST_FEATURE):
            row, column = np.argwhere(~(np.abs(rows) <= LARGEST_FEATURE))[0]
            raise InputError(
                f"Feature {column} of row {row} is {rows[row, column]}. Features cannot be NaN, infinite or "
                f"beyond ±{LARGEST_FEATURE:g}: check the environment's observations. The bonus is unchanged."
            )
        return rows

    def state_dict(self) -> dict[str, Any]:
        """The whole state, as plain data, arrays and tensors."""
        with self._lock:
            own = {"settings": dict(self.settings), "beta": self.beta, "rng": self.rng.bit_generator.state}
            return own | super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes on a saved state, its beta included, or raises and stays as it was."""
        saved = state.get("settings", {})
        if saved.get("kind") != self.settings["kind"]:
            raise InputError(f"The saved bonus is a {saved.get('kind')}, and this is a {self.settings['kind']}")
        if conflicts := self._conflicts_with(saved):
            raise InputError(f"The saved bonus has other settings: {'; '.join(conflicts)}")
        with self._lock:
            before = deepcopy(self.state_dict())
            try:
                self._take_on(state)
            except Exception as error:
                self._take_on(before)
                if isinstance(error, KeyError):
                    raise InputError(f"The saved bonus lacks {error}") from error
                raise

    def _conflicts_with(self, saved_settings: Mapping[str, Any]) -> list[str]:
        return differences({**saved_settings, **{name: self.settings[name] for name in self._left_open}}, self.settings)

    def _take_on(self, state: Mapping[str, Any]) -> None:
        self.beta, self.rng.bit_generator.state = state["beta"], state["rng"]
        super().load_state_dict(state)

    def save(self, path: str | Path) -> None:
        """Writes `state_dict` to a file, which replaces an older one only once it is whole."""
        storage.save(path, "bonus", self.state_dict())

    def load(self, path: str | Path) -> None:
        """Takes on a file that `save` wrote."""
        storage.load_into(self, path, "bonus")
