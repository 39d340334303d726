"""What every command shares: reading its flags, and ending briefly on bad input."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from gaex._core.checks import InputError
from gaex._core.values import converted, from_text

FLAG_RULES = ConstructorRegistry()


@FLAG_RULES.primitive_rule
def _whole_numbers(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec | None:
    """Takes 1e6 as a sweep file does."""
    if info.type is not int:
        return None
    return PrimitiveConstructorSpec(
        nargs=1,
        metavar="INT",
        instance_from_str=lambda words: converted("It", from_text(words[0]), int),
        is_instance=lambda value: isinstance(value, int),
        str_from_instance=lambda value: [str(value)],
    )


@contextmanager
def brief_errors() -> Iterator[None]:
    """Ends a command with one line for a fault of its input or its machine. `python -X dev` shows it all."""
    try:
        yield
    except (InputError, OSError, ImportError) as error:
        if sys.flags.dev_mode:
            raise
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
