"""A script's environments, from its settings."""

import sys
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from gaex._core.checks import InputError
from gaex.bonuses.registry import find_bonus
from gaex.envs import atari, mario
from gaex.envs.by_name import is_atari, is_console, make_gym
from gaex.envs.control.cells import MazeCells, is_maze
from gaex.envs.grids import Grid, Variant, is_grid
from gaex.envs.lives import FRAME_SKIP
from gaex.envs.vector import atari as vector_atari
from gaex.envs.vector import mario as vector_mario
from gaex.envs.vector.grids import PooledGrids
from gaex.features.flattening import Part, has_image
from gaex.training.settings import GameArgs, GridArgs, RunArgs
from gaex.wrappers import features as single_features
from gaex.wrappers.vector import features as vector_features


def _as_pixels(space: gym.Space) -> gym.Space:
    is_bytes = isinstance(space, gym.spaces.Box) and space.dtype == np.uint8
    return gym.spaces.Box(0, 255, space.shape, np.uint8) if is_bytes else space


def _plain_view(env: gym.Env) -> gym.Env:
    """Keeps a Dict's image, or without one, its numbers. Any large uint8 array is an image, whatever its top."""
    space, env = env.observation_space, gym.Wrapper(env)
    if not isinstance(space, gym.spaces.Dict):
        env.observation_space = _as_pixels(space)
        return env
    entries = [(key, _as_pixels(part)) for key, part in space.items()]
    env.observation_space = gym.spaces.Dict(entries)
    images = [key for key, space in entries if Part((), space).is_image]
    nested = gym.spaces.Dict | gym.spaces.Tuple
    numbers = [key for key, space in entries if space.shape is not None or isinstance(space, nested)]
    return gym.wrappers.FilterObservation(env, images or numbers)


class _CopyLastObservation(gym.Wrapper):
    """A vector environment keeps it by reference, so one that reuses its array would overwrite it in the reset."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        step = self.env.step(action)
        return (deepcopy(step[0]), *step[1:]) if step[2] or step[3] else step


def _make_scored(args: RunArgs, repeat: int, **options: Any) -> gym.Env:
    env = make_gym(args.env_id, **options)
    if is_grid(args.env_id):
        env = Grid(env, args.variant() if isinstance(args, GridArgs) else Variant())
    if is_maze(args.env_id):
        env = MazeCells(env)
    if repeat > 1:
        env = gym.wrappers.RepeatAction(env, repeat)
    return gym.wrappers.RecordEpisodeStatistics(_plain_view(env) if args.plain_view else env)


def with_features(env: Any, args: RunArgs) -> Any:
    """A single or vector environment, under the wrapper that gives the features which the flags ask for."""
    is_vector = isinstance(env, VectorEnv)
    wrappers: Any = vector_features if is_vector else single_features
    space = env.single_observation_space if is_vector else env.observation_space
    reads = find_bonus(args.bonus).reads
    if args.features is not None:
        return wrappers.Features(env, args.features)
    if has_image(space):
        return wrappers.FEATURES[reads](env)
    if reads != "state":
        raise InputError(f"--bonus {args.bonus} reads images, and this environment has none. Try simhash or rnd.")
    return env


def _console_options(args: GameArgs, repeat: int) -> dict[str, Any]:
    own = {"sticky_actions": args.sticky_actions} if is_atari(args.env_id) else {"actions": args.mario_actions}
    return {"screen": find_bonus(args.bonus).reads == "bass", "frame_skip": FRAME_SKIP * repeat, **own}


def make_single(args: RunArgs, repeat: int = 1, **options: Any) -> gym.Env:
    """One environment, with the features that the bonus reads, and whole games' scores in `info["episode"]`.

    Args:
        repeat: the steps that each action lasts.
        options: of `make_atari`, `make_mario` or `gym.make`.
    """
    if isinstance(args, GameArgs) and is_console(args.env_id):
        make: Any = atari.make_atari if is_atari(args.env_id) else mario.make_mario
        env = make(args.env_id, **_console_options(args, repeat) | options)
    else:
        env = _make_scored(args, repeat, **options)
    return with_features(env, args)


def make_vector(args: RunArgs, num_envs: int, repeat: int = 1, **options: Any) -> VectorEnv:
    """`make_single` for many environments, with same-step autoreset."""
    if isinstance(args, GameArgs) and is_console(args.env_id):
        print(f"Starting {num_envs} games of {args.env_id}", file=sys.stderr)  # each takes a tenth of a second or more
        options = _console_options(args, repeat) | options
    if is_atari(args.env_id):
        envs = vector_atari.make_atari(args.env_id, num_envs, cells=True, threads=args.threads, **options)
    elif is_console(args.env_id):
        envs = vector_mario.make_mario(args.env_id, num_envs, **options)
    elif isinstance(args, GridArgs) and args.envpool:
        envs = PooledGrids(args.env_id, num_envs, args.variant())
    else:
        factories = [lambda: _CopyLastObservation(_make_scored(args, repeat, **options))] * num_envs
        envs = SyncVectorEnv(factories, autoreset_mode=AutoresetMode.SAME_STEP)
    return with_features(envs, args)
