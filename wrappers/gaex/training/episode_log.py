"""A run's episodes.csv."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path

from gaex._core.checks import InputError
from gaex.runs.layout import CHECKPOINT, EPISODE_COLUMNS, EPISODES, UNDONE


def _rewind(folder: Path, step: int, rows: int | None) -> tuple[list[str], int]:
    """Cuts the file back to `step`, and returns its columns and how many rows are left."""
    import pandas as pd  # slow to import, and a new run does without it

    from gaex.runs.tables import numbers, read_table, write_table

    table = read_table(folder / EPISODES, EPISODE_COLUMNS, ("step", "return"))
    if rows is None and len(table):
        raise InputError(
            f"{folder} has a log but no {CHECKPOINT} to go on from. Restore that, or choose another --run-dir."
        )
    table = table.sort_values("step", key=numbers, kind="stable")
    columns = [*EPISODE_COLUMNS, *(name for name in table.columns if name not in EPISODE_COLUMNS)]
    table, later = table.reindex(columns=columns), numbers(table["step"]) > step
    if (~later).sum() < (rows or 0):
        raise InputError(f"{folder / EPISODES} has lost rows since the checkpoint. Restore it to resume.")
    if later.any():
        write_table(pd.concat((read_table(folder / UNDONE, (), ()), table[later])), folder / UNDONE)
    write_table(table[~later], folder / EPISODES)
    return columns, int((~later).sum())


class EpisodeLog:
    """Opens the log as it stood at `step`, or refuses and changes nothing. Later rows move to a file of their own.

    Args:
        rows: how many it had at the checkpoint, or None if there is no checkpoint.
    """

    def __init__(self, folder: Path, step: int, rows: int | None) -> None:
        is_new = rows is None and not (folder / EPISODES).exists()
        columns, self.rows = (list(EPISODE_COLUMNS), 0) if is_new else _rewind(folder, step, rows)
        self._file = (folder / EPISODES).open("a", newline="")
        self._writer = csv.DictWriter(self._file, columns, extrasaction="ignore", lineterminator="\n")
        if is_new:
            self._writer.writeheader()

    def add(self, step: int, figures: Mapping[str, float]) -> None:
        self._writer.writerow({"step": step} | {name: f"{value:.10g}" for name, value in figures.items()})
        self.rows += 1

    def flush(self, to_disk: bool = False) -> None:
        self._file.flush()
        if to_disk:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
