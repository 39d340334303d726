"""The tasks on Gymnasium's classic-control physics."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv, Continuous_MountainCarEnv

from gaex._core.checks import require_forces
from gaex.envs.control.cells import cell_at


class SparseMountainCar(Continuous_MountainCarEnv):
    """Pays 1 at the goal, and nothing else. The engine has two thirds of Gymnasium's power."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.power = 0.001  # at Gymnasium's, Gaussian noise alone gets there often enough to learn from

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        return super().reset(seed=seed, options=options)[0], self._place()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, _, at_goal, _, _ = super().step(require_forces(action, 1))
        return observation.copy(), float(at_goal), at_goal, False, self._place()

    def _place(self) -> dict[str, Any]:
        position, velocity = self.state
        return {"cell": cell_at(position - self.min_position, 10 * (self.max_speed - velocity), 0.05)}


class SparseCartPoleSwingup(gym.Env):
    """The pole starts hanging. A step pays 1 while the cosine of its angle is above 0.8. Leaving the track ends it.

    An observation is the cart's position and velocity, the cosine and sine of the pole's angle, and its rate of turn.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 20}
    MOST_FORCE, UPRIGHT, TRACK = 10.0, 0.8, 3.0
    START, START_SPREAD = np.array((0, 0, math.pi, 0)), np.array((1, 2, 1, 3))

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float32)
        self.cart: Any = CartPoleEnv(render_mode=render_mode)
        self.cart.metadata, self.cart.tau = self.metadata, 0.05
        self.cart.masscart = 3.0  # at Gymnasium's 1 kg, random play swings up in a few episodes of a hundred
        self.cart.total_mass = self.cart.masscart + self.cart.masspole
        self.cart.x_threshold, self.cart.theta_threshold_radians = self.TRACK, math.inf
        self.cart.kinematics_integrator = "semi-implicit"  # at this step, Euler's would swing the pole up by itself

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.cart.state = self.START + self.START_SPREAD * self.np_random.uniform(-1, 1, 4)
        self.cart.steps_beyond_terminated = None
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.cart.force_mag = self.MOST_FORCE * require_forces(action, 1).item()
        off_track = self.cart.step(1)[2]  # a push to the right, with a force that may be negative
        observation, info = self._observe()
        return observation, float(observation[2] > self.UPRIGHT and not off_track), off_track, False, info

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        x, velocity, angle, turn = self.cart.state.tolist()
        observation = np.array((x, velocity, math.cos(angle), math.sin(angle), turn), np.float32)
        return observation, {"cell": cell_at(x + self.TRACK, angle % math.tau, 0.2)}

    def render(self) -> Any:
        return self.cart.render()

    def close(self) -> None:
        self.cart.close()
