"""Count-based exploration (Tang et al., 2017)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space
from numpy.typing import ArrayLike

from gaex import _kernels
from gaex._core.checks import InputError, require_count, require_flag
from gaex.bonuses.base import Bonus, Steps
from gaex.bonuses.parts.memory import Memory
from gaex.bonuses.parts.network import padded
from gaex.bonuses.parts.scaling import Standardizer
from gaex.bonuses.parts.visits import as_bytes, with_lost_digits

EXACT_CELLS = 2**22


class Counts:
    """Counts of 64-bit keys: exact for the first `exact_cells` distinct keys, then in a count-min sketch."""

    def __init__(self, exact_cells: int) -> None:
        self.exact_cells = exact_cells
        self.table = _kernels.Counter(exact_cells)

    def state_dict(self) -> dict[str, Any]:
        pairs, sketch = self.table.dump()
        return {"exact_cells": self.exact_cells, "pairs": pairs, "sketch": sketch}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.exact_cells = state["exact_cells"]
        self.table = _kernels.Counter.restore(self.exact_cells, state["pairs"], state["sketch"])

    __getstate__, __setstate__ = state_dict, load_state_dict


class CellCount(Bonus):
    """Pays β/√n, where n counts the visits to a state's cell. A subclass says what the cells are."""

    def __init__(self, feature_dim: int, *, beta: float, seed: int, exact_cells: int, state_action: bool) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed)
        self.sees_steps = self.state_action = require_flag("state_action", state_action)
        self.counts = Counts(require_count("exact_cells", exact_cells, 0))
        self.settings |= {"exact_cells": exact_cells, "state_action": self.state_action}

    def cells(self, states: np.ndarray) -> np.ndarray:
        """The cell of each state, as uint8 [N, bytes]."""
        raise NotImplementedError

    def check_actions(self, space: Space) -> None:
        if self.state_action and not isinstance(space, Discrete):
            raise InputError(f"State-action counts need Discrete actions, not {space}")

    def _lone_rows(self, features: ArrayLike) -> np.ndarray:
        return self.checked(features, self.feature_dim + self.state_action)

    def _rows_of(self, steps: Steps) -> np.ndarray:
        return with_actions(steps.before, steps.action) if self.state_action else steps.after

    def learn_steps(self, steps: Steps) -> None:
        self.learn(self._rows_of(steps))

    def encode_steps(self, steps: Steps, memory: None) -> np.ndarray:
        return self.encode(self._rows_of(steps))

    def encode(self, rows: np.ndarray) -> np.ndarray:
        if self.state_action:
            return _kernels.fingerprint(np.hstack((self.cells(rows[:, :-1].copy()), as_bytes(rows[:, -1:]))))
        return _kernels.fingerprint(self.cells(rows))

    def rows_until_refit(self) -> int | None:
        """For cells that are fitted to the data: `remember` gets this many more rows, and then `refit` runs."""
        return None

    def remember(self, rows: np.ndarray) -> None:
        raise NotImplementedError

    def refit(self) -> None:
        raise NotImplementedError

    def _tally(self, rows: np.ndarray) -> np.ndarray:
        keys = self.encode(rows)
        self.counts.table.add(keys)
        return keys

    def learn(self, rows: np.ndarray) -> None:
        self._learn_and_encode(rows)

    def _learn_and_encode(self, rows: np.ndarray) -> np.ndarray:
        """Counts the rows and returns their keys. Refits fall on the same rows however these are batched."""
        rest, due = rows, self.rows_until_refit()
        if due is None:
            return self._tally(rows)
        while due is not None and due <= len(rest):
            self._tally(rest[:due])
            self.remember(rest[:due])
            self.refit()
            rest, due = rest[due:], self.rows_until_refit()
        if due is not None:
            self.remember(rest)
        keys = self._tally(rest)
        return keys if rest is rows else self.encode(rows)

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        return self.counts.table.rarity(codes)

    def statistics(self) -> dict[str, float]:
        return {"hash_cells": self.counts.table.exact_keys}


