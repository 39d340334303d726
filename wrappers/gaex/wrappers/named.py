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


class LearnedHashBonus(NamedBonus):
    """`AddBonus` with a new `LearnedHash`, which takes any further options. It goes around `PixelFeatures`."""

    core_name = "learned-hash"


class PixelRNDBonus(NamedBonus):
    """`AddBonus` with a new `PixelRND`, which takes any further options. It goes around `PixelFeatures`."""

    core_name = "pixel-rnd"


class ConstantBonus(NamedBonus):
    """`AddBonus` with a new `Constant`, the control."""

    core_name = "constant"
