"""A training run: its folder, its checkpoints, and stopping without loss."""

import dataclasses
import importlib.util
import json
import re
import shlex
import signal
import sys
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any, Self

import filelock
import numpy as np
import torch

from gaex._core import storage
from gaex._core.checks import InputError
from gaex._core.state import get_state, require_restorable, restore_in_place
from gaex.bonuses.base import Bonus
from gaex.runs.checkpoints import load_checkpoint
from gaex.runs.config import CONFIG_VERSION, conflicts, read_config
from gaex.runs.layout import CHECKPOINT, CONFIG, FINISHED, LOCK
from gaex.training.collector import Outcome
from gaex.training.coverage import Coverage, keep_screen
from gaex.training.logs import Logs
from gaex.training.settings import RunArgs
from gaex.wrappers.vector.steps import arrived

_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SHARE = 0.025
_COVERAGE_SECONDS = 30


class Run:
    """Use it as `with Run(...) as run: while run.continues(): ...`.

    Args:
        script: the script's `__file__`.
        parts: what the checkpoint holds besides the bonus, by name: anything with a `state_dict`, tensors, arrays,
            lists, dicts and NumPy generators. On a resume they are restored in place.

    Attributes:
        step, updates: agent steps and gradient updates so far. The script adds to `updates`.
    """

    def __init__(self, args: RunArgs, script: str, bonus: Bonus, **parts: Any) -> None:
        args.check()
        if args.track and importlib.util.find_spec("wandb") is None:
            raise ImportError("--track needs Weights & Biases: pip install wandb")
        for name, part in parts.items():
            require_restorable(name, part)
        self.args, self.script, self.bonus = args, Path(script).stem, bonus
        self.coverage = Coverage()
        self.parts = {"bonus": bonus, "coverage": self.coverage, **parts}
        self.folder = Path(args.run_dir) if args.run_dir is not None else self._fresh_folder()
        self.step = self.updates = self._logged_at = 0
        self._best_score: float | None = None
        self._stop_signal = 0
        self._last_scalars: Mapping[str, Any] = {}

    def _fresh_folder(self) -> Path:
        name = f"{self.args.env_id}__{self.args.bonus}__{self.args.seed}__{time.strftime('%Y%m%d-%H%M%S')}"
        return Path("runs", re.sub(r"[^\w.-]", "-", name) + "-" + uuid.uuid4().hex[:4])

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._lock_folder(stack)
            self._config = self._agreed_config()
            logged = self._restore()
            # Whatever can refuse a resume comes before the folder is changed.
            if not (self.folder / CONFIG).exists():
                self._write_config()
            print(f"{'Resuming' if logged else 'Training'} in {self.folder}", file=sys.stderr)
            self.logs = Logs(self.folder, self.step, self.args, logged)
            stack.callback(self.logs.close)
            self._write_config()
            (self.folder / FINISHED).unlink(missing_ok=True)
            if self.args.track:
                self.logs.track(self.folder, self._config)
            for number in (signal.SIGINT, signal.SIGTERM):
                usual_handler = signal.signal(number, self._stop_soon)
                stack.callback(signal.signal, number, usual_handler)
            if logged is None:
                self.checkpoint()  # so that a log without a checkpoint can only mean that one was removed
            self._cleanup = stack.pop_all()
        self._schedule_checkpoint(0.0)
        self._coverage_due = 0.0
        return self

    def _lock_folder(self, stack: ExitStack) -> None:
        if self.args.resume and not self.folder.is_dir():
            raise InputError(f"There is no run to resume in {self.folder}. Check the path, or drop --resume.")
        if not self.args.resume and (self.folder / CONFIG).exists():
            raise InputError(f"{self.folder} already holds a run. Add --resume, or choose another --run-dir.")
        self.folder.mkdir(parents=True, exist_ok=True)
        ours = {LOCK, CONFIG + ".partial"}
        if not (self.folder / CONFIG).exists() and {path.name for path in self.folder.iterdir()} - ours:
            raise InputError(f"{self.folder} holds other files. Choose a new or empty --run-dir.")
        try:
            stack.enter_context(filelock.FileLock(self.folder / LOCK, timeout=2))
        except filelock.Timeout:
            raise InputError(f"Another process is training in {self.folder}") from None

    def _agreed_config(self) -> dict[str, Any]:
        config = {"format": CONFIG_VERSION, "id": str(uuid.uuid4()), "script": self.script}
        config |= json.loads(json.dumps(dataclasses.asdict(self.args)))
        if not (self.folder / CONFIG).exists():
            return config
        saved = read_config(self.folder)
        if changes := conflicts(saved, config):
            raise InputError(f"The run in {self.folder} has other settings: {changes}")
        return config | {"id": saved["id"]}

    def _write_config(self) -> None:
        with storage.replacing(self.folder / CONFIG) as file:
            file.write(json.dumps(self._config, indent=2).encode() + b"\n")

    def _restore(self) -> dict[str, Any] | None:
        """Returns the state of the logs, or None if the run has yet to begin."""
        if not (self.folder / CHECKPOINT).exists() and not (self.folder / FINISHED).exists():
            return None
        state = load_checkpoint(self.folder)
        if "config" not in state and state["parts"]["bonus"]["beta"] != self.bonus.beta:  # version 1 kept only this
            saved_beta = state["parts"]["bonus"]["beta"]
            raise InputError(f"{self.folder / CONFIG} has been edited: the checkpoint's beta is {saved_beta}")
        if self.args.total_timesteps < min(state["step"], read_config(self.folder)["total_timesteps"]):
            raise InputError(f"The run in {self.folder} is at step {state['step']}, beyond --total-timesteps")
        if missing := [name for name in self.parts if name not in state["parts"]]:
            raise InputError(f"The checkpoint in {self.folder} has no {missing[0]!r}: the script has changed since")
        for name, part in self.parts.items():
            restore_in_place(part, state["parts"][name])
        torch.set_rng_state(state["torch_rng"])
        self.step, self.updates = state["step"], state["updates"]
        self._logged_at, self._best_score = state["logged_at"], state["best_score"]
        return state["logs"]

    def _stop_soon(self, number: int, frame: FrameType | None) -> None:
        if self._stop_signal == number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        self._stop_signal = number

    def _schedule_checkpoint(self, last_took: float) -> None:
        minutes = self.args.checkpoint_minutes
        wait = max(_CHECKPOINT_SECONDS, last_took / _CHECKPOINT_SHARE) if minutes is None else 60 * minutes
        self._checkpoint_due = time.monotonic() + wait

    def checkpoint(self) -> None:
        """Saves the run now."""
        began = time.monotonic()
        self._require_finite(self._last_scalars)
        for name, part in self.parts.items():
            if isinstance(part, torch.nn.Module):
                self._require_finite({f"{name}.{key}": weights for key, weights in part.named_parameters()})
        state = {
            "id": self._config["id"],
            "config": self._config,
            "step": self.step,
            "updates": self.updates,
            "logged_at": self._logged_at,
            "best_score": self._best_score,
            "logs": self.logs.state_dict(),
            "torch_rng": torch.get_rng_state(),
            "parts": {name: get_state(part) for name, part in self.parts.items()},
        }
        try:
            storage.save(self.folder / CHECKPOINT, "checkpoint", state)
        except OSError as error:
            raise OSError(f"Cannot write {self.folder / CHECKPOINT}: {error}. Any earlier one is intact.") from error
        self.coverage.write(self.folder)
        self._schedule_checkpoint(time.monotonic() - began)

    def _require_finite(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if not torch.as_tensor(value).isfinite().all():
                raise InputError(
                    f"The run has diverged: by step {self.step}, {name} is not finite. The last good checkpoint is "
                    "kept. Lower --learning-rate, or look for rewards and observations that are huge or NaN."
                )

    def must_stop(self, more_steps: int = 0) -> bool:
        """Whether the run has been told to stop, or would have reached its length after that many more steps."""
        return bool(self._stop_signal) or self.step + more_steps >= self.args.total_timesteps

    def continues(self) -> bool:
        """Whether to go round again. Checkpoints happen here, where the script's state is whole."""
        if self.must_stop():
            return False
        if time.monotonic() >= self._checkpoint_due:
            self.checkpoint()
        return True

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # An emulator's death, which a SIGTERM to the whole job causes, interrupts only the wait for it.
        whole = error is None or isinstance(error, ChildProcessError)
        finished = self.step >= self.args.total_timesteps
        with self._cleanup:
            if whole:
                self.checkpoint()
            if whole and finished:
                (self.folder / FINISHED).touch()
        if whole and (finished or self._stop_signal):
            self._say_what_next(finished)
        if whole and self._stop_signal:
            sys.exit(128 + self._stop_signal)

    def _say_what_next(self, finished: bool) -> None:
        folder = shlex.quote(str(self.folder))
        print(
            "Finished." if finished else f"Stopped at step {self.step}. Go on with --resume --run-dir {folder}",
            f"For a film of the agent: gaex evaluate {folder} --video",
            f"For its curves and maps: gaex report {folder}",
            sep="\n",
            file=sys.stderr,
        )

    def advance(self, steps: int) -> None:
        """Counts steps that have been played."""
        self.step += steps
        self.logs.advance(steps)

    def sets_record(self, score: float) -> bool:
        """Whether a game's score beats all that were given here before. The first only sets the mark."""
        best = self._best_score
        self._best_score = score if best is None else max(best, score)
        return best is not None and score > best

    def log_episode(self, score: float, length: int, **more: float) -> None:
        """Logs a game that has ended at this step. `more` goes to the charts, and to the columns of those names."""
        self.logs.episode(self.step, {"return": score, "length": length, **more}, self.coverage.summary())

    def log_vector_step(self, outcome: Outcome, repeat: int = 1) -> None:
        """Counts one step of a `Collector`, and logs its cells and finished games.

        Args:
            repeat: how many steps it stands for, where each action is repeated.
        """
        ended, info = outcome.ended, outcome.info
        self.advance(repeat * len(ended))
        if "cell" in info:
            self.coverage.add(arrived(info, "cell", ended)[info["_cell"]])
        if "room_screen" in info:
            keep_screen(self.folder, info["cell"][0, 0], info["room_screen"][0])
        final = info.get("final_info", {})
        for env in np.flatnonzero(final.get("_episode", ())):
            game = final["episode"]
            more = {name: game[name][env] for name in ("furthest", "stages") if name in game}
            self.log_episode(game["r"][env], repeat * game["l"][env], **more)

    def log(self, bonuses: Any, **scalars: Any) -> None:
        """Logs a batch of bonuses, `epsilon` and losses. It reads them only once in `log_every` steps."""
        self._last_scalars = scalars
        if self._logged_at and self.step - self._logged_at < self.args.log_every:
            return
        self._require_finite(scalars)
        self._logged_at = self.step
        paid = torch.as_tensor(bonuses).numpy(force=True)
        bonus = {"bonus_mean": paid.mean(), "bonus_std": paid.std()} | self.bonus.statistics()
        values = {f"{'charts' if name == 'epsilon' else 'losses'}/{name}": value for name, value in scalars.items()}
        values |= {f"bonus/{name}": value for name, value in bonus.items()}
        values |= {f"coverage/{name}": value for name, value in self.coverage.summary().items()}
        self.logs.scalars(self.step, {name: float(value) for name, value in values.items()})
        if time.monotonic() >= self._coverage_due:
            self._coverage_due = time.monotonic() + _COVERAGE_SECONDS
            self.coverage.write(self.folder)