def with_actions(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.column_stack((states, actions.astype(states.dtype)))


class StateCount(CellCount):
    """Pays β/√n, where n counts the visits to exactly this row of features. An unseen row pays β.

    Features are told apart to float32's seven digits, and large ones to a thousandth.

    Args:
        exact_cells: how many cells are counted exactly. Later ones go to the count-min sketch, so memory is
            bounded: at most 64 bytes for each of these, and 24 MB. With 0, all go to the sketch.
        state_action: count state-action pairs (MBIE-EB). A row for `observe` then ends with the action's number.
    """

    saved = ("counts", "wide")
    absent_in_version_1 = {"wide": False}
    wide = True

    def __init__(
        self,
        feature_dim: int,
        *,
        beta: float = 0.1,
        seed: int = 0,
        exact_cells: int = EXACT_CELLS,
        state_action: bool = False,
    ) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed, exact_cells=exact_cells, state_action=state_action)

    def cells(self, states: np.ndarray) -> np.ndarray:
        return as_bytes(states)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return with_lost_digits(super().encode(rows), rows)


class Planes:
    """SimHash: which side of each of `bits` random planes a row lies on, as packed bits."""

    def __init__(self, width: int, bits: int, spread: float, rng: np.random.Generator) -> None:
        """`spread` is the deviation of the planes' offsets: a constant coordinate of that size."""
        require_count("bits", bits, most=2**28 // width)
        self.normals = np.zeros((width, padded(bits)), np.float32)
        self.offsets = np.zeros(padded(bits), np.float32)
        self.normals[:, :bits] = rng.standard_normal((width, bits), np.float32)
        self.offsets[:bits] = spread * rng.standard_normal(bits)

    def sides(self, rows: np.ndarray) -> np.ndarray:
        return _kernels.simhash(rows, self.normals, self.offsets)

    def state_dict(self) -> dict[str, Any]:
        return {"normals": self.normals.copy(), "offsets": self.offsets.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.normals, self.offsets = state["normals"].copy(), state["offsets"].copy()


class SimHash(CellCount):
    """Counts states by which side they lie on of each of `bits` random planes.

    Args:
        bits: the length of a code, k. More bits make smaller cells. By default there are 32.
        standardize: centre and scale the features, and move the planes off the origin, as is the default. Plain
            SimHash sees only angles, so without this all states on one ray share a cell. The scale is fitted to the
            first 2,048 rows, which are counted again as it settles.
        exact_cells, state_action: as for `StateCount`.
    """

    CALIBRATION_ROWS = 2048
    saved = ("counts", "planes", "first_rows", "standardizer", "wide")
    absent_in_version_1 = {"wide": False}

    def __init__(
        self,
        feature_dim: int,
        *,
        beta: float = 0.1,
        seed: int = 0,
        bits: int | None = None,
        standardize: bool | None = None,
        exact_cells: int = EXACT_CELLS,
        state_action: bool = False,
    ) -> None:
        super().__init__(feature_dim, beta=beta, seed=seed, exact_cells=exact_cells, state_action=state_action)
        self._left_open = [name for name, value in (("bits", bits), ("standardize", standardize)) if value is None]
        bits = 32 if bits is None else bits
        self.wide = self.standardize = standardize is None or require_flag("standardize", standardize)
        self.settings |= {"bits": bits, "standardize": self.standardize}
        # A projection's deviation is the root of the width. Offsets that grow with it keep cells alike at any width.
        spread = math.sqrt(2 * feature_dim) if self.standardize else 0.0
        self.planes = Planes(feature_dim, bits, spread, self.rng)
        self.first_rows = Memory(self.CALIBRATION_ROWS, feature_dim + self.state_action)
        self.standardizer = Standardizer(feature_dim, np.inf, still=1.0)

    def cells(self, states: np.ndarray) -> np.ndarray:
        return self.planes.sides(self.standardizer(states) if self.standardize else states)

    def rows_until_refit(self) -> int | None:
        seen = self.first_rows.added
        return 2 ** seen.bit_length() - seen if self.standardize and seen < self.CALIBRATION_ROWS else None

    def remember(self, rows: np.ndarray) -> None:
        self.first_rows.add(rows, self.rng)

    def refit(self) -> None:
        rows = self.first_rows.rows[: len(self.first_rows)]
        self.standardizer = Standardizer(self.feature_dim, np.inf, still=1.0)
        self.standardizer.update(rows[:, : self.feature_dim])
        self.counts = Counts(self.counts.exact_cells)
        self._tally(rows)

    def _take_on(self, state: Mapping[str, Any]) -> None:
        self.settings = dict(state["settings"])
        self.standardize = self.settings["standardize"]
        super()._take_on(state)
