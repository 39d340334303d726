"""The pictures of a report."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from gaex.experiments.intervals import bootstrap_interval
from gaex.experiments.records import WINDOW, Group

# Each column of episodes.csv, its title, and how many episodes it is averaged over.
PANELS = (
    ("return", "Score", WINDOW),
    ("furthest", "Furthest state or distance", WINDOW),
    ("stages", "Stages cleared", WINDOW),
    ("cells", "Cells visited", 1),
    ("rooms", "Rooms visited", 1),
    ("bonus_mean", "Bonus: mean", 10),
    ("bonus_std", "Bonus: standard deviation", 10),
)
MOST_ROOMS = 6
_FIGURE_TEXT = {"parse_math": False}  # names are the user's, and may hold dollar signs


def learning_curves(groups: list[Group]) -> Figure:
    """The mean over seeds of everything that was logged, with its 95% bootstrap interval."""
    panels = [panel for panel in PANELS if any(record.has(panel[0]) for group in groups for record in group.records)]
    if all(group.curves("rooms", 1)[1].max(initial=1) == 1 for group in groups):
        panels = [panel for panel in panels if panel[0] != "rooms"]
    columns = 2 if len(panels) == 4 else max(1, min(3, len(panels)))
    rows = max(1, -(-len(panels) // columns))
    figure = Figure((4.2 * columns, 3 * rows + 0.6 + 0.25 * -(-len(groups) // columns)), layout="constrained")
    figure.suptitle(groups[0].task, **_FIGURE_TEXT)
    lines = {}
    for index, (name, title, window) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index, title=title, xlabel="agent steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        for number, group in enumerate(groups):
            steps, values = group.curves(name, window)
            if len(steps):
                style: dict[str, Any] = {"color": f"C{number % 10}", "linestyle": ("-", "--", ":")[number // 10 % 3]}
                (lines[number],) = axes.plot(steps, values.mean(axis=0), marker="." if len(steps) == 1 else "", **style)
                axes.fill_between(steps, *bootstrap_interval(values), color=style["color"], alpha=0.2, linewidth=0)
    if lines:
        labels = [f"{groups[number].title} (n={len(groups[number].records)})" for number in lines]
        legend = figure.legend(list(lines.values()), labels, loc="outside lower center", ncols=columns, frameon=False)
        for text in legend.get_texts():
            text.set(**_FIGURE_TEXT)
    return figure


def room_maps(tables: dict[str, np.ndarray], title: str, colour_label: str, logarithmic: bool = True) -> Figure:
    """A row of maps for each table of (room, x, y, positive value), with a map for each main room."""
    everything = np.concatenate(list(tables.values()))
    names, cells = np.unique(everything[:, 0], return_counts=True)
    rooms = np.sort(names[np.argsort(-cells, kind="stable")[:MOST_ROOMS]])
    width, height = everything[:, 1:3].max(axis=0).astype(int) + 1
    left, top = everything[:, 1:3].min(axis=0).astype(int)
    figure = Figure((max(6, 3 * len(rooms) + 1.5), 2.8 * len(tables) + 0.5), layout="constrained")
    figure.suptitle(title, **_FIGURE_TEXT)
    grid = figure.subplots(len(tables), len(rooms), squeeze=False)
    scale = (LogNorm if logarithmic else Normalize)(everything[:, 3].min(), everything[:, 3].max() * 1.001)
    for row, (label, table) in zip(grid, tables.items(), strict=True):
        row[0].set_ylabel(textwrap.fill(label, 28), **_FIGURE_TEXT)
        for axes, room in zip(row, rooms, strict=True):
            inside, picture = table[table[:, 0] == room], np.zeros((height, width))
            np.add.at(picture, (inside[:, 2].astype(int), inside[:, 1].astype(int)), inside[:, 3])
            image = axes.imshow(np.ma.masked_equal(picture[top:, left:], 0), norm=scale, aspect="auto")
            axes.set(title=f"room {room:g}", xticks=[], yticks=[], facecolor="0.92")
    figure.colorbar(image, ax=grid, label=colour_label, shrink=min(1, 2 / len(tables)))
    return figure


def visit_maps(groups: list[Group]) -> Figure | None:
    """Visits summed over seeds, for tasks whose cells lie in a plane."""
    tables = {}
    for group in groups:
        rows = np.concatenate([record.coverage() for record in group.records])
        if rows[:, 2].any():
            cells, places = np.unique(rows[:, :3], axis=0, return_inverse=True)
            tables[group.title] = np.column_stack((cells, np.bincount(places.ravel(), rows[:, 3])))
    return room_maps(tables, f"{groups[0].task}: where the agent has been", "visits") if tables else None
