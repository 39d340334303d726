"""A film of a game, with its bonus drawn beside it."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gaex._core.checks import InputError

HEIGHT = PANEL = 448
HISTORY = 150  # steps shown


class Film:
    def __init__(self, path: Path, fps: float) -> None:
        try:
            import imageio_ffmpeg
        except ImportError as error:
            raise ImportError("--video needs an encoder: pip install imageio-ffmpeg") from error
        if path.suffix.lower() != ".mp4":
            raise InputError(f"The film's name must end in .mp4, not {path.name}")
        if path.exists():
            raise InputError(f"{path} already exists. Move it, or choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._open = lambda size: imageio_ffmpeg.write_frames(str(path.absolute()), size, fps=fps, macro_block_size=2)
        self._encoder: Any = None
        self._font = ImageFont.load_default(18)
        self._bonuses: list[float] = []

    def add(self, screen: np.ndarray, bonus: float, score: float) -> None:
        self._bonuses = [*self._bonuses[1 - HISTORY :], bonus]
        width = 2 * round(HEIGHT * screen.shape[1] / screen.shape[0] / 2)
        frame = Image.new("RGB", (width + PANEL, HEIGHT), "white")
        frame.paste(Image.fromarray(screen).resize((width, HEIGHT), Image.Resampling.NEAREST))
        self._draw_panel(ImageDraw.Draw(frame), width, score)
        if self._encoder is None:
            self._encoder = self._open(frame.size)
            self._encoder.send(None)
        self._encoder.send(frame.tobytes())

    def _draw_panel(self, draw: ImageDraw.ImageDraw, left: int, score: float) -> None:
        left, right, top, bottom = left + 20, left + PANEL - 20, 90, HEIGHT - 40
        low, high = min(0.0, *self._bonuses), max(1e-12, *self._bonuses)
        draw.text((left, 16), f"score {score:g}      bonus {self._bonuses[-1]:.3g}", "black", self._font)
        draw.text((left, top - 24), f"{high:.3g}", "grey", self._font)
        draw.text((left, bottom + 6), f"{low:.3g}      the last {HISTORY} steps", "grey", self._font)
        draw.rectangle((left, top, right, bottom), outline="lightgrey")
        zero = float(np.interp(0, (low, high), (bottom, top)))
        draw.line((left, zero, right, zero), "grey")
        draw.text((left - 4, zero), "0", "grey", self._font, anchor="rm")
        xs = np.linspace(left, right, HISTORY)[-len(self._bonuses) :]
        ys = np.interp(self._bonuses, (low, high), (bottom, top))
        draw.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), "crimson", 2)

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()
