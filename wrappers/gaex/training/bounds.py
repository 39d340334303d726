"""Types for flags that say which values they take. A plain `int` or `float` takes any."""

import math
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from gaex._core.checks import require_count, require_number
from gaex.envs.vector.emulators import MAX_ENVS


@dataclass(frozen=True)
class Within:
    """Bounds a flag, as in `Annotated[int, Within(1, 15)]`. Both ends are allowed."""

    least: int
    most: float = math.inf


Count = Annotated[int, Within(1)]
CountOrZero = Annotated[int, Within(0)]
Amount = Annotated[float, Within(0)]
Fraction = Annotated[float, Within(0, 1)]
EnvCount = Annotated[int, Within(1, MAX_ENVS)]
BatchSize = Annotated[int, Within(1, 65_536)]
ActionRepeat = Annotated[int, Within(1, 15)]


def check_bounds(settings: Any) -> None:
    """Raises an InputError that names the first flag of a dataclass which is out of its bounds."""
    for name, hint in typing.get_type_hints(type(settings), include_extras=True).items():
        for value, kind, bounds in _bounded(getattr(settings, name), hint):
            require = require_count if kind is int else require_number
            require("--" + name.replace("_", "-"), value, bounds.least, bounds.most)


def _bounded(value: Any, hint: Any) -> Iterator[tuple[Any, type, Within]]:
    """Each number in a flag's value that has bounds, with its type and those bounds."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        yield from ((value, parts[0], mark) for mark in parts[1:] if isinstance(mark, Within))
    elif origin is tuple:
        for position, item in enumerate(value):
            yield from _bounded(item, parts[0 if ... in parts else position])
    elif type(None) in parts and value is not None:
        yield from _bounded(value, parts[0])
