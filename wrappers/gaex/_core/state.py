"""Getting and setting the state of anything that has one, as plain data."""

import sys
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from gaex._core.checks import InputError


def is_tensor(value: Any) -> bool:
    """Whether it is a torch tensor, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def get_state(part: Any) -> Any:
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if is_tensor(part):
        return part.detach().clone()
    return part.state_dict() if hasattr(part, "state_dict") else deepcopy(part)


def set_state(part: Any, state: Any) -> Any:
    """Returns the restored part. A tensor, or what has a state of its own, is changed in place. Data is replaced."""
    if (isinstance(part, np.ndarray) or is_tensor(part)) and np.shape(state) != part.shape:
        raise InputError(f"A saved array has the shape {np.shape(state)}, where {part.shape} is needed")
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif is_tensor(part):
        part.detach().copy_(state)
    elif hasattr(part, "load_state_dict"):
        part.load_state_dict(state)
    else:
        return deepcopy(state)
    return part


def require_restorable(name: str, part: Any) -> None:
    containers = np.random.Generator | np.ndarray | list | dict
    if not (hasattr(part, "load_state_dict") or is_tensor(part) or isinstance(part, containers)):
        raise InputError(f"{name} is a {type(part).__name__}, which cannot be restored in place. Keep it in a dict.")


def restore_in_place(part: Any, state: Any) -> None:
    """For a part that its owner still refers to, so that it cannot be replaced."""
    restored = set_state(part, state)
    if restored is part:
        return
    if isinstance(part, dict):
        for key, item in restored.items():
            live = part.get(key)
            if is_tensor(live):
                set_state(live, item)
            else:
                part[key] = item
    elif isinstance(part, list):
        part[:] = restored
    else:
        part[...] = restored


class Stateful:
    """Gives a class `state_dict` and `load_state_dict` for the attributes named in `saved`."""

    saved: tuple[str, ...] = ()
    absent_in_version_1: ClassVar[dict[str, Any]] = {}  # with the values that say what such a file did

    def state_dict(self) -> dict[str, Any]:
        return {name: get_state(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = {**self.absent_in_version_1, **state}
        for name in self.saved:
            setattr(self, name, set_state(getattr(self, name), state[name]))


class Several(list):
    """A list of parts, whose state is theirs."""

    def state_dict(self) -> list[Any]:
        return [get_state(part) for part in self]

    def load_state_dict(self, states: list[Any]) -> None:
        self[:] = [set_state(part, state) for part, state in zip(self, states, strict=True)]


def differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} is {saved.get(name)!r} there and {wanted.get(name)!r} here"
        for name in {**saved, **wanted}
        if saved.get(name) != wanted.get(name)
    ]
