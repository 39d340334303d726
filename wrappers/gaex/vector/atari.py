"""Many Atari games, on ale-py's native threads."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gaex.checks import require_count
from gaex.envs import atari
from gaex.stacking import repeat_first_frame
from gaex.vector.emulators import Emulators
from gaex.vector.steps import Step, final_info


class AtariGames(Emulators):
    """Made by `make_atari`. ale-py plays whole games here: its own handling of lives restarts them."""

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
        from ale_py import AtariVectorEnv

        super().__init__(num_envs)
        atari.check_options(**rules)
        self.game = atari.rom_name(game)
        self._episodic_life, self._clip_rewards = episodic_life, clip_rewards

        class Native(AtariVectorEnv):
            metadata = {}  # it writes its mode here, and the inherited dict is shared by all vector envs

        options = {
            "num_threads": 0 if threads is None else min(require_count("threads", threads), num_envs),
            "repeat_action_probability": rules["sticky_actions"],
            "noop_max": rules["noop_max"],
            "max_num_frames_per_episode": rules["max_frames"],
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "reward_clipping": False,
            "use_fire_reset": False,
        }
        self._natives = [Native(self.game, num_envs, **options)]
        self._watched = None
        if screen or (cells and self.game in atari.POSITION_IN_RAM):
            single: Any = atari.AtariGame(game, screen=screen, **rules)
            self.screen_shape = single.screen_shape
            # ale-py shows no RAM, so one game is played outside it.
            self._watched = single if cells and self.game in atari.POSITION_IN_RAM else None
        if screen:
            # ale-py gives one format, and greying pooled RGB gives other frames. So twins play in step.
            height, width, _ = single.screen_shape
            colour = {"grayscale": False, "img_height": height, "img_width": width, "stack_num": 1}
            self._natives.append(Native(self.game, num_envs, **options, **colour))
        self.single_observation_space = self._natives[0].single_observation_space
        self.single_action_space = self._natives[0].single_action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def _reset(self, seeds: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        (stacks, native_info), *colour = [native.reset(seed=seeds) for native in self._natives]
        info = {"lives": native_info["lives"]} | {"screen": screens[:, 0] for screens, _ in colour}
        if self._watched is not None:
            self._show_watched(stacks, info, *self._watched.reset(seed=int(seeds[0])))
        self._ages, self._lengths = np.zeros(self.num_envs, int), np.zeros(self.num_envs, int)
        self._scores, self._lives = np.zeros(self.num_envs), info["lives"].copy()
        repeat_first_frame(stacks, self._ages)
        self._watched_stack = stacks[0].copy()
        return stacks, self._masked(info, np.ones(self.num_envs, bool))

    def _send(self, actions: np.ndarray) -> None:
        self._first_action = int(actions[0])
        for native in self._natives:
            native.send(actions)

    def _recv(self) -> Step:
        watched = self._watched.step(self._first_action) if self._watched is not None else None
        (stacks, points, over, truncated, native_info), *colour = [native.recv() for native in self._natives]
        rewards = points.astype(np.float64)
        info = {"lives": native_info["lives"]} | {"screen": step[0][:, 0] for step in colour}
        # What each step arrived at, for the games that it also restarted.
        last = {env: {"stack": native_info["final_obs"][env]} for env in np.flatnonzero(over | truncated).tolist()}
        for env, seen in last.items():
            seen |= {"screen": step[4]["final_obs"][env, 0] for step in colour}
        if watched is not None and self._watched is not None:
            frame, rewards[0], over[0], truncated[0], seen = watched
            self._watched_stack = np.concatenate((self._watched_stack[1:], frame[None]))
            last.pop(0, None)
            if over[0] or truncated[0]:
                last[0] = seen | {"stack": self._watched_stack.copy()}
                frame, seen = self._watched.reset()
            stacks[0] = self._watched_stack
            self._show_watched(stacks, info, frame, seen)

        finished = over | truncated
        self._scores += rewards
        self._lengths += 1
        self._ages += 1
        terminated = over | (self._episodic_life & ~finished & (info["lives"] < self._lives))
        self._lives = info["lives"].copy()
        self._masked(info, np.ones(self.num_envs, bool))
        if (ended := terminated | truncated).any():
            self._end_episodes(stacks, info, last, ended, finished)
        repeat_first_frame(stacks, self._ages)
        if watched is not None:
            self._watched_stack = stacks[0].copy()
        return stacks, rewards.clip(-1, 1) if self._clip_rewards else rewards, terminated, truncated, info

    def _show_watched(self, stacks: np.ndarray, info: dict[str, Any], frame: np.ndarray, seen: dict) -> None:
        stacks[0, -1] = frame
        info["cell"] = np.zeros((self.num_envs, 3), int)
        for key, values in info.items():
            values[0] = seen[key]

    def _masked(self, info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
        info |= {f"_{key}": mask for key in info}
        if "cell" in info:
            info["_cell"] = mask & (np.arange(self.num_envs) == 0)
        return info

    def _end_episodes(
        self, stacks: np.ndarray, info: dict[str, Any], last: dict[int, dict], ended: np.ndarray, finished: np.ndarray
    ) -> None:
        """Lays out the final states as Gymnasium's own vector environments do."""
        final, finals = final_info(info, ended), np.full(self.num_envs, None, object)
        kept = [key for key in ("screen", "cell") if key in info]
        final |= {key: np.zeros_like(info[key]) for key in kept}
        for env in np.flatnonzero(ended).tolist():
            seen = last.get(env, {})
            finals[env] = seen.get("stack", stacks[env]).copy()
            repeat_first_frame(finals[env][None], self._ages[env : env + 1])
            for key in kept:
                final[key][env] = seen.get(key, info[key][env])
        self._masked(final, ended)
        info |= {"final_obs": finals, "_final_obs": ended}
        if finished.any():
            game = {"r": self._scores * finished, "l": self._lengths * finished}
            final |= {"episode": self._masked(game, finished), "_episode": finished}
        self._ages[ended], self._scores[finished], self._lengths[finished] = 0, 0, 0

    def close_extras(self, **kwargs: Any) -> None:
        if self._waiting:
            self.recv()
        self._natives.clear()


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
