"""Many Atari games, on ale-py's native threads."""

from collections import Counter, deque
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gaex._core.checks import require_count
from gaex._core.machine import usable_cores
from gaex.envs import atari
from gaex.envs.lives import FRAME_SIDE, FRAME_SKIP, STACK_DEPTH, LearningRules
from gaex.envs.vector.emulators import Emulators
from gaex.features.images import resize
from gaex.wrappers.vector.steps import Step

View = dict[str, np.ndarray]  # a row for each game: "frame", "lives", and "screen" or "cell" where there are any


class _Played(NamedTuple):
    """One step of some whole games."""

    view: View  # of the next game, where one has finished
    points: np.ndarray
    over: np.ndarray
    truncated: np.ndarray
    last_views: list[View]  # one row of each game that finished, in order


class _NativeGames:
    """Whole games on ale-py, whose own handling of lives would restart them.

    They give raw screens. Our kernel resizes one to the same pixels in a seventh of ale-py's time.
    """

    def __init__(self, like: atari.AtariGame, count: int, threads: int, **rules: Any) -> None:
        from ale_py import AtariVectorEnv

        class Native(AtariVectorEnv):
            metadata = {}  # it writes its mode here, and the inherited dict is shared by all vector envs

        height, width = like.ale.getScreenDims()
        options = {
            "num_threads": min(threads, count),
            "repeat_action_probability": rules["sticky_actions"],
            "frameskip": rules["frame_skip"],
            "noop_max": rules["noop_max"],
            "max_num_frames_per_episode": rules["max_frames"],
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "reward_clipping": False,
            "use_fire_reset": False,
            "img_height": height,
            "img_width": width,
            "stack_num": 1,
        }
        self._grey = Native(like.game, count, **options)
        # ale-py gives one format, and greying pooled RGB gives other frames. So twins play in step.
        self._colour = Native(like.game, count, grayscale=False, **options) if like.screen_shape else None

    def reset(self, seeds: np.ndarray) -> View:
        greys, info = self._grey.reset(seed=seeds)
        view = {"frame": resize(greys[:, 0], FRAME_SIDE), "lives": info["lives"]}
        if self._colour:
            view["screen"] = self._colour.reset(seed=seeds)[0][:, 0]
        return view

    def send(self, actions: np.ndarray) -> None:
        self._grey.send(actions)
        if self._colour:
            self._colour.send(actions)

    def recv(self) -> _Played:
        greys, points, over, truncated, info = self._grey.recv()
        finished = np.flatnonzero(over | truncated).tolist()
        view = {"frame": resize(greys[:, 0], FRAME_SIDE), "lives": info["lives"]}
        last_views = [{"frame": resize(info["final_obs"][env, 0], FRAME_SIDE)} for env in finished]
        if self._colour:
            screens, *_, info = self._colour.recv()
            view["screen"] = screens[:, 0]
            for env, last in zip(finished, last_views, strict=True):
                last["screen"] = info["final_obs"][env, 0]
        return _Played(view, points.astype(np.float64), over, truncated, last_views)


