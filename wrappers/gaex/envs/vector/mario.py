"""Many games of Super Mario Bros, each in a process of its own."""

import multiprocessing
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv

from gaex.envs import mario
from gaex.envs.vector.emulators import Emulators
from gaex.wrappers.vector.steps import Step

# Python's default would run the caller's script again in each worker, and load torch there. Elsewhere, fork is unsafe.
_START_METHOD = "fork" if sys.platform == "linux" else None


def _worker_env(**options: Any) -> gym.Env:
    # Ctrl-C reaches every process of the group, and the trainer needs its last step in order to stop cleanly.
    if multiprocessing.current_process().name.startswith("Worker<"):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return mario.make_mario(**options)


class MarioGames(Emulators):
    """Made by `make_mario`."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(num_envs)
        factories = [partial(_worker_env, **options)] * num_envs
        self.workers = AsyncVectorEnv(factories, context=_START_METHOD, autoreset_mode=AutoresetMode.SAME_STEP)
        self.open(self.workers.single_observation_space, self.workers.single_action_space)
        self.screen_shape = self.workers.get_attr("screen_shape")[0]
        self.render_mode = self.workers.render_mode
        self.metadata = self.workers.metadata | self.metadata

    @contextmanager
    def _watching_workers(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError) as error:
            for process in self.workers.processes:
                process.join(0.01)
            dead = {i: worker.exitcode for i, worker in enumerate(self.workers.processes) if not worker.is_alive()}
            self.close()
            causes = ", ".join(f"environment {index} with exit code {code}" for index, code in dead.items())
            raise ChildProcessError(f"A Mario emulator died ({causes}). The others have been stopped.") from error

    def _reset(self, seeds: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        with self._watching_workers():
            return self.workers.reset(seed=seeds.tolist())

    def _send(self, actions: np.ndarray) -> None:
        with self._watching_workers():
            self.workers.step_async(actions.tolist())

    def _recv(self) -> Step:
        with self._watching_workers():
            return self.workers.step_wait()

    def get_action_meanings(self) -> list[str]:
        return self.workers.call("get_action_meanings")[0]

    def render(self) -> Any:
        return self.workers.render()

    def close_extras(self, **kwargs: Any) -> None:
        # The workers hold nothing to save, and a polite close would wait for ever on one that has died.
        for process, pipe in zip(self.workers.processes, self.workers.parent_pipes, strict=True):
            process.kill()
            process.join()
            if pipe is not None:
                pipe.close()
        self.workers.closed = True


def make_mario(name: str = "SuperMarioBros", num_envs: int = 1, **options: Any) -> VectorEnv:
    """`gaex.make_mario` for many games at once, with same-step autoreset, and with `send` and `recv`."""
    return MarioGames(num_envs, name=name, **options)
