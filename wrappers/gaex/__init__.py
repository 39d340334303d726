"""Exploration bonuses for reinforcement learning, as Gymnasium wrappers."""

import pkgutil
from typing import TYPE_CHECKING, Any

import gymnasium

from gaex import vector
from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus, Steps
from gaex.bonuses.combined import Product, Sum
from gaex.bonuses.constant import Constant
from gaex.bonuses.counts import SimHash, StateCount
from gaex.bonuses.disagreement import Disagreement
from gaex.bonuses.e3b import E3B
from gaex.bonuses.episodic import Episodic, FirstVisit
from gaex.bonuses.gan import GAEX
from gaex.bonuses.icm import ICM
from gaex.bonuses.ngu import NGU, NGUEpisodic
from gaex.bonuses.noveld import NovelD
from gaex.bonuses.re3 import RE3
from gaex.bonuses.ride import RIDE
from gaex.bonuses.rnd import RND
from gaex.bonuses.scene_count import SceneCount
from gaex.bonuses.tracker import Tracker
from gaex.envs.atari import make_atari
from gaex.envs.chain import ChainMDP
from gaex.envs.mario import make_mario
from gaex.features.images import abstract_state, bass_features, pixel_features, tile_features
from gaex.wrappers.bonuses import AddBonus
from gaex.wrappers.features import AbstractState, BassFeatures, Features, PixelFeatures, TileFeatures
from gaex.wrappers.named import (
    ConstantBonus,
    DisagreementBonus,
    E3BBonus,
    GAEXBonus,
    ICMBonus,
    LearnedHashBonus,
    NGUBonus,
    NGUEpisodicBonus,
    NovelDBonus,
    PixelRNDBonus,
    RE3Bonus,
    RIDEBonus,
    RNDBonus,
    SceneCountBonus,
    SimHashBonus,
    StateCountBonus,
)
from gaex.wrappers.stacking import FrameStack

if TYPE_CHECKING:
    from gaex.bonuses.learned_hash import LearnedHash as LearnedHash
    from gaex.bonuses.pixel_rnd import PixelRND as PixelRND

__all__ = [
    "E3B",
    "GAEX",
    "ICM",
    "NGU",
    "RE3",
    "RIDE",
    "RND",
    "AbstractState",
    "AddBonus",
    "BassFeatures",
    "Bonus",
    "ChainMDP",
    "Constant",
    "ConstantBonus",
    "Disagreement",
    "DisagreementBonus",
    "E3BBonus",
    "Episodic",
    "Features",
    "FirstVisit",
    "FrameStack",
    "GAEXBonus",
    "ICMBonus",
    "InputError",
    "LearnedHashBonus",
    "NGUBonus",
    "NGUEpisodic",
    "NGUEpisodicBonus",
    "NovelD",
    "NovelDBonus",
    "PixelFeatures",
    "PixelRNDBonus",
    "Product",
    "RE3Bonus",
    "RIDEBonus",
    "RNDBonus",
    "SceneCount",
    "SceneCountBonus",
    "SimHash",
    "SimHashBonus",
    "StateCount",
    "StateCountBonus",
    "Steps",
    "Sum",
    "TileFeatures",
    "Tracker",
    "abstract_state",
    "bass_features",
    "make_atari",
    "make_mario",
    "pixel_features",
    "tile_features",
    "vector",
]

gymnasium.register("gaex/ChainMDP-v0", "gaex.envs.chain:ChainMDP")
for _module, _task in (
    ("classic", "SparseMountainCar"),
    ("classic", "SparseCartPoleSwingup"),
    ("robots", "SparseHalfCheetah"),
    ("robots", "SwimmerGather"),
):
    gymnasium.register(f"gaex/{_task}-v0", f"gaex.envs.control.{_module}:{_task}", max_episode_steps=500)

_NEEDING_TORCH = {"LearnedHash": "learned_hash", "PixelRND": "pixel_rnd"}


def __getattr__(name: str) -> Any:
    if name not in _NEEDING_TORCH:
        raise AttributeError(f"module 'gaex' has no attribute {name!r}")
    return pkgutil.resolve_name(f"gaex.bonuses.{_NEEDING_TORCH[name]}:{name}")
