"""Comparing methods over several tasks, with the statistics of Agarwal et al. (2021)."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gaex.experiments.intervals import stratified
from gaex.experiments.records import Group

Scores = dict[str, dict[str, np.ndarray]]  # of each seed, by method and then by task


def shared_scores(groups: Sequence[Group]) -> Scores:
    """On each task that has several methods, their scores at the last step that all of them have reached."""
    tasks: dict[str, dict[str, Group]] = {}
    for group in sorted(groups, key=lambda group: (not group.finished, -len(group.records), -group.last_step)):
        if group.having("return"):
            tasks.setdefault(group.task, {}).setdefault(group.method, group)
    scores: Scores = {group.method: {} for group in groups}
    for task, rivals in tasks.items():
        step = np.array([min(group.last_step for group in rivals.values())])
        found = {
            method: np.concatenate([record.running_mean("return", step) for record in group.records])
            for method, group in rivals.items()
        }
        if len(found) > 1 and all(np.isfinite(seeds).all() for seeds in found.values()):
            for method, seeds in found.items():
                scores[method][task] = seeds
    return {method: by_task for method, by_task in scores.items() if by_task}


def interquartile_mean(tasks: Sequence[np.ndarray]) -> tuple[float, float, float]:
    """The mean of the middle half of all runs, and its interval. Tasks weigh the same, whatever their seeds."""
    scores = np.concatenate(tasks)
    order = np.argsort(scores)

    def statistic(shares: list[np.ndarray]) -> np.ndarray:
        below = np.hstack(shares)[:, order].cumsum(axis=1) / len(tasks)
        return 2 * np.diff(below.clip(0.25, 0.75), prepend=0.25) @ scores[order]

    return stratified(statistic, [len(seeds) for seeds in tasks])


def probability_of_improvement(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> tuple[float, float, float]:
    """The chance that a run of ours beats one of theirs on a random task, and its interval. A tie counts half."""
    wins = [(1 + np.sign(np.subtract.outer(*pair))) / 2 for pair in zip(ours, theirs, strict=True)]

    def statistic(shares: list[np.ndarray]) -> np.ndarray:
        tasks = zip(shares[: len(wins)], wins, shares[len(wins) :], strict=True)
        return np.mean([(rows @ table * columns).sum(axis=1) for rows, table, columns in tasks], axis=0)

    return stratified(statistic, [len(seeds) for seeds in (*ours, *theirs)])


def interquartile_means(scores: Scores) -> pd.DataFrame:
    """Of the methods that ran on all the tasks. A task's scale runs from its worst run, 0, to its best, 1."""
    tasks = list(dict.fromkeys(task for by_task in scores.values() for task in by_task))
    complete = {method: by_task for method, by_task in scores.items() if len(by_task) == len(tasks) > 1}

    def scaled(method: str, task: str) -> np.ndarray:
        runs = np.concatenate([by_task[task] for by_task in complete.values()])
        return (complete[method][task] - runs.min()) / (np.ptp(runs) or 1)

    rows = [(method, len(tasks), *interquartile_mean([scaled(method, task) for task in tasks])) for method in complete]
    return pd.DataFrame(rows if len(rows) > 1 else [], columns=["setting", "tasks", "iqm", "low", "high"])


def improvements(scores: Scores) -> pd.DataFrame:
    """Of each method over each later one, where they share two tasks or more."""
    rows = []
    for (method, ours), (rival, theirs) in itertools.combinations(scores.items(), 2):
        if len(tasks := [task for task in ours if task in theirs]) > 1:
            chance = probability_of_improvement([ours[task] for task in tasks], [theirs[task] for task in tasks])
            rows.append((method, rival, len(tasks), *chance))
    return pd.DataFrame(rows, columns=["setting", "over", "tasks", "probability", "low", "high"])
