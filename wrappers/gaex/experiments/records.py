"""Reading runs, finished or not, and grouping those that differ only in their seed."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaex._core.checks import InputError
from gaex.envs.by_name import CHAIN
from gaex.runs.layout import CONFIG, COVERAGE, EPISODES, FINISHED
from gaex.training.settings import RunArgs, read_config

WINDOW = 100  # a score is the mean of up to this many of the latest episodes
POINTS = 200


@dataclass(frozen=True)
class Record:
    folder: Path
    config: dict[str, Any]
    columns: dict[str, np.ndarray]  # of episodes.csv, with NaN for an empty field

    @classmethod
    def read(cls, folder: Path) -> "Record":
        config, path = read_config(folder), folder / EPISODES
        text = path.read_text() if path.exists() else ""
        # A run that is still going may be halfway through its last line.
        header, *rows = list(csv.reader(io.StringIO(text[: text.rfind("\n") + 1]))) or [["step", "return"]]
        try:
            table = np.array([[float(field or "nan") for field in row] for row in rows if row]).reshape(-1, len(header))
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from error
        return cls(folder, config, dict(zip(header, table.T, strict=True)))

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
        path = self.folder / COVERAGE
        if not path.exists():
            return np.zeros((0, 4), int)
        try:
            return np.loadtxt(path, np.int64, delimiter=",", skiprows=1, ndmin=2)
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from error


@dataclass(frozen=True)
class Group:
    """The seeds of one setting on one task."""

    task: str
    label: str
    records: list[Record]

    def curves(self, name: str, window: int = WINDOW) -> tuple[np.ndarray, np.ndarray]:
        """Steps [T], and each seed's running mean there [seeds, T], over the steps that all seeds cover."""
        records = [record for record in self.records if record.has(name)]
        if not records:
            return np.zeros(0), np.zeros((0, 0))
        last = min(record.columns["step"][-1] for record in records)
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


def group_runs(records: Iterable[Record]) -> list[Group]:
    """Each label names the bonus, and the settings that set its group apart from the others on its task."""
    ignored = ("format", "id", "seed", "env_id", "chain_length", "shuffle_actions", *RunArgs.FREE)
    tasks: dict[str, dict[str, list[Record]]] = {}
    for record in records:
        settings = {name: value for name, value in record.config.items() if name not in ignored}
        tasks.setdefault(_task(record.config), {}).setdefault(json.dumps(settings, sort_keys=True), []).append(record)
    groups = []
    for task, by_settings in tasks.items():
        settings_list = [json.loads(key) for key in by_settings]
        for settings, members in zip(settings_list, by_settings.values(), strict=True):
            groups.append(Group(task, _label(settings, settings_list), members))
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
