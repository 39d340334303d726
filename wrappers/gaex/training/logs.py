"""A run's logs: episodes.csv, TensorBoard, Weights & Biases and the progress bar."""

import os
import time
import uuid
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from gaex.envs.by_name import frames_per_step
from gaex.training.episode_log import EpisodeLog
from gaex.training.progress import Progress
from gaex.training.settings import RunArgs

_CHART_NAMES = {"return": "episodic_return", "length": "episodic_length"}


class Logs:
    """Opens the logs as they stood at a checkpoint's `state`, or empty without one."""

    def __init__(self, folder: Path, step: int, args: RunArgs, state: Mapping[str, Any] | None) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.latest: dict[str, float] = dict(state["latest"]) if state else {}
        self.recent: deque[float] = deque(state["recent"] if state else (), maxlen=100)
        # Version 1 did not count the rows, but there were at least these.
        self._episodes = EpisodeLog(folder, step, state.get("rows", len(self.recent)) if state else None)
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
        self._episodes.add(step, {**self.latest, **coverage, **figures})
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
        self._episodes.flush()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Names are TensorBoard's, as "group/name"."""
        self.latest |= {name.rpartition("/")[2]: value for name, value in values.items()}
        self._progress.show(self.recent, self.latest.get("rooms"))
        then, step_then = self._clock
        now = time.perf_counter()
        self._clock = (now, step)
        self._chart(step, {**values, "charts/SPS": (step - step_then) / (now - then)})

    def _chart(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._board.add_scalar(name, value, step)
        if self._tracker is not None:
            self._tracker.log({**values, "global_step": step})

    def state_dict(self) -> dict[str, Any]:
        self._chart_episodes()
        self._board.flush()
        self._episodes.flush(to_disk=True)
        return {"rows": self._episodes.rows, "latest": self.latest, "recent": list(self.recent)}

    def close(self) -> None:
        self._progress.close()
        self._board.close()
        self._episodes.close()
        if self._tracker is not None:
            self._tracker.finish()
