"""What every bonus core shares."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaex import _kernels
from gaex._core import storage
from gaex._core.checks import InputError, require_count, require_number
from gaex._core.state import Stateful, differences

MAX_FEATURES = 65_536
LARGEST_FEATURE = 1e15  # its square still fits a float32
_OWN_STREAM = 0x6AE7  # so that a core and an agent with one seed draw different numbers


class Bonus(Stateful):
    """A bonus core. A subclass defines `learn` and `novelty`, and names its state in `saved`.

    Attributes:
        beta: the bonus is beta times the novelty.
        frozen: while true, `observe` changes nothing.
        settings: what a saved state must agree with in order to load.
        state_action: whether a row is the state before a step followed by the action, not the state after.
        scores_tensors: whether `score_encoded` also takes torch tensors, and works on their device.
    """

    state_action = False
    scores_tensors = False

    def __init__(self, feature_dim: int, *, beta: float = 1.0, seed: int = 0) -> None:
        self.feature_dim = require_count("feature_dim", feature_dim, most=MAX_FEATURES)
        self.beta = require_number("beta", beta)
        self.frozen = False
        self.rng = np.random.default_rng([require_count("seed", seed, 0), _OWN_STREAM])
        self.settings: dict[str, Any] = {"kind": type(self).__name__, "feature_dim": self.feature_dim}

    def learn(self, rows: np.ndarray) -> None:
        """Takes in visits: checked float32 rows, which the caller may reuse afterwards."""
        raise NotImplementedError

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        """The bonus of each encoded row at beta = 1."""
        raise NotImplementedError

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """All that `novelty` needs of each row, and so all that a replay has to keep."""
        return rows

    def statistics(self) -> dict[str, float]:
        """Figures for the logs."""
        return {}

    def observe(self, features: ArrayLike) -> None:
        """Learns from [N, D] features. Call it once for each real visit."""
        rows = self.checked(features)
        if not self.frozen:
            self.learn(rows)

    def score(self, features: ArrayLike) -> np.ndarray:
        """The bonus, float32 [N], of [N, D] features. It changes nothing."""
        return self.score_encoded(self.encode(self.checked(features)))

    def score_encoded(self, codes: Any) -> Any:
        novelty = self.novelty(codes)
        return (novelty if self.scores_tensors else np.asarray(novelty, np.float32)) * self.beta

    def record(self, features: ArrayLike) -> np.ndarray:
        """`observe`, then `encode`, with no work done twice."""
        rows = self.checked(features)
        if not self.frozen:
            self.learn(rows)
        return self.encode(rows)

    def example_code(self) -> np.ndarray:
        """An array with the shape and dtype of one row's code."""
        return np.asarray(self.encode(np.zeros((1, self.feature_dim + self.state_action), np.float32))[0])

    def checked(self, features: ArrayLike) -> np.ndarray:
        rows = np.asarray(features, np.float32, "C")
        width = self.feature_dim + self.state_action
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
        own = {"settings": dict(self.settings), "beta": self.beta, "rng": self.rng.bit_generator.state}
        return own | super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes on a saved state, its beta included, or raises and stays as it was."""
        saved = state.get("settings", {})
        if saved.get("kind") != self.settings["kind"]:
            raise InputError(f"The saved bonus is a {saved.get('kind')}, and this is a {self.settings['kind']}")
        if conflicts := differences(saved, self.settings):
            raise InputError(f"The saved bonus has other settings: {'; '.join(conflicts)}")
        draft = deepcopy(self)
        try:
            draft.beta, draft.rng.bit_generator.state = state["beta"], state["rng"]
            Stateful.load_state_dict(draft, state)
        except KeyError as error:
            raise InputError(f"The saved bonus lacks {error}") from error
        self.__dict__.update(draft.__dict__)

    def save(self, path: str | Path) -> None:
        storage.save(path, "bonus", self.state_dict())

    def load(self, path: str | Path) -> None:
        state = storage.load(path, "bonus")
        try:
            self.load_state_dict(state)
        except ValueError as error:
            raise InputError(f"Cannot load {path}. {error}") from error
