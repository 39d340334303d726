"""Argument checks whose messages name the cause and the mend."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np


class InputError(ValueError):
    """What a user gave cannot work. A command shows it as one line, where any other ValueError keeps its traceback."""


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def require_number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or not least <= float(value) <= most:
        bounds = "" if least == -math.inf else f" of at least {least:g}"
        bounds += "" if most == math.inf else f" and at most {most:g}"
        raise InputError(f"{name} must be a finite number{bounds}, not {value!r}")
    return float(value)


def require_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def require_choice(kind: str, name: object, known: Iterable[str]) -> None:
    choices = list(known)
    if name not in choices:
        words = [str(choice) for choice in choices]
        raise InputError(f"Unknown {kind} {name!r}.{suggestion(str(name), words)} Choose from: {', '.join(words)}.")


def require_action(action: object, action_count: int) -> int:
    if isinstance(action, np.ndarray) and action.shape == ():
        action = action.item()
    if not isinstance(action, int | np.integer) or not 0 <= action < action_count:
        raise InputError(f"The action must be a whole number from 0 to {action_count - 1}, not {action!r}")
    return int(action)


def require_forces(action: Any, count: int) -> np.ndarray:
    """The action as `count` numbers, clipped to ±1."""
    forces = np.asarray(action, float)
    if forces.shape != (count,) or not np.isfinite(forces).all():
        raise InputError(f"The action must be finite numbers in the shape [{count}], not {action!r}")
    return np.minimum(np.maximum(forces, -1), 1)


def require_actions(actions: object, num_envs: int, action_count: int) -> np.ndarray:
    array = np.asarray(actions)
    if array.shape != (num_envs,) or array.dtype.kind not in "iu":
        raise InputError(
            f"Actions must be {num_envs} whole numbers, one for each environment, "
            f"not {array.dtype} of shape {array.shape}"
        )
    require_action(int(array.min()), action_count)
    require_action(int(array.max()), action_count)
    return array.astype(np.int64, copy=False)
