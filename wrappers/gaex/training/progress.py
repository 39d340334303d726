"""A run's progress bar."""

import sys
from collections.abc import Collection
from statistics import fmean

from tqdm import tqdm

_LAYOUT = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{unit}{postfix}, {rate_noinv_fmt}, {remaining} left"


class Progress:
    """Counts frames on a console, where a step is several, and steps elsewhere."""

    def __init__(self, step: int, total: int, frames_per_step: int) -> None:
        self._scale = frames_per_step
        self._bar = tqdm(
            total=total * frames_per_step,
            initial=step * frames_per_step,
            unit=" frames" if frames_per_step > 1 else " steps",
            unit_scale=True,
            bar_format=_LAYOUT,
            # Into a file, a bar that redraws every second would write megabytes.
            mininterval=0.5 if sys.stderr.isatty() else 30,
            smoothing=0.1,
        )

    def advance(self, steps: int) -> None:
        # A last round may overshoot, and past its total tqdm falls back to 0%.
        self._bar.update(min(steps * self._scale, self._bar.total - self._bar.n))

    def show(self, scores: Collection[float], rooms: float | None) -> None:
        figures = [f"score {fmean(scores):.5g}"] if scores else []
        figures += [f"rooms {rooms:g}"] if rooms else []
        self._bar.set_postfix_str(", ".join(figures), refresh=False)

    def close(self) -> None:
        self._bar.close()
