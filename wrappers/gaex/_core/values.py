"""Typed values from what people write: on a command line, in `--bonus-options`, and in sweep files."""

import ast
import types
import typing
from typing import Any, Literal

from gaex._core.checks import InputError, require_choice

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WANTED = {int: "a whole number", float: "a number", bool: "true or false", str: "text in quotes"}


def from_text(text: str) -> Any:
    """A truth value, a number or another Python literal, or else the text itself."""
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    if text.isdecimal():  # Python refuses leading zeros
        return int(text)
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text


def converted(name: str, value: Any, hint: Any) -> Any:
    """The value as the type in `hint`, or an InputError that names it. Under an unknown type it stays as it is."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        kinds = [part for part in parts if part is not type(None)]
        return value if value is None or len(kinds) > 1 else converted(name, value, kinds[0])
    if origin is Literal:
        require_choice(name, value, parts)
        return value
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        kinds = [parts[0]] * len(items) if ... in parts else list(parts)
        if len(items) != len(kinds):
            raise InputError(f"{name} takes {len(kinds)} values, not {value!r}")
        return tuple(converted(name, item, kind) for item, kind in zip(items, kinds, strict=True))
    if hint not in _WANTED or type(value) is hint:
        return value
    fits = {
        float: type(value) is int,
        int: type(value) is float and value.is_integer(),  # 5e7
        bool: type(value) is int and value in (0, 1),
    }
    if not fits.get(hint):
        raise InputError(f"{name} takes {_WANTED[hint]}, not {value!r}")
    return hint(value)
