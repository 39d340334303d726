"""The values of `--bonus`."""

import inspect
import pkgutil
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space

from gaex._core.checks import InputError, require_choice
from gaex.bonuses.base import Bonus


@dataclass(frozen=True)
class Entry:
    """A core, named as "module:Class" so that it is imported only when it is chosen, and options for it."""

    core: str
    features: str | None = None  # in place of the core's own `reads`
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> type[Bonus]:
        return pkgutil.resolve_name(self.core)

    @property
    def reads(self) -> str:
        reads = self.features or self.kind.reads
        require_choice(f"value of {self.kind.__name__}.reads", reads, ("state", "pixels", "bass"))
        return reads

    def takes(self, option: str) -> bool:
        return option in inspect.signature(self.kind).parameters

    def build(self, feature_dim: int, action_space: Space | None = None, **options: Any) -> Bonus:
        """The action space goes only to a core that names it among its arguments."""
        options = self.options | options
        options |= {"action_space": action_space} if self.takes("action_space") and action_space is not None else {}
        try:
            inspect.signature(self.kind).bind(feature_dim, **options)
        except TypeError as error:
            raise InputError(f"{self.kind.__name__} cannot take the options {options}: {error}") from error
        return self.kind(feature_dim, **options)


_AS_PUBLISHED = {"bits": 256, "beta": 0.01, "standardize": False}

BONUSES = {
    "gaex": Entry("gaex.bonuses.gan:GAEX"),
    "discriminator": Entry("gaex.bonuses.gan:GAEX", options={"generator": False}),
    "rnd": Entry("gaex.bonuses.rnd:RND"),
    "simhash": Entry("gaex.bonuses.counts:SimHash"),
    "count": Entry("gaex.bonuses.counts:StateCount"),
    "pixel-simhash": Entry("gaex.bonuses.counts:SimHash", "pixels", _AS_PUBLISHED),
    "bass": Entry("gaex.bonuses.counts:SimHash", "bass", _AS_PUBLISHED),
    "learned-hash": Entry("gaex.bonuses.learned_hash:LearnedHash"),
    "pixel-rnd": Entry("gaex.bonuses.pixel_rnd:PixelRND"),
    "constant": Entry("gaex.bonuses.constant:Constant"),
    "none": Entry("gaex.bonuses.constant:Constant", options={"beta": 0.0}),
}


def find_bonus(name: str) -> Entry:
    """The entry of a registered name, or of a class given as "module:Class"."""
    if ":" not in name:
        require_choice("bonus", name, BONUSES)
        return BONUSES[name]
    try:
        kind = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import the bonus {name!r}: {error}. Is its folder on PYTHONPATH?") from error
    if not (isinstance(kind, type) and issubclass(kind, Bonus)):
        raise InputError(f"{name} is not a subclass of gaex.Bonus")
    return Entry(name)
