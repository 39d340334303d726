"""Any environment from its name, as the scripts need it."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from gaex._core.checks import InputError
from gaex.envs.atari import rom_name, title_of
from gaex.envs.control.cells import is_maze
from gaex.envs.grids import is_grid
from gaex.envs.lives import FRAME_SKIP
from gaex.envs.mario import is_mario, stage_of

CHAIN = "ChainMDP"


@contextmanager
def _looking_up(env_id: str) -> Iterator[None]:
    package = "minigrid" if is_grid(env_id) else "gymnasium_robotics" if is_maze(env_id) else None
    if package:
        try:
            importlib.import_module(package)  # which registers its environments
        except ImportError as error:
            raise ImportError(f"{env_id} needs a package: pip install {package.replace('_', '-')}") from error
    try:
        yield
    except gym.error.Error as error:
        raise InputError(f"Cannot make {env_id!r}: {error}") from error


def make_gym(env_id: str, **options: Any) -> gym.Env:
    """A registered Gymnasium environment."""
    with _looking_up(env_id):
        return gym.make(env_id, disable_env_checker=True, **options)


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


def is_console(env_id: str) -> bool:
    """Whether the name is meant as Atari or Mario."""
    return is_atari(env_id) or is_mario(env_id)


def frames_per_step(env_id: str) -> int:
    return FRAME_SKIP if is_console(env_id) else 1
