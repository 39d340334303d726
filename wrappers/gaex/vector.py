"""The environments and wrappers of `gaex`, for vector environments."""

from gaex.envs.vector.atari import make_atari
from gaex.envs.vector.mario import make_mario
from gaex.wrappers import named
from gaex.wrappers.vector.bonuses import AddBonus, NamedBonus
from gaex.wrappers.vector.features import AbstractState, BassFeatures, Features, FrameStack, PixelFeatures, TileFeatures

__all__ = [
    "AbstractState",
    "AddBonus",
    "BassFeatures",
    "ConstantBonus",
    "DisagreementBonus",
    "E3BBonus",
    "Features",
    "FrameStack",
    "GAEXBonus",
    "ICMBonus",
    "LearnedHashBonus",
    "NGUBonus",
    "NGUEpisodicBonus",
    "NovelDBonus",
    "PixelFeatures",
    "PixelRNDBonus",
    "RE3Bonus",
    "RIDEBonus",
    "RNDBonus",
    "SceneCountBonus",
    "SimHashBonus",
    "StateCountBonus",
    "TileFeatures",
    "make_atari",
    "make_mario",
]


def _vector_form(single: type[named.NamedBonus]) -> type[NamedBonus]:
    members = {"core_name": single.core_name, "__doc__": single.__doc__, "__module__": __name__}
    return type(single.__name__, (NamedBonus,), members)


GAEXBonus = _vector_form(named.GAEXBonus)
RNDBonus = _vector_form(named.RNDBonus)
SimHashBonus = _vector_form(named.SimHashBonus)
StateCountBonus = _vector_form(named.StateCountBonus)
SceneCountBonus = _vector_form(named.SceneCountBonus)
LearnedHashBonus = _vector_form(named.LearnedHashBonus)
PixelRNDBonus = _vector_form(named.PixelRNDBonus)
ICMBonus = _vector_form(named.ICMBonus)
E3BBonus = _vector_form(named.E3BBonus)
NovelDBonus = _vector_form(named.NovelDBonus)
RIDEBonus = _vector_form(named.RIDEBonus)
NGUBonus = _vector_form(named.NGUBonus)
NGUEpisodicBonus = _vector_form(named.NGUEpisodicBonus)
RE3Bonus = _vector_form(named.RE3Bonus)
DisagreementBonus = _vector_form(named.DisagreementBonus)
ConstantBonus = _vector_form(named.ConstantBonus)
