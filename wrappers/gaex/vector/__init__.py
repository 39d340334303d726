"""The environments and wrappers of `gaex`, for vector environments."""

from gaex.vector.atari import make_atari
from gaex.vector.bonuses import (
    AddBonus,
    ConstantBonus,
    GAEXBonus,
    LearnedHashBonus,
    PixelRNDBonus,
    RNDBonus,
    SimHashBonus,
    StateCountBonus,
)
from gaex.vector.features import AbstractState, BassFeatures, FrameStack, PixelFeatures
from gaex.vector.mario import make_mario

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
