"""A table, pictures and one self-contained page about a set of runs."""

import base64
import html
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gaex.experiments.figures import learning_curves, visit_maps
from gaex.experiments.intervals import mean_with_interval
from gaex.experiments.records import WINDOW, Group, find_runs, group_runs

HEADINGS = ("task", "setting", "seeds", "steps", "final score", "best mean", "final score of each seed")
METHOD = (
    f"A score is the mean of a run's last {WINDOW} whole games, unclipped and without bonus, at the last step "
    "that all seeds have reached. Brackets and bands are 95% bootstrap intervals over seeds. The best mean is "
    "the GAEX paper's statistic: the maximum over training of the mean across seeds."
)
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } td, th { padding: .2em .8em; border-bottom: 1px solid #ccc; text-align: left }
img { max-width: 100%; display: block; margin: 1em 0 }
"""


def summary_row(group: Group) -> tuple[str, ...]:
    seeds = f"{len(group.records)}" + ("" if group.finished else " (unfinished)")
    if cut := sum(np.nansum(record.columns.get("cut", 0)) for record in group.records):
        seeds += f" ({cut:.0f} games were cut)"
    steps, scores = group.curves("return")
    if not len(steps):
        return group.task, group.label, seeds, "-", "no game has ended", "-", "-"
    finals = scores[:, -1]
    each = " ".join(f"{score:.4g}" for score in np.sort(finals))
    best = f"{scores.mean(axis=0).max():.5g}"
    return group.task, group.label, seeds, f"{steps[-1]:,.0f}", mean_with_interval(finals), best, each


def text_table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _html_row(cells: tuple[str, ...], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def report(paths: Iterable[Path], out: Path) -> str:
    """Writes PNG files and report.html into `out`, and returns the table as text."""
    groups = group_runs(find_runs(paths))
    rows = [summary_row(group) for group in groups]
    out.mkdir(parents=True, exist_ok=True)
    page = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>gaex report</title><style>{_STYLE}</style>',
        f"<h1>gaex report</h1><p>{html.escape(METHOD)}</p><table>{_html_row(HEADINGS, 'th')}",
        *(_html_row(row, "td") for row in rows),
        "</table>",
    ]
    for number, task in enumerate(dict.fromkeys(group.task for group in groups), 1):
        members = [group for group in groups if group.task == task]
        page.append(f"<h2>{html.escape(task)}</h2>")
        for kind, figure in (("curves", learning_curves(members)), ("visits", visit_maps(members))):
            if figure is not None:
                path = out / f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', task)[:60].strip('-')}-{kind}.png"
                figure.savefig(path, dpi=100)
                picture = base64.b64encode(path.read_bytes()).decode()
                page.append(f'<img alt="{html.escape(task)}: {kind}" src="data:image/png;base64,{picture}">')
    (out / "report.html").write_text("\n".join(page), encoding="utf-8")
    return text_table([HEADINGS, *rows])
