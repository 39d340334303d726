"""Reading a run's CSV files, as gaex wrote them or as a spreadsheet saved them again."""

import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gaex._core.checks import InputError
from gaex._core.storage import replacing

_ANY_BYTES = "surrogateescape"  # a note in a column of the user's survives, whatever its encoding


def read_table(path: Path, numeric: Sequence[str], required: Sequence[str]) -> pd.DataFrame:
    """Every field as text. Those in `numeric` columns are checked numbers, or empty unless they are `required`."""
    text = path.read_text(encoding="utf-8-sig", errors=_ANY_BYTES) if path.exists() else ""
    header, last_line = text.lstrip().partition("\n")[0], text.rpartition("\n")[2]
    separator = max(",;\t", key=header.count)
    if last_line.count(separator) < header.count(separator):
        text = text.removesuffix(last_line)  # a run that is still going, or was killed, is halfway through it
    if not text.strip():
        return pd.DataFrame(columns=list(required), dtype=str)
    try:
        table = pd.read_csv(io.StringIO(text), sep=separator, dtype=object, na_filter=False, encoding_errors=_ANY_BYTES)
    except ValueError as error:
        raise InputError(f"{path} is not a table: {error}") from error
    table.columns = [name.strip().lower() if name.strip().lower() in numeric else name for name in table.columns]
    if missing := [name for name in required if list(table.columns).count(name) != 1]:
        raise InputError(f"{path} needs one column named {missing[0]!r} in its first line. Save it as CSV, in UTF-8.")
    ours = [name for name in numeric if name in table]
    for name in ours:
        table[name] = table[name].str.strip()
        if separator != ",":
            table[name] = table[name].str.replace(",", ".")  # a decimal comma
    table = table[(table[ours] != "").any(axis=1)]
    for name in ours:
        may_be_unknown = table[name].str.lower().isin(("nan",) if name in required else ("nan", ""))
        values = numbers(table[name])
        # A step with a fraction has had a thousands separator read as a decimal point.
        wrong = table[name][values % 1 != 0 if name == "step" else values.isna() & ~may_be_unknown]
        if len(wrong):
            raise InputError(
                f"{path}: row {wrong.index[0] + 2} has {wrong.iloc[0]!r} as its {name}, not a plain number"
            )
    return table


def numbers(column: pd.Series) -> pd.Series:
    """Floats, with NaN for an empty field."""
    return pd.to_numeric(column, errors="coerce").astype(float)


def write_table(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        file.write(table.to_csv(index=False, lineterminator="\n").encode(errors=_ANY_BYTES))
