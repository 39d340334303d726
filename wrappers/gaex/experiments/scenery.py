"""What a map of visits is drawn over."""

from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gaex._core.checks import InputError
from gaex.envs import atari
from gaex.envs.by_name import is_atari, make_gym
from gaex.envs.control.cells import CELLS_IN_A_SQUARE, is_maze
from gaex.envs.grids import is_grid
from gaex.experiments.records import Record
from gaex.runs.layout import ROOMS

_LAYOUTS = 16
_WALL = 2  # MiniGrid's code


class Backdrop(NamedTuple):
    picture: np.ndarray  # [height, width], from black at 0 to white at 1
    edges: tuple[float, float, float, float]  # left, right, bottom and top, in cells
    aspect: float = 1.0  # a cell's height over its width


def _screens(game: str, records: list[Record]) -> dict[int, Backdrop]:
    left, top, rows_in_a_unit = atari.PLACE_ON_SCREEN[game]
    files = {file.stem: file for record in records for file in (record.folder / ROOMS).glob("*.png")}
    backdrops = {}
    for room in filter(str.isdecimal, files):
        with Image.open(files[room]) as screen:
            grey = np.asarray(screen.convert("L")) / 255
        height, width = grey.shape
        edges = np.array((-left, width - left, (height - top) / rows_in_a_unit, -top / rows_in_a_unit))
        # A pale negative, so that the visits stand out and the page prints well.
        backdrops[int(room)] = Backdrop(1 - 0.8 * grey, tuple(edges / atari.CELL_SIDE), rows_in_a_unit)
    return backdrops


def _walls(env_id: str) -> Backdrop:
    """Where the layout changes, a wall is as dark as it is common."""
    with closing(make_gym(env_id)) as env:
        task: Any = env.unwrapped
        if is_maze(env_id):
            walls, side = np.array([[square == 1 for square in row] for row in task.maze.maze_map]), CELLS_IN_A_SQUARE
        else:
            walls, side = np.zeros((task.height, task.width)), 1
            for seed in range(_LAYOUTS):
                env.reset(seed=seed)
                walls += (task.grid.encode()[..., 0].T == _WALL) / _LAYOUTS
    return Backdrop(1 - 0.6 * walls, (0, side * walls.shape[1], side * walls.shape[0], 0))


def backdrops(records: list[Record]) -> dict[int, Backdrop]:
    """By room, for those of the runs' task that have one."""
    env_id = records[0].config["env_id"]
    with suppress(ImportError, InputError):  # a report needs none of the packages that the runs did
        if (is_grid(env_id) or is_maze(env_id)) and ":" not in env_id:
            return {0: _walls(env_id)}
        if is_atari(env_id) and (game := atari.rom_name(env_id)) in atari.PLACE_ON_SCREEN:
            return _screens(game, records)
    return {}
