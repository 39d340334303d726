"""The tasks on Gymnasium's MuJoCo robots."""

import itertools
import math
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import require_choice, require_forces
from gaex.envs.control.cells import cell_at
from gaex.envs.control.drawing import Sketch

try:
    import mujoco
    from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv
    from gymnasium.envs.mujoco.swimmer_v5 import SwimmerEnv
except ImportError as error:
    raise ImportError('This task needs the mujoco extra: pip install "gymnasium[mujoco]"') from error


def _draws_flat(env: Any, render_mode: str | None) -> None:
    if render_mode is not None:
        require_choice("render_mode", render_mode, ["rgb_array"])
    gym.utils.EzPickle.__init__(env, render_mode)
    env.render_mode, env.metadata["render_modes"] = render_mode, ["rgb_array"]


class SparseHalfCheetah(HalfCheetahEnv):
    """Pays 1 for each step with the body beyond x = 5, which it observes. A step is 0.01 s, a fifth of Gymnasium's."""

    GOAL = 5.0

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(frame_skip=1, exclude_current_positions_from_observation=False)
        _draws_flat(self, render_mode)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        self.do_simulation(require_forces(action, self.model.nu), self.frame_skip)
        return self._get_obs(), float(self.data.qpos[0] > self.GOAL), False, False, self._get_reset_info()

    def _get_reset_info(self) -> dict[str, Any]:
        x, height = self.data.qpos[:2].tolist()
        return {"x_position": x, "cell": cell_at(x + 20, 4 - 4 * height, 0.25)}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        x = self.data.qpos[0]
        sketch = Sketch((x, 1), 4)
        sketch.rod((x - 2, 0), (x + 2, 0), 0.01, "grey")
        for metre in range(round(x) - 2, round(x) + 3):
            sketch.disc((metre, 0), 0.04, "grey")
        sketch.rod((self.GOAL, 0), (self.GOAL, 2), 0.02, "green")
        sketch.robot(self.model, self.data, [0, 2])
        return sketch.pixels()


class SwimmerGather(SwimmerEnv):
    """A swimmer between walls, among eight apples that pay 1 and eight bombs that cost 1. A step is 0.05 s.

    It observes its position, joints and velocities, and then ten sensors for apples and ten for bombs. They share
    the half-circle ahead, from right to left, and each reads 1 - distance / 6 for the nearest thing in its sector.
    """

    WALL, CATCH_RANGE, SENSOR_RANGE, SENSORS = 7.0, 1.0, 6.0, 10
    WORTH = np.repeat((1.0, -1.0), 8)
    SITES = np.array([site for site in itertools.product(range(-6, 6, 2), repeat=2) if site != (0, 0)], float)

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(frame_skip=5, exclude_current_positions_from_observation=False)
        _draws_flat(self, render_mode)
        self.model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER  # Gymnasium's Runge-Kutta takes 3 times as long
        self.model.jnt_limited[:2], self.model.jnt_range[:2] = True, (-self.WALL, self.WALL)
        width = self.model.nq + self.model.nv + 2 * self.SENSORS
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.float64)
        self.places, self.worths = self.SITES[:0], self.WORTH[:0]  # of the things that are left

    @property
    def centre(self) -> np.ndarray:
        """Of its mass. Any one part of it swings far enough to catch things by thrashing."""
        return self.data.subtree_com[1, :2]

    def reset_model(self) -> np.ndarray:
        self.places, self.worths = self.np_random.permutation(self.SITES)[: len(self.WORTH)], self.WORTH
        return super().reset_model()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        self.do_simulation(require_forces(action, self.model.nu), self.frame_skip)
        centre, reward = self.centre.tolist(), 0.0
        left = [math.dist(place, centre) > self.CATCH_RANGE for place in self.places.tolist()]
        if not all(left):
            reward = float(self.worths[np.logical_not(left)].sum())
            self.places, self.worths = self.places[left], self.worths[left]
        return self._get_obs(), reward, not any(left), False, self._get_reset_info()

    def _get_obs(self) -> np.ndarray:
        (x, y), heading = self.centre.tolist(), float(self.data.qpos[2])
        readings = [0.0] * (2 * self.SENSORS)
        for (there_x, there_y), worth in zip(self.places.tolist(), self.worths.tolist(), strict=True):
            from_right = (math.atan2(there_y - y, there_x - x) - heading + math.pi / 2) % math.tau
            if (sector := int(from_right / math.pi * self.SENSORS)) < self.SENSORS:
                sensor = sector + self.SENSORS * (worth < 0)
                readings[sensor] = max(readings[sensor], 1 - math.hypot(there_x - x, there_y - y) / self.SENSOR_RANGE)
        return np.concatenate((self.data.qpos, self.data.qvel, readings))

    def _get_reset_info(self) -> dict[str, Any]:
        x, y = self.centre.tolist()
        return {"x_position": x, "y_position": y, "cell": cell_at(x + self.WALL, self.WALL - y, 0.25)}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        sketch = Sketch((0, 0), 2 * self.WALL + 1)
        for start, end in itertools.pairwise(self.WALL * np.array(((1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1)))):
            sketch.rod(start, end, 0.05, "grey")
        for place, worth in zip(self.places, self.worths, strict=True):
            sketch.disc(place, 0.3, "green" if worth > 0 else "black")
        sketch.robot(self.model, self.data, [0, 1])
        return sketch.pixels()
