"""Places in a plane as cells of the coverage map."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

CELLS_IN_A_SQUARE = 4  # along each side of a maze's square


def cell_at(right: float, down: float, side: float) -> np.ndarray:
    """(room, x, y) from the distances to the map's left and top edges. A place beyond those lies on them."""
    return np.array((0, max(0, math.floor(right / side)), max(0, math.floor(down / side))))


def is_maze(env_id: str) -> bool:
    return env_id.startswith(("PointMaze_", "AntMaze_"))


class MazeCells(gym.Wrapper):
    """Reports the place in a maze of Gymnasium-Robotics as `info["cell"]`."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, info | {"cell": self._cell(observation)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, info | {"cell": self._cell(observation)}

    def _cell(self, observation: dict[str, Any]) -> np.ndarray:
        maze, (x, y) = self.get_wrapper_attr("maze"), observation["achieved_goal"]
        return cell_at(x + maze.x_map_center, maze.y_map_center - y, maze.maze_size_scaling / CELLS_IN_A_SQUARE)
