"""Getting and setting the state of anything that has one, as plain data."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from gaex._core.checks import InputError


def get_state(part: Any) -> Any:
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    return part.state_dict() if hasattr(part, "state_dict") else deepcopy(part)


def set_state(part: Any, state: Any) -> Any:
    """Returns the restored part. One with a state of its own is changed in place, and data is replaced."""
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif hasattr(part, "load_state_dict"):
        part.load_state_dict(state)
    elif isinstance(part, np.ndarray) and np.shape(state) != part.shape:
        raise InputError(f"A saved array has the shape {np.shape(state)}, where {part.shape} is needed")
    else:
        return deepcopy(state)
    return part


class Stateful:
    """Gives a class `state_dict` and `load_state_dict` for the attributes named in `saved`."""

    saved: tuple[str, ...] = ()

    def state_dict(self) -> dict[str, Any]:
        return {name: get_state(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, set_state(getattr(self, name), state[name]))


def differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} is {saved.get(name)!r} there and {wanted.get(name)!r} here"
        for name in {**saved, **wanted}
        if saved.get(name) != wanted.get(name)
    ]
