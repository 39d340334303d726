"""The values of `--bonus`."""

import inspect
import pkgutil
from dataclasses import dataclass, field
from typing import Any

from gaex._core.checks import InputError, require_choice
from gaex.bonuses.base import Bonus


@dataclass(frozen=True)
class Entry:
    core: str  # "module:Class", imported only when it is chosen
    reads: str = "state"  # of an image: "state" (the abstraction), "pixels" or "bass"
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def takes_device(self) -> bool:
        return "device" in inspect.signature(pkgutil.resolve_name(self.core)).parameters

    def build(self, feature_dim: int, **options: Any) -> Bonus:
        core = pkgutil.resolve_name(self.core)
        try:
            return core(feature_dim, **self.options | options)
        except TypeError as error:
            raise InputError(f"{core.__name__} cannot take the options {options}: {error}") from error


_AS_PUBLISHED = {"bits": 256, "beta": 0.01, "standardize": False}

BONUSES = {
    "gaex": Entry("gaex.bonuses.gan:GAEX"),
    "discriminator": Entry("gaex.bonuses.gan:GAEX", options={"generator": False}),
    "rnd": Entry("gaex.bonuses.rnd:RND"),
    "simhash": Entry("gaex.bonuses.counts:SimHash"),
    "count": Entry("gaex.bonuses.counts:StateCount"),
    "pixel-simhash": Entry("gaex.bonuses.counts:SimHash", "pixels", _AS_PUBLISHED),
    "bass": Entry("gaex.bonuses.counts:SimHash", "bass", _AS_PUBLISHED),
    "learned-hash": Entry("gaex.bonuses.learned_hash:LearnedHash", "pixels"),
    "pixel-rnd": Entry("gaex.bonuses.pixel_rnd:PixelRND", "pixels"),
    "constant": Entry("gaex.bonuses.constant:Constant"),
    "none": Entry("gaex.bonuses.constant:Constant", options={"beta": 0.0}),
}


def find_bonus(name: str) -> Entry:
    """The entry of a registered name, or of a class given as "module:Class"."""
    if ":" not in name:
        require_choice("bonus", name, BONUSES)
        return BONUSES[name]
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import the bonus {name!r}: {error}. Is its folder on PYTHONPATH?") from error
    return Entry(name)
