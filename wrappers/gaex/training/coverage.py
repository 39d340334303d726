"""Where the agent has been."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gaex._core.storage import replacing
from gaex.runs.layout import COVERAGE, COVERAGE_COLUMNS, ROOMS


def cell_keys(cells: np.ndarray) -> np.ndarray:
    """One number for each (room, x, y) row, which sorts far faster than the rows do."""
    return cells @ np.array((2**40, 2**20, 1))


def keep_screen(folder: Path, room: int, screen: np.ndarray) -> None:
    """A report draws the room's visits over it."""
    (folder / ROOMS).mkdir(exist_ok=True)
    with replacing(folder / ROOMS / f"{room}.png") as file:
        Image.fromarray(screen).save(file, "png")


class Coverage:
    """Visits to each (room, x, y) cell, as environments report them in `info["cell"]`."""

    def __init__(self) -> None:
        self._visits: Counter[tuple[int, ...]] = Counter()
        self._rooms: set[int] = set()

    def add(self, cells: np.ndarray) -> None:
        if len(cells) > 64:  # a whole episode, with many repeats
            _, first, counts = np.unique(cell_keys(cells), return_index=True, return_counts=True)
            self._visits.update(dict(zip(map(tuple, cells[first].tolist()), counts.tolist(), strict=True)))
        else:
            self._visits.update(map(tuple, cells.tolist()))
        self._rooms.update(cells[..., :1].ravel().tolist())

    def summary(self) -> dict[str, int]:
        return {"cells": len(self._visits), "rooms": len(self._rooms)} if self._visits else {}

    def table(self) -> np.ndarray:
        """Rows of room, x, y and visits."""
        return np.array([(*cell, visits) for cell, visits in sorted(self._visits.items())], np.int64).reshape(-1, 4)

    def write(self, folder: Path) -> None:
        if self._visits:
            with replacing(folder / COVERAGE) as file:
                np.savetxt(file, self.table(), "%d", ",", header=",".join(COVERAGE_COLUMNS), comments="")

    def state_dict(self) -> dict[str, Any]:
        return {"table": self.table()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._visits = Counter({tuple(cell): visits for *cell, visits in state["table"].tolist()})
        self._rooms = {cell[0] for cell in self._visits}
