"""The environments and wrappers of `gaex`, for vector environments."""

from gaex.vector.atari import make_atari
from gaex.vector.bonuses import ConstantBonus, GAEXBonus, LearnedHashBonus, PixelRNDBonus, RNDBonus, SimHashBonus, StateCountBonus, AddBonus
from gaex.vector.features import AbstractState, BassFeatures, PixelFeatures, FrameStack
from gaex.vector.mario import make_mario

__all__ = ['AbstractState', 'AddBonus', 'BassFeatures', 'ConstantBonus', 'FrameStack', 'GAEXBonus', 'LearnedHashBonus', 'PixelFeatures', 'PixelRNDBonus', 'RNDBonus', 'SimHashBonus', 'StateCountBonus', 'make_atari', 'make_mario']
