"""Flat pictures of a MuJoCo robot that moves in a plane. MuJoCo's own need a display or a GPU."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

_PIXELS = 400
_CAPSULE = 3  # mjGEOM_CAPSULE


class Sketch:
    """A square picture of the plane, `span` wide around `centre`. Places and sizes are in metres, and y is up."""

    def __init__(self, centre: tuple[float, float], span: float) -> None:
        self._centre, self._scale = np.array(centre), _PIXELS / span
        self._image = Image.new("RGB", (_PIXELS, _PIXELS), "white")
        self._pen = ImageDraw.Draw(self._image)

    def _pixel(self, place: Any) -> tuple[float, ...]:
        return tuple((_PIXELS / 2 + self._scale * (place - self._centre) * (1, -1)).tolist())

    def disc(self, place: Any, radius: float, colour: str) -> None:
        (x, y), reach = self._pixel(place), radius * self._scale
        self._pen.ellipse((x - reach, y - reach, x + reach, y + reach), colour)

    def rod(self, start: Any, end: Any, radius: float, colour: str) -> None:
        self._pen.line((self._pixel(start), self._pixel(end)), colour, max(1, round(2 * radius * self._scale)))
        self.disc(start, radius, colour)
        self.disc(end, radius, colour)

    def robot(self, model: Any, data: Any, axes: list[int]) -> None:
        """Its capsules, in the plane of two of the axes x, y and z."""
        for geom in np.flatnonzero(model.geom_type == _CAPSULE):
            radius, half_length, _ = model.geom_size[geom]
            middle, along = data.geom_xpos[geom, axes], half_length * data.geom_xmat[geom].reshape(3, 3)[axes, 2]
            self.rod(middle - along, middle + along, radius, "sienna")

    def pixels(self) -> np.ndarray:
        return np.array(self._image)
