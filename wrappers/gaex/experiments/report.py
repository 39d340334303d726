"""Tables, figures and one self-contained page about a set of runs."""

import base64
import html
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gaex.experiments import across_tasks, figures
from gaex.experiments.formats import Rows, html_table, latex_table, markdown_table, text_table, write_csv
from gaex.experiments.intervals import FEWEST_SAMPLES, bootstrap_interval, with_interval
from gaex.experiments.maps import room_maps, visits
from gaex.experiments.records import WINDOW, Group, find_runs, group_runs
from gaex.experiments.scenery import backdrops
from gaex.runs.layout import COVERAGE_COLUMNS

HEADINGS = ("task", "setting", "seeds", "steps", "final score", "best mean", "final score of each seed")
METHOD = (
    f"A score is the mean of a run's last {WINDOW} whole games, unclipped and without bonus, at the last step "
    f"that all seeds have reached. With {FEWEST_SAMPLES} seeds or more, brackets and bands are 95% bootstrap "
    "intervals. With fewer, each seed is a thin line. The best mean is the GAEX paper's statistic: the maximum over "
    "training of the mean across seeds, once each has played that many games."
)
METHOD_ACROSS_TASKS = (
    "Settings are compared at the last step that all of them have reached on a task, and tasks weigh the same. For "
    "the interquartile mean, a task's scale runs from its worst run, 0, to its best, 1. The probability of "
    "improvement is the chance that a run of one setting beats a run of the other. Intervals are 95% stratified "
    "bootstrap intervals, and need 3 seeds on every task."
)
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }
td, th { padding: .2em .8em; border-bottom: 1px solid #ccc; text-align: left }
img { max-width: 100%; display: block; margin: 1em 0 0 } p { max-width: 55em } .files { color: #666; margin-top: .3em }
"""


class _Page:
    """Each part of the page is also written beside it, in files for a paper."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.parts = ['<!doctype html><html lang="en"><meta charset="utf-8"><title>gaex report</title>']
        self.parts.append(f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>')

    def text(self, tag: str, words: str) -> None:
        self.parts.append(f"<{tag}>{html.escape(words)}</{tag}>")

    def _link(self, name: str, *suffixes: str) -> None:
        links = ", ".join(f'<a href="{name}.{suffix}">{name}.{suffix}</a>' for suffix in suffixes)
        self.parts.append(f'<p class="files">{links}</p>')

    def table(self, name: str, rows: Rows, numbers: pd.DataFrame) -> None:
        write_csv(numbers, self.folder / f"{name}.csv")
        (self.folder / f"{name}.md").write_text(markdown_table(rows), encoding="utf-8")
        (self.folder / f"{name}.tex").write_text(latex_table(rows), encoding="utf-8")
        self.parts.append(html_table(rows))
        self._link(name, "csv", "md", "tex")

    def figure(self, name: str, about: str, figure: Figure, numbers: pd.DataFrame) -> None:
        write_csv(numbers, self.folder / f"{name}.csv")
        figures.save(figure, self.folder / name)
        source = "data:image/png;base64," + base64.b64encode((self.folder / f"{name}.png").read_bytes()).decode()
        self.parts.append(f'<img alt="{html.escape(about)}" width="{100 * figure.get_figwidth():.0f}" src="{source}">')
        self._link(name, "pdf", "svg", "png", "csv")

    def write(self) -> None:
        (self.folder / "report.html").write_text("\n".join(self.parts), encoding="utf-8")


def summary_numbers(group: Group) -> dict[str, Any]:
    row = {"task": group.task, "setting": group.label, "seeds": len(group.records), "finished": group.finished}
    steps, scores = group.curves("return")
    if not len(steps):
        return row
    # The first games to end are the lucky ones, so the best mean waits until each seed has a whole window.
    settled = steps >= min(steps[-1], max(record.columns["step"][:WINDOW][-1] for record in group.records))
    means, (low, high) = scores.mean(axis=0), map(float, bootstrap_interval(scores[:, -1]))
    row |= {"steps": steps[-1], "final_score": means[-1], "low": low, "high": high, "best_mean": means[settled].max()}
    return row | {f"seed {seed}": score for seed, score in zip(group.seeds("return"), scores[:, -1], strict=True)}


def summary_row(group: Group) -> tuple[str, ...]:
    row, seeds = summary_numbers(group), f"{len(group.records)}" + ("" if group.finished else " (unfinished)")
    if cut := sum(np.nansum(record.columns.get("cut", 0)) for record in group.records):
        seeds += f" ({cut:.0f} games were cut)"
    if "steps" not in row:
        return group.task, group.label, seeds, "-", "no game has ended", "-", "-"
    final = with_interval(row["final_score"], row["low"], row["high"])
    each = " ".join(f"{score:.4g}" for score in sorted(row[f"seed {seed}"] for seed in group.seeds("return")))
    return group.task, group.label, seeds, f"{row['steps']:,.0f}", final, f"{row['best_mean']:.5g}", each


def _compare_across_tasks(page: _Page, groups: list[Group], styles: figures.Styles) -> list[Rows]:
    # The default bonus goes first, so that it is the one set against each of the others.
    scores = across_tasks.shared_scores(sorted(groups, key=lambda group: group.method != "gaex"))
    means, chances = across_tasks.interquartile_means(scores), across_tasks.improvements(scores)
    if chances.empty:
        return []
    page.text("h2", "Across tasks")
    page.text("p", METHOD_ACROSS_TASKS)

    def add(name: str, numbers: pd.DataFrame, heading: str) -> Rows:
        rows = [(*numbers.columns[:-3], heading)]
        for *names, value, low, high in numbers.itertuples(index=False):
            rows.append((*map(str, names), with_interval(value, low, high, digits=3)))
        page.table(name, rows, numbers)
        return rows

    printed = []
    if not means.empty:
        means, about = means.sort_values("iqm", ascending=False, kind="stable"), "interquartile mean of scaled scores"
        page.figure("iqm", about, figures.estimates(means, "iqm", "setting", styles, about), means)
        printed.append(add("iqm", means, "interquartile mean"))
    first = chances["setting"].iloc[0]
    about, ours = f"probability that {first} is better", chances[chances["setting"] == first]
    page.figure("improvement", about, figures.estimates(ours, "probability", "over", styles, about), chances)
    add("improvement", chances, "probability of improvement")
    return printed


def _show_task(page: _Page, number: int, groups: list[Group], styles: figures.Styles) -> None:
    task = groups[0].task
    stem = f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', task)[:60].strip('-')}"
    page.text("h2", task)
    curves = [(group, figures.curve_tables(group)) for group in groups]
    tables = {(group.title, name): table for group, own in curves for name, table in own.items()}
    numbers = pd.concat(tables, names=["setting", "measure"]).reset_index([0, 1]) if tables else pd.DataFrame()
    page.figure(f"{stem}-curves", f"{task}: curves", figures.learning_curves(curves, styles), numbers)
    if cells := visits(groups):
        scenery = backdrops([record for group in groups for record in group.records])
        figure = room_maps(cells, f"{task}: where the agent has been", "visits", scenery)
        frames = {title: pd.DataFrame(rows, columns=COVERAGE_COLUMNS) for title, rows in cells.items()}
        page.figure(f"{stem}-visits", f"{task}: visits", figure, pd.concat(frames, names=["setting"]).reset_index(0))


def report(paths: Iterable[Path], out: Path) -> str:
    """Writes report.html and its tables and figures into `out`, and returns the main tables as text."""
    groups = group_runs(find_runs(paths))
    styles, page = figures.line_styles(group.method for group in groups), _Page(out)
    scores = [HEADINGS, *map(summary_row, groups)]
    page.text("h1", "gaex report")
    page.text("p", METHOD)
    page.table("scores", scores, pd.DataFrame(map(summary_numbers, groups)))
    comparisons = _compare_across_tasks(page, groups, styles)
    for number, task in enumerate(dict.fromkeys(group.task for group in groups), 1):
        _show_task(page, number, [group for group in groups if group.task == task], styles)
    page.write()
    return "\n\n".join(map(text_table, (scores, *comparisons)))
