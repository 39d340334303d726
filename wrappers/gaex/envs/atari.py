"""One Atari game, with its RAM and rendering."""

import re
from typing import Any

import gymnasium as gym
import numpy as np

from gaex._core.checks import InputError, require_action, require_choice, require_count, require_number, suggestion
from gaex.envs.lives import FRAME_SIDE, FRAME_SKIP, preprocess, require_frame_skip
from gaex.features.images import resize

MAX_FRAMES = 108_000  # half an hour of play

# The RAM addresses of the room and of the player's x and y.
POSITION_IN_RAM = {
    "hero": (28, 27, 31),
    "montezuma_revenge": (3, 42, 43),
    "private_eye": (92, 63, 86),
    "venture": (90, 85, 26),
}
_Y_POINTS_UP = ("hero", "montezuma_revenge")
# The column and row of the player's middle at x = y = 0, and the rows in a unit of y. Private Eye's y is no row.
PLACE_ON_SCREEN = {"hero": (3, -108, 1), "montezuma_revenge": (4, 62, 1), "venture": (0, 25, 2)}
CELL_SIDE = 8
_MULTIPLAYER = ("combat", "joust", "maze_craze", "warlords")  # loading one ends the process


def rom_name(game: str) -> str:
    """ale-py's name for a game, however it was typed."""
    from ale_py import roms

    def letters(name: str) -> str:
        return re.sub(r"[^a-z0-9]", "", name.lower())

    by_letters = {letters(rom): rom for rom in roms.get_all_rom_ids()}
    bare = re.sub(r"(?i)^ale/|(noframeskip|deterministic)?(-v\d+)?$", "", str(game).strip())
    for spelling in (letters(bare), letters(re.sub(r"(?i)(?<=montezuma)\W?s?(\W|_)*(revenge)?", "revenge", bare))):
        if by_letters.get(spelling) in _MULTIPLAYER:
            raise InputError(f"{game} has no mode for one player, so ale-py cannot run it")
        if spelling in by_letters:
            return by_letters[spelling]
    raise InputError(f"Unknown Atari game {game!r}.{suggestion(letters(bare), map(title_of, by_letters.values()))}")


def title_of(rom: str) -> str:
    return rom.title().replace("_", "")


def _check_options(sticky_actions: float, noop_max: int, max_frames: int, frame_skip: int) -> None:
    if isinstance(sticky_actions, bool):
        raise InputError("sticky_actions is the chance that an action repeats: 0.25 is usual, and 0 is off")
    require_number("sticky_actions", sticky_actions, 0, 1)
    require_frame_skip(frame_skip)
    require_count("noop_max", noop_max, 0, 1000)
    require_count("max_frames", max_frames, noop_max + 1, 2**31 - 1)


