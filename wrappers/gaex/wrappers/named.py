"""The wrappers that build their own core. `gaex.vector` makes the vector form of each from these."""

from gaex.wrappers.bonuses import NamedBonus


class GAEXBonus(NamedBonus):
    """`AddBonus` with a new `GAEX`, which takes any further options."""

    core_name = "gaex"


class RNDBonus(NamedBonus):
    """`AddBonus` with a new `RND`, which takes any further options."""

    core_name = "rnd"


class SimHashBonus(NamedBonus):
    """`AddBonus` with a new `SimHash`, which takes any further options."""

    core_name = "simhash"


class StateCountBonus(NamedBonus):
    """`AddBonus` with a new `StateCount`, which takes any further options."""

    core_name = "count"


class SceneCountBonus(NamedBonus):
    """`AddBonus` with a new `SceneCount`, which takes any further options. It goes around `TileFeatures`."""

    core_name = "scene-count"


class LearnedHashBonus(NamedBonus):
    """`AddBonus` with a new `LearnedHash`, which takes any further options. It goes around `PixelFeatures`."""

    core_name = "learned-hash"


class PixelRNDBonus(NamedBonus):
    """`AddBonus` with a new `PixelRND`, which takes any further options. It goes around `PixelFeatures`."""

    core_name = "pixel-rnd"


class ICMBonus(NamedBonus):
    """`AddBonus` with a new `ICM`, which takes any further options."""

    core_name = "icm"


class E3BBonus(NamedBonus):
    """`AddBonus` with a new `E3B`, which takes any further options."""

    core_name = "e3b"


class NovelDBonus(NamedBonus):
    """`AddBonus` with a new `NovelD`, which takes any further options."""

    core_name = "noveld"


class RIDEBonus(NamedBonus):
    """`AddBonus` with a new `RIDE`, which takes any further options."""

    core_name = "ride"


class NGUBonus(NamedBonus):
    """`AddBonus` with a new `NGU`, which takes any further options."""

    core_name = "ngu"


class NGUEpisodicBonus(NamedBonus):
    """`AddBonus` with a new `NGUEpisodic`, which takes any further options."""

    core_name = "ngu-episodic"


class RE3Bonus(NamedBonus):
    """`AddBonus` with a new `RE3`, which takes any further options."""

    core_name = "re3"


class DisagreementBonus(NamedBonus):
    """`AddBonus` with a new `Disagreement`, which takes any further options."""

    core_name = "disagreement"


class ConstantBonus(NamedBonus):
    """`AddBonus` with a new `Constant`, the control."""

    core_name = "constant"
