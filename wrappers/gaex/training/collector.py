"""Feeding a replay from emulators that run while the learner works."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gaex._core.transfer import upload
from gaex.bonuses.base import Bonus
from gaex.training.replay import Replay
from gaex.wrappers.vector.bonuses import VectorVisits
from gaex.wrappers.vector.steps import Step, begin_step


class Collector:
    """Steps same-step environments that give frame stacks, and shows each step to the replay and the bonus.

    A step is stored only once the next has been sent, so the emulators never wait for that work.

    Args:
        prepare: turns a batch of frames into a new array of what the network takes and the replay keeps.

    Attributes:
        stacks: the current observations, on the training device. Only new frames are sent there.
    """

    def __init__(
        self, envs: Any, replay: Replay, bonus: Bonus, seed: int, prepare: Callable[[np.ndarray], np.ndarray] = np.array
    ) -> None:
        self.envs, self.replay, self.bonus, self._prepare = envs, replay, bonus, prepare
        self._visits, self._all = VectorVisits(envs), np.arange(envs.num_envs)
        self._visits.check(bonus, envs.single_action_space)
        observations, info = envs.reset(seed=seed)
        self._visits.begin(observations, info, self._all)
        frames = prepare(observations[:, -1])
        replay.start(self._all, frames)
        self.stacks = upload(frames[:, None].repeat(replay.depth, axis=1), replay.device)
        self._unstored: tuple[np.ndarray, Step, np.ndarray] | None = None
        self._game_began = replay.written - 1
        self._finished: list[tuple[float, int, int]] = []

    def send(self, actions: np.ndarray) -> None:
        self._wait = begin_step(self.envs, actions)
        self._actions = actions
        if self._unstored is not None:
            self._store(*self._unstored)

    def recv(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Waits for the step. Returns which episodes it ended, and its info."""
        observations, _, terminated, truncated, info = step = self._wait()
        prepared, ended = self._prepare(observations[:, -1]), terminated | truncated
        self._unstored = self._actions, step, prepared
        frames = upload(prepared[:, None], self.replay.device)
        self.stacks = torch.cat((self.stacks[:, 1:], frames), dim=1)
        if ended.any():
            restarted = upload(self._all[ended], self.replay.device)
            self.stacks[restarted] = frames[restarted]
        return ended, info

    def _store(self, actions: np.ndarray, step: Step, frames: np.ndarray) -> None:
        _, rewards, terminated, truncated, info = step
        ended = terminated | truncated
        arrived_at = frames.copy()
        for env in self._all[ended]:
            arrived_at[env] = self._prepare(info["final_obs"][env][-1:])[0]
        codes = self.bonus.record(self._visits.rows(self.bonus, actions, step, ended))
        self.replay.add(self._all, actions, rewards, terminated, arrived_at, codes, info.get("life_lost", False))
        self._finished = []
        if ended.any():
            self.replay.start(self._all[ended], frames[ended])
            for env in np.flatnonzero(info["final_info"].get("_episode", ())).tolist():
                self._finished.append((info["final_info"]["episode"]["r"][env], env, self._game_began[env]))
                self._game_began[env] = self.replay.written[env] - 1

    def best_game(self) -> tuple[float, np.ndarray] | None:
        """The best game that the last stored step finished: its score, and its steps' origins, newest first."""
        if not self._finished:
            return None
        score, env, began = max(self._finished)
        return score, self.replay.since(env, began)
