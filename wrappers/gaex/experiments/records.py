"""Reading runs, finished or not, and grouping those that differ only in their seed."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaex._core.checks import InputError
from gaex.envs.by_name import CHAIN
from gaex.runs.config import FREE, read_config
from gaex.runs.layout import CONFIG, COVERAGE, COVERAGE_COLUMNS, EPISODE_COLUMNS, EPISODES, FINISHED
from gaex.runs.tables import numbers, read_table

WINDOW = 100  # a score is the mean of up to this many of the latest episodes
POINTS = 200


@dataclass(frozen=True)
class Record:
    folder: Path
    config: dict[str, Any]
    columns: dict[str, np.ndarray]  # of episodes.csv, with NaN for an empty field

    @classmethod
    def read(cls, folder: Path) -> "Record":
        config, table = read_config(folder), read_table(folder / EPISODES, EPISODE_COLUMNS, ("step", "return"))
        columns = {name: numbers(table[name]).to_numpy() for name in EPISODE_COLUMNS if name in table}
        # Games that end on one step are ordered by their scores, so that the order of the file cannot matter.
        order = np.lexsort((columns["return"], columns["step"]))
        return cls(folder, config, {name: column[order] for name, column in columns.items()})

    @property
    def last_step(self) -> float:
        """Of its last game, or 0."""
        return self.columns["step"].max(initial=0)

    @property
    def finished(self) -> bool:
        return (self.folder / FINISHED).exists()

    def has(self, name: str) -> bool:
        return bool(np.isfinite(self.columns.get(name, [])).any())

    def running_mean(self, name: str, steps: np.ndarray, window: int = WINDOW) -> np.ndarray:
        """The mean of the latest episodes at each of `steps`, and NaN before the first."""
        known = np.isfinite(self.columns[name])
        totals = np.concatenate(([0], self.columns[name][known].cumsum()))
        ends = np.searchsorted(self.columns["step"][known], steps, side="right")
        starts = np.maximum(ends - window, 0)
        return np.where(ends > 0, (totals[ends] - totals[starts]) / np.maximum(ends - starts, 1), np.nan)

    def coverage(self) -> np.ndarray:
        """Rows of room, x, y and visits."""
        table = read_table(self.folder / COVERAGE, COVERAGE_COLUMNS, COVERAGE_COLUMNS)
        return np.column_stack([numbers(table[name]) for name in COVERAGE_COLUMNS]).astype(np.int64)


@dataclass(frozen=True)
class Group:
    """The seeds of one setting on one task."""

    task: str
    label: str
    records: list[Record]

    @property
    def finished(self) -> bool:
        return self.records[0].finished

    @property
    def title(self) -> str:
        return self.label if self.finished else f"{self.label}, unfinished"

    def curves(self, name: str, window: int = WINDOW) -> tuple[np.ndarray, np.ndarray]:
        """Steps [T], and each seed's running mean there [seeds, T], over the steps that all seeds cover."""
        records = [record for record in self.records if record.has(name)]
        if not records:
            return np.zeros(0), np.zeros((0, 0))
        last = min(record.last_step for record in records)
        steps = np.linspace(0, last, POINTS + 1)[1:]
        values = np.stack([record.running_mean(name, steps, window) for record in records])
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
    return [Record.read(folder) for folder in folders.values()]


def _task(config: dict[str, Any]) -> str:
    if config["env_id"] != CHAIN:
        return config["env_id"]
    return f"{'Shuffled chain' if config['shuffle_actions'] else 'Chain'}, N={config['chain_length']}"


def _furthest_of_each(records: Iterable[Record], setting: str) -> list[Record]:
    """Of the runs that share that setting's value, the one that got furthest."""
    furthest: dict[Any, Record] = {}
    for record in records:
        key = record.config.get(setting, record.folder)
        rival = furthest.setdefault(key, record)
        if (record.last_step, record.finished) > (rival.last_step, rival.finished):
            furthest[key] = record
    return list(furthest.values())


def _settings(record: Record) -> dict[str, Any]:
    ignored = {"format", "id", "seed", "env_id", "chain_length", "shuffle_actions", *FREE} - {"total_timesteps"}
    return {name: value for name, value in record.config.items() if name not in ignored}


def group_runs(records: Iterable[Record]) -> list[Group]:
    """Groups the seeds that have the same settings and length, with the unfinished ones apart.

    A copy of a run, a second run of a seed, and a run in which no game has ended do not count as seeds. Each label
    names the bonus, and the settings that set its group apart from the others on its task.
    """
    tasks: dict[str, dict[tuple[str, bool, bool], list[Record]]] = {}
    for record in _furthest_of_each(records, "id"):
        kind = json.dumps(_settings(record), sort_keys=True), record.finished, record.has("return")
        tasks.setdefault(_task(record.config), {}).setdefault(kind, []).append(record)
    groups = []
    for task, by_kind in tasks.items():
        everyone = [_settings(members[0]) for members in by_kind.values()]
        for settings, members in zip(everyone, by_kind.values(), strict=True):
            groups.append(Group(task, _label(settings, everyone), _furthest_of_each(members, "seed")))
    return groups


def _label(settings: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    parts, alike = [str(settings["bonus"])], everyone
    # A script or preset explains many other differences, so only those left within it are named.
    for name in ("script", "preset"):
        if name in settings and any(other.get(name) != settings[name] for other in alike):
            parts.append(str(settings[name]))
        alike = [other for other in alike if other.get(name) == settings.get(name)]
    varying = [name for name, value in settings.items() if any(other.get(name) != value for other in alike)]
    parts += [f"{name}={settings[name]}" for name in varying if name != "bonus" and settings[name] not in (None, [])]
    return ", ".join(parts)
