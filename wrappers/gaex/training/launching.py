"""A script's entry point."""

from collections.abc import Callable, Sequence

from gaex._core.commands import brief_errors
from gaex.training.settings import RunArgs


def launch[Args: RunArgs](kind: type[Args], train: Callable[[Args], object], argv: Sequence[str] | None = None) -> None:
    """Reads the flags and trains. An `InputError` ends it with one line."""
    with brief_errors():
        train(kind.parse(argv))
