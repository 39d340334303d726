"""The environments and wrappers of `gaex`, for vector environments."""

from gaex.envs.vector.atari import make_atari
from gaex.envs.vector.mario import make_mario
from gaex.wrappers.vector.bonuses import (
    AddBonus,
    ConstantBonus,
    GAEXBonus,
    LearnedHashBonus,
    PixelRNDBonus,
    RNDBonus,
    SimHashBonus,
    StateCountBonus,
)
from gaex.wrappers.vector.features import AbstractState, BassFeatures, FrameStack, PixelFeatures

__all__ = [
    "AbstractState",
    "AddBonus",
    "BassFeatures",
    "ConstantBonus",
    "FrameStack",
    "GAEXBonus",
    "LearnedHashBonus",
    "PixelFeatures",
    "PixelRNDBonus",
    "RNDBonus",
    "SimHashBonus",
    "StateCountBonus",
    "make_atari",
    "make_mario",
]
