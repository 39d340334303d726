"""Super Mario Bros, with the reward that the GAEX paper knew."""

import importlib.metadata
import re
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import require_action, require_choice
from gaex.envs.lives import FRAME_SIDE, FRAME_SKIP, preprocess, require_frame_skip
from gaex.features.images import resize

INSTALL = 'pip install "gym-super-mario-bros>=9.1" "nes-py>=9.0.1"'
ACTION_SETS = {"right": "RIGHT_ONLY", "simple": "SIMPLE_MOVEMENT", "complex": "COMPLEX_MOVEMENT"}
STAGES = [f"{world}-{stage}" for world in range(1, 9) for stage in range(1, 5)]
CELL_SIDE = 16
_BUTTONS = {"NOOP": 0, "A": 1, "B": 2, "up": 16, "down": 32, "left": 64, "right": 128}
_LONGEST_STRIDE = 5  # pixels in a frame; a longer move is a pipe, a death or a new stage
_DEATH_PENALTY, _REWARD_LIMIT = 25, 15


def is_mario(name: str) -> bool:
    return re.match(r"(?i)(super[\W_]*)?mario(?![\W_]*bros)|super[\W_]*mario", name.strip()) is not None


def stage_of(name: str) -> tuple[int, int] | None:
    """The (world, stage) in a name such as "SuperMarioBros-1-1" or "1-1", or None for the whole game."""
    stage = re.sub(r"(?i)^(super[\W_]*)?mario([\W_]*bros)?[\W_]*|-v0$", "", str(name).strip())
    if stage in ("", "v0"):
        return None
    require_choice("stage", stage, STAGES)
    return int(stage[0]), int(stage[2])


def action_set_name(actions: str) -> str:
    name = {long.lower(): short for short, long in ACTION_SETS.items()}.get(str(actions).lower(), str(actions).lower())
    require_choice("action set", name, ACTION_SETS)
    return ACTION_SETS[name]


def require_mario() -> None:
    for package in ("gym-super-mario-bros", "nes-py"):
        try:
            version = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            version = "0"
        if int(version.split(".")[0]) < 9:
            raise ImportError(f"Mario needs version 9 or later of {package}. Install it with:\n    {INSTALL}")


class MarioGame(gym.Env):
    """A whole game or one stage: each action lasts several frames, and the last two are max-pooled."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 60 // FRAME_SKIP}

    def __init__(
        self, name: str, actions: str, screen: bool, render_mode: str | None = None, frame_skip: int = FRAME_SKIP
    ) -> None:
        stage, action_set = stage_of(name), action_set_name(actions)
        if render_mode is not None:
            require_choice("render_mode", render_mode, self.metadata["render_modes"])
        self._frame_skip = require_frame_skip(frame_skip)
        self.metadata = self.metadata | {"render_fps": 60 / frame_skip}
        require_mario()
        from gym_super_mario_bros import SuperMarioBrosEnv
        from gym_super_mario_bros import actions as action_sets

        self.nes = SuperMarioBrosEnv(target=stage, render_mode=render_mode)
        self.render_mode, self._closed = render_mode, False
        self.buttons = [sum(_BUTTONS[button] for button in held) for held in getattr(action_sets, action_set)]
        self._action_meanings = [" ".join(held) for held in getattr(action_sets, action_set)]
        self.screen_shape = self.nes.observation_space.shape if screen else None
        self.action_space = gym.spaces.Discrete(len(self.buttons))
        self.observation_space = gym.spaces.Box(0, 255, (FRAME_SIDE, FRAME_SIDE), np.uint8)
        self._playing = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._last = self.nes.reset()[1]
        self._behind = self._stage_best = self._stages = 0
        self._playing = True
        return self._observe(self.nes.observation("grayscale"), died=False, flag=False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if not self._playing:
            raise gym.error.ResetNeeded("Call reset() before the first step, and after the game ends")
        buttons = self.buttons[require_action(action, len(self.buttons))]
        reward, died, flag, frames = 0.0, False, False, []
        for frames_left in reversed(range(self._frame_skip)):
            frame_reward, over = self.play_frame(buttons)
            reward += frame_reward
            died, flag = died or self._last["death"], flag or self._last["flag_get"]
            if frames_left < 2 or over:
                frames.append(self.nes.observation("grayscale"))
            if over:
                break
        frame, info = self._observe(np.maximum(frames[0], frames[-1]), died, flag)
        return frame, reward, over, False, info

    def play_frame(self, buttons: int) -> tuple[float, bool]:
        """One emulator frame. Returns its reward (change in x, clock and death), and whether the game is over."""
        last = self._last
        _, _, over, _, now = self.nes.step(buttons)
        self._last, self._playing = now, not over
        self._stages += now["flag_get"] and not last["flag_get"]
        if (now["world"], now["stage"]) != (last["world"], last["stage"]):
            self._behind, self._stage_best = self._behind + self._stage_best, 0
        stride = now["x_pos"] - last["x_pos"]
        reward = min(now["time"] - last["time"], 0) - _DEATH_PENALTY * now["death"]
        if abs(stride) <= _LONGEST_STRIDE:
            reward += stride
            self._stage_best = max(self._stage_best, now["x_pos"])
        return min(max(reward, -_REWARD_LIMIT), _REWARD_LIMIT), over

    def _observe(self, grey: np.ndarray, died: bool, flag: bool) -> tuple[np.ndarray, dict]:
        now = self._last
        room = 4 * (now["world"] - 1) + now["stage"] - 1
        info = {
            "life_lost": bool(died),
            "flag_get": bool(flag),
            "furthest": self._behind + self._stage_best,
            "stages": int(self._stages),
            "cell": np.array((room, now["x_pos"] // CELL_SIDE, now["y_pixel"] // CELL_SIDE)),
        }
        if self.screen_shape:
            info["screen"] = self.nes.observation("rgb_array_contiguous")
        return resize(grey, FRAME_SIDE), info

    def get_action_meanings(self) -> list[str]:
        return self._action_meanings

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return self.nes.observation("rgb_array_contiguous")
        return self.nes.render()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.nes.close()


def make_mario(
    name: str = "SuperMarioBros",
    *,
    actions: str = "simple",
    episodic_life: bool = True,
    clip_rewards: bool = True,
    frame_skip: int = FRAME_SKIP,
    screen: bool = False,
    render_mode: str | None = None,
) -> gym.Env:
    """Super Mario Bros with the preprocessing of the GAEX paper. Observations are uint8 (4, 84, 84).

    `info["furthest"]` is the distance reached, summed over stages, and `info["stages"]` counts those cleared.
    The other options are those of `make_atari`.

    Args:
        name: "SuperMarioBros" for the whole game, or one stage with one life, as "SuperMarioBros-1-1".
        actions: "right" (5 actions), "simple" (7) or "complex" (12).
    """
    options = {"name": name, "actions": actions, "frame_skip": frame_skip, "screen": screen, "render_mode": render_mode}
    return preprocess(MarioGame, episodic_life, clip_rewards, **options)
