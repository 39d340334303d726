"""The values of `--bonus`."""

import inspect
import pkgutil
import re
from dataclasses import dataclass, field, replace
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
        require_choice(f"value of {self.kind.__name__}.reads", reads, ("state", "pixels", "tiles", "bass"))
        return reads

    def takes(self, option: str) -> bool:
        return option in inspect.signature(self.kind).parameters

    def on_pixels(self, pixels: bool | None = True) -> Entry:
        """Its convolutional form, if it has one and the features are pixels."""
        if not (pixels and self.takes("pixels")):
            return self
        return replace(self, features="pixels", options=self.options | {"pixels": True})

    def build(self, feature_dim: int, action_space: Space | None = None, **options: Any) -> Bonus:
        """The action space goes only to a core that names it among its arguments."""
        options = self.options | options
        options |= {"action_space": action_space} if self.takes("action_space") and action_space is not None else {}
        try:
            inspect.signature(self.kind).bind(feature_dim, **options)
        except TypeError as error:
            raise InputError(f"{self.kind.__name__} cannot take the options {options}: {error}") from error
        return self.kind(feature_dim, **options)


@dataclass(frozen=True)
class Combination(Entry):
    """A sum or a product of entries. An option for a part is written after its name, as in "e3b.width"."""

    parts: dict[str, Entry] = field(default_factory=dict)

    @property
    def reads(self) -> str:
        kinds = {part.reads for part in self.parts.values()}
        if len(kinds) > 1:
            raise InputError(f"The bonuses {' and '.join(self.parts)} read different features, and cannot be combined")
        return kinds.pop()

    def takes(self, option: str) -> bool:
        return option == "device"

    def on_pixels(self, pixels: bool | None = True) -> Entry:
        return replace(self, parts={name: part.on_pixels(pixels) for name, part in self.parts.items()})

    def build(self, feature_dim: int, action_space: Space | None = None, **options: Any) -> Bonus:
        seed, device, cores = options.pop("seed", 0), options.pop("device", "auto"), []
        for place, (name, part) in enumerate(self.parts.items()):
            own = {"seed": seed * len(self.parts) + place} | ({"device": device} if part.takes("device") else {})
            for key in [key for key in options if "." in key]:
                owner, _, option = key.rpartition(".")
                if standard_bonus(owner) in name.split("*"):
                    own[key if isinstance(part, Combination) else option] = options.pop(key)
            cores.append(part.build(feature_dim, action_space, **own))
        if unknown := sorted(set(options) - {"beta"}):
            raise InputError(f"An option needs the name of its part, as in {name}.beta. These have none: {unknown}")
        kind: Any = self.kind
        return kind(*cores, **options)


_AS_PUBLISHED = {"bits": 256, "beta": 0.01, "standardize": False}

BONUSES = {
    "gaex": Entry("gaex.bonuses.gan:GAEX"),
    "discriminator": Entry("gaex.bonuses.gan:GAEX", options={"generator": False}),
    "rnd": Entry("gaex.bonuses.rnd:RND"),
    "simhash": Entry("gaex.bonuses.counts:SimHash"),
    "count": Entry("gaex.bonuses.counts:StateCount"),
    "pixel-simhash": Entry("gaex.bonuses.counts:SimHash", "pixels", _AS_PUBLISHED),
    "bass": Entry("gaex.bonuses.counts:SimHash", "bass", _AS_PUBLISHED),
    "scene-count": Entry("gaex.bonuses.scene_count:SceneCount"),
    "learned-hash": Entry("gaex.bonuses.learned_hash:LearnedHash"),
    "pixel-rnd": Entry("gaex.bonuses.pixel_rnd:PixelRND"),
    "constant": Entry("gaex.bonuses.constant:Constant"),
    "none": Entry("gaex.bonuses.constant:Constant", options={"beta": 0.0}),
    "first-visit": Entry("gaex.bonuses.episodic:FirstVisit"),
    "episodic": Entry("gaex.bonuses.episodic:Episodic"),
}
_EMBEDDED = {
    "icm": Entry("gaex.bonuses.icm:ICM"),
    "e3b": Entry("gaex.bonuses.e3b:E3B"),
    "noveld": Entry("gaex.bonuses.noveld:NovelD"),
    "ride": Entry("gaex.bonuses.ride:RIDE"),
    "ngu": Entry("gaex.bonuses.ngu:NGU"),
    "ngu-episodic": Entry("gaex.bonuses.ngu:NGUEpisodic"),
    "re3": Entry("gaex.bonuses.re3:RE3"),
    "disagreement": Entry("gaex.bonuses.disagreement:Disagreement"),
}
BONUSES |= _EMBEDDED | {f"pixel-{name}": entry.on_pixels() for name, entry in _EMBEDDED.items()}


def standard_bonus(name: str) -> str:
    """The one spelling of a value of `--bonus`."""
    words = [word.strip() for word in re.split(r"([+*])", name)]
    return "".join(word if ":" in word else word.lower().replace("_", "-") for word in words)


def find_bonus(name: str) -> Entry:
    """The entry of a registered name, of a class given as "module:Class", or of several joined by + and *."""
    for sign, kind in (("+", "Sum"), ("*", "Product")):
        names = [word.strip() for word in name.split(sign)]
        if len(set(names)) < len(names):
            raise InputError(f"{name!r} names a bonus twice")
        if len(names) > 1:
            return Combination(f"gaex.bonuses.combined:{kind}", parts={word: find_bonus(word) for word in names})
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
