"""Reading runs, finished or not, and grouping those that differ only in their seed."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaex._core.checks import InputError
from gaex._core.machine import usable_cores
from gaex.experiments.names import method_names, settings_of, task_name
from gaex.runs.config import read_config
from gaex.runs.layout import CONFIG, COVERAGE, COVERAGE_COLUMNS, EPISODES, FINISHED
from gaex.runs.tables import read_numbers

WINDOW = 100  # a score is the mean of up to this many of the latest episodes
POINTS = 200
_OF_GAMES = ("return", "furthest", "stages")
_COUNTS = ("cells", "rooms")
_SAMPLED = ("bonus_mean", "bonus_std")  # measured now and then, and repeated in the rows between
MEASURES = (*_OF_GAMES, *_COUNTS, *_SAMPLED)


@dataclass(frozen=True)
class Record:
    folder: Path
    config: dict[str, Any]
    columns: dict[str, np.ndarray]  # of episodes.csv, with NaN for an empty field

    @classmethod
    def read(cls, folder: Path) -> Record:
        config = read_config(folder)
        columns = read_numbers(folder / EPISODES, ("step", "cut", *MEASURES), ("step", "return"))
        # Games that end on one step are ordered by their scores, so that the order of the file cannot matter.
        # As complex numbers, the pairs sort in one quick pass when they are nearly in order.
        order = np.argsort(columns["step"] + 1j * np.nan_to_num(columns["return"]), kind="stable")
        filled = [name for name in columns if name in ("step", "return") or np.isfinite(columns[name]).any()]
        return cls(folder, config, {name: columns[name][order] for name in filled})

    @property
    def last_step(self) -> float:
        """Of its last game, or 0."""
        return self.columns["step"].max(initial=0)

    @property
    def finished(self) -> bool:
        return (self.folder / FINISHED).exists()

    def has(self, name: str) -> bool:
        return bool(np.isfinite(self.columns.get(name, [])).any())

    def _known(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        steps, values = self.columns["step"], self.columns[name]
        known = np.isfinite(values)
        return (steps, values) if known.all() else (steps[known], values[known])

    def running_mean(self, name: str, steps: np.ndarray, window: int = WINDOW) -> np.ndarray:
        """The mean of the latest episodes at each of `steps`, and NaN before the first."""
        logged_at, values = self._known(name)
        ends = np.searchsorted(logged_at, steps, side="right")
        return np.array([values[max(0, end - window) : end].mean() if end else np.nan for end in ends])

    def curve(self, name: str, steps: np.ndarray) -> np.ndarray:
        """One of `MEASURES` at each of `steps`."""
        if name not in _SAMPLED:
            return self.running_mean(name, steps, 1 if name in _COUNTS else WINDOW)
        logged_at, values = self._known(name)
        fresh = np.flatnonzero(np.diff(values, prepend=np.nan))
        shares = np.array_split(fresh, min(len(fresh), POINTS // 4))  # single batches are noisy
        places, means = np.array([(logged_at[share].mean(), values[share].mean()) for share in shares]).T
        return np.where(steps >= logged_at[0], np.interp(steps, places, means), np.nan)

    def coverage(self) -> np.ndarray:
        """Rows of room, x, y and visits."""
        columns = read_numbers(self.folder / COVERAGE, COVERAGE_COLUMNS, COVERAGE_COLUMNS)
        return np.column_stack(list(columns.values())).astype(np.int64)


@dataclass(frozen=True)
class Group:
    """The seeds of one method on one task."""

    task: str
    method: str  # the bonus, and the settings that set it apart; the same on every task
    label: str  # that, and its length where the task has several
    records: list[Record]

    @property
    def finished(self) -> bool:
        return self.records[0].finished

    @property
    def title(self) -> str:
        return self.label if self.finished else f"{self.label}, unfinished"

    @property
    def last_step(self) -> float:
        """The last that all seeds have reached."""
        return min(record.last_step for record in self.records)

    def having(self, name: str) -> list[Record]:
        return [record for record in self.records if record.has(name)]

    def seeds(self, name: str) -> list[int]:
        """Of the rows of `curves`."""
        return [record.config.get("seed", place) for place, record in enumerate(self.having(name))]

    def curves(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Steps [T], and a measure of each seed that has it [seeds, T], over the steps that all of them cover."""
        records = self.having(name)
        if not records:
            return np.zeros(0), np.zeros((0, 0))
        steps = np.linspace(0, min(record.last_step for record in records), POINTS + 1)[1:]
        values = np.stack([record.curve(name, steps) for record in records])
        covered = np.isfinite(values).all(axis=0)
        return steps[covered], values[:, covered]


def find_runs(paths: Iterable[Path]) -> list[Record]:
    """The runs at or below each path."""
    folders: dict[Path, Path] = {}
    for path in paths:
        found = [file.parent for file in sorted(path.rglob(EPISODES)) if (file.parent / CONFIG).exists()]
        if not found:
            raise InputError(f"There is no run in {path}: no folder there has {CONFIG} and {EPISODES}")
        folders |= {folder.resolve(): folder for folder in found}
    with ThreadPoolExecutor(usable_cores()) as threads:  # pandas parses without the GIL
        return list(threads.map(Record.read, folders.values()))


def _furthest_of_each(records: Iterable[Record], setting: str) -> list[Record]:
    """Of the runs that share that setting's value, the one that got furthest."""
    furthest: dict[Any, Record] = {}
    for record in records:
        key = record.config.get(setting, record.folder)
        rival = furthest.setdefault(key, record)
        if (record.last_step, record.finished) > (rival.last_step, rival.finished):
            furthest[key] = record
    return list(furthest.values())


def group_runs(records: Iterable[Record]) -> list[Group]:
    """Groups the seeds that have the same settings and length, task by task, with the unfinished ones apart.

    A copy of a run, a second run of a seed, and a run in which no game has ended do not count as seeds.
    """
    tasks: dict[str, dict[tuple, list[Record]]] = {}
    lengths: dict[str, set] = {}
    for record in _furthest_of_each(records, "id"):
        task, length = task_name(record.config), record.config.get("total_timesteps")
        kind = json.dumps(settings_of(record.config), sort_keys=True), length, record.finished, record.has("return")
        tasks.setdefault(task, {}).setdefault(kind, []).append(record)
        lengths.setdefault(task, set()).add(length)
    kinds = [(task, members) for task, by_kind in tasks.items() for members in by_kind.values()]
    groups = []
    for (task, members), method in zip(kinds, method_names([members[0].config for _, members in kinds]), strict=True):
        length = f", total_timesteps={members[0].config.get('total_timesteps')}" if len(lengths[task]) > 1 else ""
        groups.append(Group(task, method, method + length, _furthest_of_each(members, "seed")))
    return groups
