"""A run's logs: episodes.csv, TensorBoard, Weights & Biases and the progress bar."""

import csv
import os
import time
import uuid
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from gaex._core.checks import InputError
from gaex.envs.by_name import frames_per_step
from gaex.runs.layout import EPISODES
from gaex.training.progress import Progress
from gaex.training.settings import RunArgs

COLUMNS = (
    *("step", "return", "length", "furthest", "stages"),
    *("cells", "rooms", "bonus_mean", "bonus_std", "d_real", "d_fake"),
)
_CHART_NAMES = {"return": "episodic_return", "length": "episodic_length"}


class Logs:
    """Opens the logs as they stood at a checkpoint's `state`, or empty without one."""

    def __init__(self, folder: Path, step: int, args: RunArgs, state: Mapping[str, Any] | None) -> None:
        from torch.utils.tensorboard import SummaryWriter

        size = state["size"] if state else 0
        self.latest: dict[str, float] = dict(state["latest"]) if state else {}
        self.recent: deque[float] = deque(state["recent"] if state else (), maxlen=100)
        self._file = (folder / EPISODES).open("a", newline="")
        if self._file.tell() < size:
            raise InputError(f"{folder / EPISODES} has lost rows since the checkpoint. Restore it to resume.")
        self._file.truncate(size)
        self._rows = csv.DictWriter(self._file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        if not size:
            self._rows.writeheader()
        self._board = SummaryWriter(str(folder), purge_step=step + 1, flush_secs=30, max_queue=1000)
        self._progress = Progress(step, args.total_timesteps, frames_per_step(args.env_id))
        self._clock = (time.perf_counter(), step)
        self._tracker: Any = None
        self._every, self._charted_at, self._step = args.log_every, step, step
        self._uncharted: list[Mapping[str, float]] = []

    def track(self, folder: Path, config: Mapping[str, Any]) -> None:
        import wandb

        self._tracker = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "gaex"),
            id=uuid.UUID(config["id"]).hex,
            name=folder.name,
            dir=folder,
            config=dict(config),
            resume="allow",
            allow_val_change=True,
        )
        self._tracker.define_metric("*", step_metric="global_step")

    def advance(self, steps: int) -> None:
        self._progress.advance(steps)

    def episode(self, step: int, figures: Mapping[str, float], coverage: Mapping[str, int]) -> None:
        row = {**self.latest, **coverage, **figures}
        self._rows.writerow({"step": step} | {name: f"{value:.10g}" for name, value in row.items()})
        self.recent.append(figures["return"])
        self._uncharted.append(figures)
        self._step = step
        if step - self._charted_at >= self._every:
            self._chart_episodes()

    def _chart_episodes(self) -> None:
        """One point for the episodes since the last. Charting each would cost more than a short episode."""
        if not self._uncharted:
            return
        means = {name: fmean(figures[name] for figures in self._uncharted) for name in self._uncharted[0]}
        self._chart(self._step, {f"charts/{_CHART_NAMES.get(name, name)}": mean for name, mean in means.items()})
        self._charted_at, self._uncharted = self._step, []
        self._progress.show(self.recent, self.latest.get("rooms"))
        self._file.flush()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Names are TensorBoard's, as "group/name"."""
        self.latest |= {name.rpartition("/")[2]: value for name, value in values.items()}
        self._progress.show(self.recent, self.latest.get("rooms"))
        (then, step_then), self._clock = self._clock, (time.perf_counter(), step)
        self._chart(step, {**values, "charts/SPS": (step - step_then) / (self._clock[0] - then)})

    def _chart(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._board.add_scalar(name, value, step)
        if self._tracker is not None:
            self._tracker.log({**values, "global_step": step})

    def state_dict(self) -> dict[str, Any]:
        self._chart_episodes()
        self._board.flush()
        self._file.flush()
        os.fsync(self._file.fileno())
        return {"size": os.fstat(self._file.fileno()).st_size, "latest": self.latest, "recent": list(self.recent)}

    def close(self) -> None:
        self._progress.close()
        self._board.close()
        self._file.close()
        if self._tracker is not None:
            self._tracker.finish()
