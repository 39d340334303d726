"""Many Atari games, on ale-py's native threads."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from gaex.checks import require_count
from gaex.envs import atari
from gaex.envs.lives import STACK_DEPTH
from gaex.stacking import FrameStack, repeat_first_frame
from gaex.vector.emulators import Emulators
from gaex.vector.steps import Step

View = dict[str, np.ndarray]


class _NativeGames:
    """Whole games on ale-py, whose own handling of lives would restart them.

    A view of the games is a dict of arrays: "stack", "lives", and "screen" if asked for.
    """

    def __init__(self, game: str, count: int, threads: int, screen_shape: tuple[int, ...] | None, **rules: Any) -> None:
        from ale_py import AtariVectorEnv

        class Native(AtariVectorEnv):
            metadata = {}  # it writes its mode here, and the inherited dict is shared by all vector envs

        options = {
            "num_threads": threads,
            "repeat_action_probability": rules["sticky_actions"],
            "noop_max": rules["noop_max"],
            "max_num_frames_per_episode": rules["max_frames"],
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "reward_clipping": False,
            "use_fire_reset": False,
        }
        self.grey, self._colour = Native(game, count, **options), None
        if screen_shape:
            # ale-py gives one format, and greying pooled RGB gives other frames. So twins play in step.
            colour: dict[str, Any] = {
                "grayscale": False,
                "img_height": screen_shape[0],
                "img_width": screen_shape[1],
                "stack_num": 1,
            }
            self._colour = Native(game, count, **options | colour)

    def reset(self, seeds: np.ndarray) -> View:
        stacks, info = self.grey.reset(seed=seeds)
        screens = {"screen": self._colour.reset(seed=seeds)[0][:, 0]} if self._colour else {}
        return {"stack": stacks, "lives": info["lives"]} | screens

    def send(self, actions: np.ndarray) -> None:
        self.grey.send(actions)
        if self._colour:
            self._colour.send(actions)

    def recv(self) -> tuple[View, np.ndarray, np.ndarray, np.ndarray, dict[int, View]]:
        """The view, points, game over, truncated, and by number the last view of each game that restarted."""
        stacks, points, over, truncated, info = self.grey.recv()
        view = {"stack": stacks, "lives": info["lives"]}
        last = {env: {"stack": info["final_obs"][env]} for env in np.flatnonzero(over | truncated).tolist()}
        if self._colour:
            screens, *_, info = self._colour.recv()
            view["screen"] = screens[:, 0]
            for env, seen in last.items():
                seen["screen"] = info["final_obs"][env, 0]
        return view, points.astype(np.float64), over, truncated, last


class _WatchedGames(_NativeGames):
    """Adds "cell" for the first game. ale-py shows no RAM, so that game is replaced by one played outside it."""

    def __init__(self, game: str, count: int, threads: int, screen_shape: tuple[int, ...] | None, **rules: Any) -> None:
        super().__init__(game, count, threads, screen_shape, **rules)
        self._first = FrameStack(atari.AtariGame(game, screen=screen_shape is not None, **rules), STACK_DEPTH)

    def _showing(self, view: View, stack: np.ndarray, info: dict[str, Any]) -> View:
        view["cell"] = np.zeros((len(view["lives"]), 3), int)
        for key, values in view.items():
            values[0] = stack if key == "stack" else info[key]
        return view

    def reset(self, seeds: np.ndarray) -> View:
        return self._showing(super().reset(seeds), *self._first.reset(seed=int(seeds[0])))

    def send(self, actions: np.ndarray) -> None:
        super().send(actions)
        self._action = actions[0]

    def recv(self) -> tuple[View, np.ndarray, np.ndarray, np.ndarray, dict[int, View]]:
        stack, *outcome, info = self._first.step(self._action)
        view, points, over, truncated, last = super().recv()
        points[0], over[0], truncated[0] = outcome
        last.pop(0, None)
        if over[0] or truncated[0]:
            last[0] = info | {"stack": stack}
            stack, info = self._first.reset()
        return self._showing(view, stack, info), points, over, truncated, last


class AtariGames(Emulators):
    """Made by `make_atari`. Splits games into lives, and lays out its info as Gymnasium's vector envs do."""

    def __init__(
        self,
        game: str,
        num_envs: int,
        threads: int | None,
        episodic_life: bool,
        clip_rewards: bool,
        screen: bool,
        cells: bool,
        **rules: Any,
    ) -> None:
        super().__init__(num_envs)
        single = atari.AtariGame(game, screen=screen, **rules)  # checks the options, which ale-py would not survive
        self.game, self.screen_shape = single.game, single.screen_shape
        self._episodic_life, self._clip_rewards = episodic_life, clip_rewards
        threads = 0 if threads is None else min(require_count("threads", threads), num_envs)
        kind = _WatchedGames if cells and self.game in atari.POSITION_IN_RAM else _NativeGames
        self._games = kind(self.game, num_envs, threads, self.screen_shape, **rules)
        self.open(self._games.grey)

    def _reset(self, seeds: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        view = self._games.reset(seeds)
        self._ages, self._lengths = np.zeros(self.num_envs, int), np.zeros(self.num_envs, int)
        self._scores = np.zeros(self.num_envs)
        return self._present(view)

    def _send(self, actions: np.ndarray) -> None:
        self._games.send(actions)

    def _recv(self) -> Step:
        view, points, over, truncated, last = self._games.recv()
        finished = over | truncated
        terminated = over | (self._episodic_life & ~finished & (view["lives"] < self._lives))
        self._scores += points
        self._lengths += 1
        self._ages += 1
        ended = terminated | truncated
        endings = self._end_episodes(view, last, ended, finished) if ended.any() else {}
        stacks, info = self._present(view)
        return stacks, points.clip(-1, 1) if self._clip_rewards else points, terminated, truncated, info | endings

    def _present(self, view: View) -> tuple[np.ndarray, dict[str, Any]]:
        self._lives = view["lives"].copy()
        repeat_first_frame(stacks := view.pop("stack"), self._ages)
        return stacks, _with_masks(view, np.ones(self.num_envs, bool))

    def _end_episodes(
        self, view: View, last: dict[int, View], ended: np.ndarray, finished: np.ndarray
    ) -> dict[str, Any]:
        stacks = np.full(self.num_envs, None, object)
        final: View = {key: np.zeros_like(view[key]) for key in ("screen", "cell") if key in view}
        for env in np.flatnonzero(ended).tolist():
            seen = {key: values[env] for key, values in view.items()} | last.get(env, {})
            stacks[env] = seen["stack"].copy()
            repeat_first_frame(stacks[env][None], self._ages[env : env + 1])
            for key, values in final.items():
                values[env] = seen[key]
        info = _with_masks(final, ended)
        if finished.any():
            games = {"r": self._scores * finished, "l": self._lengths * finished}
            info |= _with_masks({"episode": _with_masks(games, finished)}, finished)
        self._ages[ended], self._scores[finished], self._lengths[finished] = 0, 0, 0
        return _with_masks({"final_obs": stacks, "final_info": info}, ended)

    def close_extras(self, **kwargs: Any) -> None:
        if self._waiting:
            self.recv()
        del self._games  # stops the threads


def _with_masks(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    return info | {f"_{key}": mask & (np.arange(len(mask)) == 0) if key == "cell" else mask for key in info}


def make_atari(
    game: str,
    num_envs: int = 1,
    *,
    sticky_actions: float = 0.0,
    episodic_life: bool = True,
    clip_rewards: bool = True,
    noop_max: int = 30,
    max_frames: int = atari.MAX_FRAMES,
    screen: bool = False,
    cells: bool = False,
    threads: int | None = None,
) -> VectorEnv:
    """`gaex.make_atari` for many games at once, with same-step autoreset, and with `send` and `recv`.

    A finished game's true score is in `info["final_info"]["episode"]`.

    Args:
        screen: add the RGB screens as `info["screen"]`. This emulates each game twice.
        cells: report the first game's room and position as `info["cell"]`, where its RAM map is known.
        threads: emulator threads. By default there is one for each core.
    """
    rules = {"sticky_actions": sticky_actions, "noop_max": noop_max, "max_frames": max_frames}
    return AtariGames(game, num_envs, threads, episodic_life, clip_rewards, screen, cells, **rules)