class AtariGame(gym.Env):
    """A whole game: each action lasts several frames, and the last two are max-pooled, greyed and resized."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 60 // FRAME_SKIP}

    def __init__(
        self,
        game: str,
        sticky_actions: float,
        noop_max: int,
        max_frames: int,
        screen: bool,
        render_mode: str | None = None,
        frame_skip: int = FRAME_SKIP,
    ) -> None:
        _check_options(sticky_actions, noop_max, max_frames, frame_skip)
        if render_mode is not None:
            require_choice("render_mode", render_mode, self.metadata["render_modes"])
        self.game, self.render_mode = rom_name(game), render_mode
        self._sticky_actions, self._noop_max, self._max_frames = sticky_actions, noop_max, max_frames
        self._with_screen, self._frame_skip = screen, frame_skip
        self.metadata = self.metadata | {"render_fps": 60 / frame_skip}
        self._boot()
        self._actions = [action.value for action in self.ale.getMinimalActionSet()]
        self._lives: int | None = None
        self._last_grey = np.zeros((2, *self.ale.getScreenDims()), np.uint8)
        self._last_rgb = np.zeros((*self._last_grey.shape, 3), np.uint8)
        self.screen_shape = self._last_rgb.shape[1:] if screen else None
        self.action_space = gym.spaces.Discrete(len(self._actions))
        self.observation_space = gym.spaces.Box(0, 255, (FRAME_SIDE, FRAME_SIDE), np.uint8)

    def _boot(self) -> None:
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        self.ale.setFloat("repeat_action_probability", float(self._sticky_actions))
        self.ale.setInt("max_num_frames_per_episode", self._max_frames)
        self.ale.setBool("display_screen", self.render_mode == "human")
        self._load_rom()

    def _load_rom(self) -> None:
        from ale_py import roms

        self.ale.loadROM(str(roms.get_rom_path(self.game)))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self.ale.setInt("random_seed", seed % 2**31)
            self._load_rom()
        self.ale.reset_game()
        for _ in range(self.np_random.integers(self._noop_max + 1)):
            self.ale.act(0)
        self._grab(0)
        self._grab(1)
        self._lives = self.ale.lives()
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if self._lives is None:
            raise gym.error.ResetNeeded("Call reset() before step()")
        buttons = self._actions[require_action(action, len(self._actions))]
        points = 0
        for frames_left in reversed(range(self._frame_skip)):
            points += self.ale.act(buttons)
            if frames_left < 2:
                self._grab(frames_left)
        frame, info = self._observe()
        return frame, float(points), self.ale.game_over(with_truncation=False), self.ale.game_truncated(), info

    def _grab(self, slot: int) -> None:
        self.ale.getScreenGrayscale(self._last_grey[slot])
        if self._with_screen:
            self.ale.getScreenRGB(self._last_rgb[slot])

    def _observe(self) -> tuple[np.ndarray, dict]:
        lives, ram = self.ale.lives(), self.ale.getRAM()
        info: dict[str, Any] = {"lives": lives, "life_lost": lives < (self._lives or 0), "ram": ram}
        self._lives = lives
        if self.game in POSITION_IN_RAM:
            room, x, y = map(ram.item, POSITION_IN_RAM[self.game])
            y = 255 - y if self.game in _Y_POINTS_UP else y
            info["cell"] = np.array((room, x // CELL_SIDE, y // CELL_SIDE))
        if self._with_screen:
            info["screen"] = np.maximum(self._last_rgb[0], self._last_rgb[1])
        return resize(np.maximum(self._last_grey[0], self._last_grey[1]), FRAME_SIDE), info

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self.ale.getMinimalActionSet()]

    def render(self) -> Any:
        return self.ale.getScreenRGB() if self.render_mode == "rgb_array" else None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "ale": self.ale.cloneState(include_rng=True)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._boot()
        self.ale.restoreState(state["ale"])


def make_atari(
    game: str,
    *,
    sticky_actions: float = 0.0,
    episodic_life: bool = True,
    clip_rewards: bool = True,
    noop_max: int = 30,
    max_frames: int = MAX_FRAMES,
    frame_skip: int = FRAME_SKIP,
    screen: bool = False,
    render_mode: str | None = None,
) -> gym.Env:
    """An Atari game with the preprocessing of the GAEX paper. Observations are uint8 (4, 84, 84).

    Args:
        game: a name such as "Venture", "Montezuma's Revenge" or "ALE/Venture-v5". It picks only the game.
        sticky_actions: the chance that a frame repeats the previous action.
        episodic_life: a lost life ends the episode, and `reset()` without a seed goes on with the game.
        clip_rewards: clip rewards to [-1, 1]. `info["true_score"]` is unclipped either way.
        noop_max: each game starts with up to this many idle frames.
        max_frames: the game is truncated after this many frames.
        frame_skip: the frames that an action lasts, of which the last two are pooled.
        screen: add the RGB screen as `info["screen"]`, which `BassFeatures` reads.
        render_mode: "rgb_array" or "human".
    """
    return preprocess(
        AtariGame,
        episodic_life,
        clip_rewards,
        game=game,
        sticky_actions=sticky_actions,
        noop_max=noop_max,
        max_frames=max_frames,
        frame_skip=frame_skip,
        screen=screen,
        render_mode=render_mode,
    )
