"""The curves and comparisons of a report."""

import itertools
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from gaex.envs.by_name import frames_per_step
from gaex.experiments.intervals import FEWEST_SAMPLES, bootstrap_interval
from gaex.experiments.records import MEASURES, Group

Styles = dict[str, dict[str, Any]]  # of a line, by method

TITLES = {
    "return": "Score",
    "furthest": "Furthest state or distance",
    "stages": "Stages cleared",
    "cells": "Cells visited",
    "rooms": "Rooms visited",
    "bonus_mean": "Bonus: mean",
    "bonus_std": "Bonus: standard deviation",
}
PLAIN_TEXT: dict[str, Any] = {"parse_math": False}  # names are the user's, and may hold dollar signs

# Okabe and Ito's colours, and two of Paul Tol's, which colour-blind readers can tell apart.
_RESERVED = {"gaex": "#0072b2", "none": "#000000", "constant": "#999999"}
_COLOURS = ("#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#882255", "#332288")
_ROUNDING = 1e-7
_DASHES = ("-", "--", ":", "-.")


def line_styles(methods: Iterable[str]) -> Styles:
    """One for each method, for all of a report. The default bonus and the controls look the same in every report."""
    reserved, others = dict(_RESERVED), itertools.cycle(itertools.product(_DASHES, _COLOURS))
    styles = {}
    for method in sorted(set(methods)):
        bonus = method.partition(",")[0]
        dashes, colour = ("-", reserved.pop(bonus)) if bonus in reserved else next(others)
        styles[method] = {"color": colour, "linestyle": dashes}
    return styles


def save(figure: Figure, stem: Path) -> None:
    """As PNG, PDF and SVG."""
    # Publishers refuse matplotlib's usual Type 3 fonts. Without dates and random ids, equal figures are equal files.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "gaex"}):
        figure.savefig(f"{stem}.png", dpi=130)
        figure.set_layout_engine("none")  # laying it out takes longer than drawing it
        figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
        figure.savefig(f"{stem}.svg", metadata={"Date": None})


def curve_tables(group: Group) -> dict[str, pd.DataFrame]:
    """For each measure that it has: the step, the frames on a console, the mean and its interval, and each seed."""
    tables, frames = {}, frames_per_step(group.records[0].config["env_id"])
    for name in MEASURES:
        steps, values = group.curves(name)
        if len(steps):
            low, high = bootstrap_interval(values)
            columns = {"step": steps} | ({"frames": frames * steps} if frames > 1 else {})
            columns |= {"mean": values.mean(axis=0), "low": low, "high": high}
            columns |= {f"seed {seed}": row for seed, row in zip(group.seeds(name), values, strict=True)}
            tables[name] = pd.DataFrame(columns)
    return tables


def _draw_curve(axes: Axes, table: pd.DataFrame, style: dict[str, Any]) -> Any:
    times, seeds = table.get("frames", table["step"]), table.filter(like="seed ")
    if seeds.shape[1] >= FEWEST_SAMPLES:
        axes.fill_between(times, table["low"], table["high"], color=style["color"], alpha=0.2, linewidth=0)
    elif seeds.shape[1] > 1:
        axes.plot(times, seeds, linewidth=0.6, alpha=0.45, color=style["color"], linestyle=style["linestyle"])
    axes.set_xlabel("frames" if "frames" in table else "steps")
    return axes.plot(times, table["mean"], marker="." if len(table) == 1 else "", zorder=3, **style)[0]


def learning_curves(curves: list[tuple[Group, dict[str, pd.DataFrame]]], styles: Styles) -> Figure:
    """A panel for each measure on one task: the mean, with its interval or, where they are few, with each seed."""
    panels = [name for name in MEASURES if any(name in tables for _, tables in curves)]
    if all(tables["rooms"]["mean"].max() == 1 for _, tables in curves if "rooms" in tables):
        panels = [name for name in panels if name != "rooms"]
    columns = 2 if len(panels) == 4 else max(1, min(3, len(panels)))
    rows, width = max(1, -(-len(panels) // columns)), max(6, 4 * columns)
    labels = [textwrap.fill(f"{group.title} (n={len(group.records)})", 48) for group, _ in curves]
    legend_columns = max(1, int(width / (0.8 + 0.085 * min(48, max(map(len, labels))))))
    legend_rows = -(-sum(1 + label.count("\n") for label in labels) // legend_columns)
    figure = Figure((width, 2.8 * rows + 0.5 + 0.22 * legend_rows), layout="constrained")
    figure.suptitle(curves[0][0].task, **PLAIN_TEXT)

    # A method's other lengths, and its unfinished runs, share its colour and are fainter.
    main = {group.method: group for group, _ in sorted(curves, key=lambda pair: (pair[0].finished, pair[0].last_step))}
    lines = {}
    for index, name in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index, title=TITLES[name])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(nbins=6)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        for number, (group, tables) in enumerate(curves):
            if name in tables:
                weight = {"linewidth": 1.8} if main[group.method] is group else {"linewidth": 3.5, "alpha": 0.4}
                lines[number] = _draw_curve(axes, tables[name], styles[group.method] | weight)
        if name in ("cells", "rooms"):
            axes.locator_params("y", integer=True)
        if name == "bonus_mean" and max(map(abs, axes.get_ylim())) < _ROUNDING:
            axes.set_ylim(-1, 1)  # a bonus that is centred on each batch has a mean of 0
    if lines:
        options: dict[str, Any] = {"loc": "outside lower center", "ncols": legend_columns, "frameon": False}
        for text in figure.legend(list(lines.values()), [labels[number] for number in lines], **options).get_texts():
            text.set(**PLAIN_TEXT)
    return figure


def estimates(table: pd.DataFrame, value: str, named_by: str, styles: Styles, axis_label: str) -> Figure:
    """A point with its interval for each row, on a scale from 0 to 1."""
    labels = [textwrap.fill(method, 40) for method in table[named_by]]
    figure = Figure((6.5, 0.9 + sum(0.28 + 0.17 * label.count("\n") for label in labels)), layout="constrained")
    axes = figure.add_subplot(xlim=(-0.03, 1.03), ylim=(len(table) - 0.5, -0.5))
    for place, row in enumerate(table.to_dict("records")):
        colour = styles[row[named_by]]["color"]
        axes.plot(
            (row["low"], row["high"]), (place, place), color=colour, linewidth=7, alpha=0.4, solid_capstyle="butt"
        )
        axes.plot(row[value], place, "o", color=colour)
    axes.set_yticks(range(len(table)), labels, **PLAIN_TEXT)
    axes.set_xlabel(textwrap.fill(axis_label, 60), **PLAIN_TEXT)
    axes.set_xticks((0, 0.25, 0.5, 0.75, 1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="x", alpha=0.3)
    return figure
