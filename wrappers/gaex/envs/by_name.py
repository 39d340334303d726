"""Any environment from its name, as the scripts need it."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from gaex._core.checks import InputError, require_count
from gaex.bonuses.registry import find_bonus
from gaex.envs.atari import make_atari, rom_name, title_of
from gaex.envs.lives import FRAME_SKIP
from gaex.envs.mario import is_mario, make_mario, stage_of
from gaex.envs.vector import atari as vector_atari
from gaex.envs.vector import mario as vector_mario
from gaex.features.flattening import has_image
from gaex.wrappers.single import FEATURES
from gaex.wrappers.vector.features import FEATURES as VECTOR_FEATURES

CHAIN = "ChainMDP"


class GridCells(gym.Wrapper):
    """Reports a MiniGrid agent's place as `info["cell"]`."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._located(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._located(info)

    def _located(self, info: dict) -> dict:
        grid: Any = self.unwrapped
        return info | {"cell": np.array((0, *grid.agent_pos))}


def _is_grid(env_id: str) -> bool:
    return env_id.startswith(("MiniGrid-", "BabyAI-"))


@contextmanager
def _looking_up(env_id: str) -> Iterator[None]:
    if _is_grid(env_id):
        try:
            import minigrid  # noqa: F401  (registers its environments)
        except ImportError as error:
            raise ImportError(f"{env_id} needs MiniGrid: pip install minigrid") from error
    try:
        yield
    except gym.error.Error as error:
        raise InputError(f"Cannot make {env_id!r}: {error}") from error


def make_gym(env_id: str, **options: Any) -> gym.Env:
    """A registered Gymnasium environment."""
    with _looking_up(env_id):
        env = gym.make(env_id, disable_env_checker=True, **options)
    return GridCells(env) if _is_grid(env_id) else env


def _other_ids() -> list[str]:
    return [known for known, spec in gym.registry.items() if "ale_py" not in str(spec.entry_point)]


def standard_name(env_id: str) -> str:
    """The one spelling of an environment's name. An unknown name raises, and nothing is started."""
    env_id = env_id.strip()
    if is_mario(env_id):
        return "-".join(("SuperMarioBros", *map(str, stage_of(env_id) or ())))
    if is_atari(env_id):
        try:
            return title_of(rom_name(env_id))
        except ValueError:
            if versions := [known for known in _other_ids() if known.startswith(f"{env_id}-v")]:
                raise InputError(f"{env_id!r} needs its version, as in {versions[-1]!r}") from None
            raise
    if env_id != CHAIN and ":" not in env_id:  # "module:Name-v0" is registered only once it is imported
        with _looking_up(env_id):
            gym.spec(env_id)
    return env_id


def is_atari(env_id: str) -> bool:
    """Whether the name is meant as an Atari game: it is one, or it has no version as Gymnasium ids do."""
    if env_id == CHAIN or is_mario(env_id) or env_id in _other_ids():  # Blackjack-v1 is not the Atari game
        return False
    try:
        rom_name(env_id)
    except ValueError:
        return env_id.upper().startswith("ALE/") or not re.search(r"(?<!Frameskip)-v\d+$", env_id)
    return True


def frames_per_step(env_id: str) -> int:
    return FRAME_SKIP if is_atari(env_id) or is_mario(env_id) else 1


def _with_features(env: Any, space: gym.Space, wrappers: dict[str, Any], bonus: str) -> Any:
    reads = find_bonus(bonus).reads
    if has_image(space):
        return wrappers[reads](env)
    require_state_bonus(bonus)
    return env


def require_state_bonus(bonus: str) -> None:
    if find_bonus(bonus).reads != "state":
        raise InputError(f"--bonus {bonus} reads images, and this environment has none. Try simhash or rnd.")


def make_scored(env_id: str, **options: Any) -> gym.Env:
    """A Gymnasium environment that reports each episode's score in `info["episode"]`."""
    return gym.wrappers.RecordEpisodeStatistics(make_gym(env_id, **options))


def make_single(
    env_id: str, bonus: str, sticky_actions: float = 0.0, mario_actions: str = "simple", **options: Any
) -> gym.Env:
    """One environment, with the features that `bonus` reads and whole games' scores in `info["episode"]`."""
    screen = find_bonus(bonus).reads == "bass"
    if is_mario(env_id):
        env = make_mario(env_id, actions=mario_actions, screen=screen, **options)
    elif is_atari(env_id):
        env = make_atari(env_id, sticky_actions=sticky_actions, screen=screen, **options)
    else:
        env = make_scored(env_id, **options)
    return _with_features(env, env.observation_space, FEATURES, bonus)


def make_vector(
    env_id: str,
    num_envs: int,
    bonus: str,
    sticky_actions: float,
    mario_actions: str,
    threads: int | None,
    **options: Any,
) -> VectorEnv:
    """`make_single` for many environments, with same-step autoreset."""
    if is_mario(env_id) or is_atari(env_id):
        print(f"Starting {num_envs} games of {env_id}", file=sys.stderr)  # each takes a tenth of a second or more
    screen = find_bonus(bonus).reads == "bass"
    if is_mario(env_id):
        envs = vector_mario.make_mario(env_id, num_envs, actions=mario_actions, screen=screen, **options)
    elif is_atari(env_id):
        options |= {"screen": screen, "cells": True, "threads": threads}
        envs = vector_atari.make_atari(env_id, num_envs, sticky_actions=sticky_actions, **options)
    else:
        factories = [partial(make_scored, env_id, **options)] * require_count("num_envs", num_envs)
        envs = SyncVectorEnv(factories, autoreset_mode=AutoresetMode.SAME_STEP)
    return _with_features(envs, envs.single_observation_space, VECTOR_FEATURES, bonus)
