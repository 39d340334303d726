"""Exploration bonuses for reinforcement learning, as Gymnasium wrappers."""

import pkgutil
from typing import TYPE_CHECKING, Any

import gymnasium

from gaex import vector
from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus, Steps
from gaex.bonuses.constant import Constant
from gaex.bonuses.counts import SimHash, StateCount
from gaex.bonuses.gan import GAEX
from gaex.bonuses.rnd import RND
from gaex.bonuses.tracker import Tracker
from gaex.envs.atari import make_atari
from gaex.envs.chain import ChainMDP
from gaex.envs.mario import make_mario
from gaex.features.images import abstract_state, bass_features, pixel_features
from gaex.wrappers.bonuses import AddBonus
from gaex.wrappers.features import AbstractState, BassFeatures, Features, PixelFeatures
from gaex.wrappers.named import (
    ConstantBonus,
    GAEXBonus,
    LearnedHashBonus,
    PixelRNDBonus,
    RNDBonus,
    SimHashBonus,
    StateCountBonus,
)
from gaex.wrappers.stacking import FrameStack

if TYPE_CHECKING:
    from gaex.bonuses.learned_hash import LearnedHash as LearnedHash
    from gaex.bonuses.pixel_rnd import PixelRND as PixelRND

__all__ = [
    "GAEX",
    "RND",
    "AbstractState",
    "AddBonus",
    "BassFeatures",
    "Bonus",
    "ChainMDP",
    "Constant",
    "ConstantBonus",
    "Features",
    "FrameStack",
    "GAEXBonus",
    "InputError",
    "LearnedHashBonus",
    "PixelFeatures",
    "PixelRNDBonus",
    "RNDBonus",
    "SimHash",
    "SimHashBonus",
    "StateCount",
    "StateCountBonus",
    "Steps",
    "Tracker",
    "abstract_state",
    "bass_features",
    "make_atari",
    "make_mario",
    "pixel_features",
    "vector",
]

gymnasium.register("gaex/ChainMDP-v0", "gaex.envs.chain:ChainMDP")

_NEEDING_TORCH = {"LearnedHash": "learned_hash", "PixelRND": "pixel_rnd"}


def __getattr__(name: str) -> Any:
    if name not in _NEEDING_TORCH:
        raise AttributeError(f"module 'gaex' has no attribute {name!r}")
    return pkgutil.resolve_name(f"gaex.bonuses.{_NEEDING_TORCH[name]}:{name}")
