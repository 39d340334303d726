"""Reading a run's CSV files, as gaex wrote them or as a spreadsheet saved them again."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gaex._core.checks import InputError
from gaex._core.storage import replacing

_ANY_BYTES = "surrogateescape"  # a note in a column of the user's survives, whatever its encoding


def _parse(path: Path, ours: Sequence[str], required: Sequence[str], **options: Any) -> tuple[pd.DataFrame, bool]:
    """The table, with our columns under their usual names, and whether a comma in it is a decimal one."""
    data = path.read_bytes() if path.exists() else b""
    first_line = re.search(rb"\S[^\r\n]*", data)
    if first_line is None:
        return pd.DataFrame(columns=list(required), dtype=object), False
    header, last_line = first_line[0], data[max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 :]
    separator = max((b",", b";", b"\t"), key=header.count)
    if last_line.count(separator) < header.count(separator):
        data = data.removesuffix(last_line)  # a run that is still going, or was killed, is halfway through it
    try:
        table = pd.read_csv(io.BytesIO(data), sep=separator.decode(), encoding_errors=_ANY_BYTES, **options)
    except ValueError as error:
        raise InputError(f"{path} is not a table: {error}. Save it as CSV, in UTF-8.") from error
    table.columns = [name.strip().lower() if name.strip().lower() in ours else name for name in table.columns]
    if missing := [name for name in required if list(table.columns).count(name) != 1]:
        raise InputError(f"{path} needs one column named {missing[0]!r} in its first line. Save it as CSV, in UTF-8.")
    return table, separator != b","


def read_table(path: Path, numeric: Sequence[str], required: Sequence[str]) -> pd.DataFrame:
    """Every field as text. Those in `numeric` columns are checked numbers, or empty unless they are `required`."""
    table, decimal_commas = _parse(path, numeric, required, dtype=object, na_filter=False)
    ours = [name for name in numeric if name in table]
    for name in ours:
        table[name] = table[name].str.strip()
        if decimal_commas:
            table[name] = table[name].str.replace(",", ".")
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


def read_numbers(path: Path, names: Sequence[str], required: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of the named columns that the file has, as floats with NaN for an empty field."""
    table, _ = _parse(path, names, required, keep_default_na=False, na_values=[""], low_memory=False)
    kinds = {name: column.dtype.kind for name, column in table.items() if name in names}
    is_plain = set(kinds.values()) <= {"i", "f"} and kinds.get("step", "i") == "i"
    if not is_plain or table[list(required)].isna().any(axis=None):
        table = read_table(path, names, required)  # ten times as slow, and says what is wrong
    return {name: numbers(table[name]).to_numpy() for name in names if name in table}


def numbers(column: pd.Series) -> pd.Series:
    """Floats, with NaN for an empty field."""
    return pd.to_numeric(column, errors="coerce").astype(float)


def write_table(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        file.write(table.to_csv(index=False, lineterminator="\n").encode(errors=_ANY_BYTES))
