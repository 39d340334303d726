"""Maps of where an agent has been, or of what a bonus pays there."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from gaex.experiments.figures import PLAIN_TEXT
from gaex.experiments.records import Group
from gaex.experiments.scenery import Backdrop
from gaex.runs.layout import COVERAGE_COLUMNS

MOST_ROOMS = 6
_MOST_COLUMNS = 5  # where each method has a single map
_SIDE = 2.3  # inches, of a map's longer side
_FLATTEST = 1 / 8  # a stage of Mario is stretched to this, or it would be a line


def _draw_room(axes: Axes, cells: np.ndarray, frame: Backdrop, scale: Normalize, alpha: float) -> AxesImage:
    (left, top), (right, bottom) = cells[:, :2].min(axis=0).astype(int), cells[:, :2].max(axis=0).astype(int) + 1
    picture = np.zeros((bottom - top, right - left))
    np.add.at(picture, (cells[:, 1].astype(int) - top, cells[:, 0].astype(int) - left), cells[:, 2])
    values = np.ma.masked_equal(picture, 0)
    edges = left, right, bottom, top
    return axes.imshow(values, norm=scale, extent=edges, aspect=frame.aspect, alpha=alpha, interpolation="none")


def _plain_backdrop(cells: np.ndarray) -> Backdrop:
    (left, top), (right, bottom) = cells[:, 1:3].min(axis=0), cells[:, 1:3].max(axis=0) + 1
    stretch = max(1, _FLATTEST * (right - left) / (bottom - top))
    return Backdrop(np.full((1, 1), 0.93), (left, right, bottom, top), stretch)


def room_maps(
    tables: Mapping[str, np.ndarray],
    title: str,
    colour_label: str,
    backdrops: Mapping[int, Backdrop],
    logarithmic: bool = True,
) -> Figure:
    """For each table of (room, x, y, positive value), a map of each main room."""
    everything = np.concatenate(list(tables.values()))
    names, cells = np.unique(everything[:, 0], return_counts=True)
    rooms = np.sort(names[np.argsort(-cells, kind="stable")[:MOST_ROOMS]]).tolist()
    frames = {room: backdrops.get(room) or _plain_backdrop(everything) for room in rooms}
    left, right, bottom, top = frames[rooms[0]].edges
    shape = frames[rooms[0]].aspect * (bottom - top) / (right - left)
    width = _SIDE / max(1, shape) if shape > 0.4 else 3 * _SIDE
    columns = len(rooms) if len(rooms) > 1 else min(len(tables), _MOST_COLUMNS if shape > 0.4 else 1)
    rows = -(-len(tables) * len(rooms) // columns)
    figure = Figure((max(5, (width + 0.15) * columns + 1.3), (width * shape + 0.5) * rows + 0.6), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(10 * figure.get_figwidth())), **PLAIN_TEXT)
    scale = (LogNorm if logarithmic else Normalize)(everything[:, 3].min(), everything[:, 3].max() * 1.001)

    panels = [(label, table, room) for label, table in tables.items() for room in rooms]
    for index, (label, table, room) in enumerate(panels, 1):
        axes, frame = figure.add_subplot(rows, columns, index), frames[room]
        axes.imshow(
            frame.picture, "gray", vmin=0, vmax=1, extent=frame.edges, aspect=frame.aspect, interpolation="none"
        )
        if len(inside := table[table[:, 0] == room, 1:]):
            image = _draw_room(axes, inside, frame, scale, 0.75 if room in backdrops else 1)
        axes.set(xlim=frame.edges[:2], ylim=frame.edges[2:], xticks=[], yticks=[])
        name = textwrap.fill(label, int(12 * width))
        axes.set_title(name if len(rooms) == 1 else f"room {room:g}", fontsize="medium", **PLAIN_TEXT)
        if len(rooms) > 1 and room == rooms[0]:
            axes.set_ylabel(name, **PLAIN_TEXT)
    figure.colorbar(image, ax=figure.axes, label=colour_label, shrink=min(1, 2 / rows))
    return figure


def visits(groups: list[Group]) -> dict[str, np.ndarray]:
    """Each group's (room, x, y, visits), summed over its seeds, on a task whose cells lie in a plane."""
    tables = {}
    for group in groups:
        rows = pd.DataFrame(np.concatenate([record.coverage() for record in group.records]), columns=COVERAGE_COLUMNS)
        if rows["y"].any():
            tables[group.title] = rows.groupby(["room", "x", "y"], as_index=False).sum().to_numpy()
    return tables