class _WatchedGames:
    """Adds "cell" for the first game. ale-py's vector shows no RAM, so that game is played outside it.

    Once for each room, it also adds "room_screen".
    """

    SETTLED = 10  # steps in a room, by which it has been drawn whole

    def __init__(self, first: atari.AtariGame, count: int, threads: int, **rules: Any) -> None:
        self._first, self._count = first, count
        self._steps_in: Counter[int] = Counter()
        self._others = _NativeGames(first, count - 1, threads, **rules) if count > 1 else None

    def _view(self, frame: np.ndarray, info: dict[str, Any], others: View) -> View:
        first = {"frame": frame} | {key: info[key] for key in ("lives", "screen") if key in info}
        view = {key: np.asarray(value)[None] for key, value in first.items()}
        view |= {key: np.concatenate((view[key], rows), dtype=rows.dtype) for key, rows in others.items()}
        view["cell"] = np.zeros((self._count, 3), int)
        view["cell"][0] = info["cell"]
        room = int(info["cell"][0])
        self._steps_in[room] += 1
        if self._steps_in[room] == self.SETTLED:
            view["room_screen"] = np.full(self._count, None, object)
            view["room_screen"][0] = self._first.ale.getScreenRGB()
        return view

    def reset(self, seeds: np.ndarray) -> View:
        frame, info = self._first.reset(seed=int(seeds[0]))
        return self._view(frame, info, self._others.reset(seeds[1:]) if self._others else {})

    def send(self, actions: np.ndarray) -> None:
        self._action = actions[0]
        if self._others:
            self._others.send(actions[1:])

    def recv(self) -> _Played:
        frame, points, over, truncated, info = self._first.step(self._action)
        last_views = []
        if over or truncated:
            last_views.append(info | {"frame": frame})
            frame, info = self._first.reset()
        nothing = np.zeros(0, bool)
        others = self._others.recv() if self._others else _Played({}, nothing, nothing, nothing, [])
        return _Played(
            self._view(frame, info, others.view),
            np.append(points, others.points),
            np.append(over, others.over),
            np.append(truncated, others.truncated),
            last_views + others.last_views,
        )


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
        self._rules, self._action_meanings = LearningRules(episodic_life, clip_rewards), single.get_action_meanings()
        threads = usable_cores() if threads is None else require_count("threads", threads)
        kind = _WatchedGames if cells and self.game in atari.POSITION_IN_RAM else _NativeGames
        self._games = kind(single, num_envs, threads, **rules)
        self.open(batch_space(single.observation_space, STACK_DEPTH), single.action_space)

    def _reset(self, seeds: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        view = self._games.reset(seeds)
        first_frames = view.pop("frame")
        self._frames = deque((first_frames.copy() for _ in range(STACK_DEPTH)), STACK_DEPTH)
        self._scores, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        return self._present(view, np.zeros(self.num_envs, bool))

    def _send(self, actions: np.ndarray) -> None:
        self._games.send(actions)

    def _recv(self) -> Step:
        view, points, over, truncated, last_views = self._games.recv()
        finished = over | truncated
        life_lost = ~finished & (view["lives"] < self._lives)
        terminated = self._rules.terminated(over, life_lost)
        self._frames.append(view.pop("frame"))
        self._scores += points
        self._lengths += 1
        ended = terminated | truncated
        view["true_score"] = self._scores.copy()
        endings = self._end_episodes(view, last_views, ended, finished) if ended.any() else {}
        stacks, info = self._present(view, life_lost & ~ended)
        return stacks, self._rules.reward(points), terminated, truncated, info | endings

    def _present(self, view: View, life_lost: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        self._lives = view["lives"].copy()
        info = _with_masks(view | {"life_lost": life_lost}, np.ones(self.num_envs, bool))
        return np.stack(self._frames, axis=1), info

    def _end_episodes(
        self, view: View, last_views: list[View], ended: np.ndarray, finished: np.ndarray
    ) -> dict[str, Any]:
        last_view_of = dict(zip(np.flatnonzero(finished).tolist(), last_views, strict=True))
        *older, newest = self._frames
        stacks = np.full(self.num_envs, None, object)
        final: View = {key: np.zeros_like(view[key]) for key in ("screen", "cell", "true_score") if key in view}
        for env in np.flatnonzero(ended).tolist():
            seen = {"frame": newest[env]} | {key: rows[env] for key, rows in view.items()} | last_view_of.get(env, {})
            stacks[env] = np.stack([*(frames[env] for frames in older), seen["frame"]])
            for key, rows in final.items():
                rows[env] = seen[key]
        for frames in older:
            frames[ended] = newest[ended]
        info = _with_masks(final, ended)
        if finished.any():
            games = {"r": self._scores * finished, "l": self._lengths * finished}
            info |= _with_masks({"episode": _with_masks(games, finished)}, finished)
        self._scores[finished], self._lengths[finished] = 0, 0
        return _with_masks({"final_obs": stacks, "final_info": info}, ended)

    def get_action_meanings(self) -> list[str]:
        return self._action_meanings

    def close_extras(self, **kwargs: Any) -> None:
        if self._waiting:
            self.recv()
        del self._games  # stops the threads


def _with_masks(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    masks = {f"_{key}": mask for key in info}
    for key in info.keys() & {"cell", "room_screen"}:
        masks[f"_{key}"] = mask & (np.arange(len(mask)) == 0)  # only the first game is watched
    return info | masks


def make_atari(
    game: str,
    num_envs: int = 1,
    *,
    sticky_actions: float = 0.0,
    episodic_life: bool = True,
    clip_rewards: bool = True,
    noop_max: int = 30,
    max_frames: int = atari.MAX_FRAMES,
    frame_skip: int = FRAME_SKIP,
    screen: bool = False,
    cells: bool = False,
    threads: int | None = None,
) -> VectorEnv:
    """`gaex.make_atari` for many games at once, with same-step autoreset, and with `send` and `recv`.

    A finished game's true score is in `info["final_info"]["episode"]`.

    Args:
        screen: add the RGB screens as `info["screen"]`. This emulates each game twice.
        cells: report the first game's room and position as `info["cell"]`, where its RAM map is known, and
            once for each room, its screen as `info["room_screen"]`.
        threads: emulator threads. By default there is one for each core that the process may use.
    """
    rules = {"sticky_actions": sticky_actions, "noop_max": noop_max, "max_frames": max_frames, "frame_skip": frame_skip}
    return AtariGames(game, num_envs, threads, episodic_life, clip_rewards, screen, cells, **rules)
