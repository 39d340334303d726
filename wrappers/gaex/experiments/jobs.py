"""One run of a sweep, wherever it is carried out."""

import contextlib
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaex._core.checks import InputError
from gaex.experiments.scripts import find_script
from gaex.runs.config import conflicts, read_config
from gaex.runs.layout import CONFIG, FINISHED

RETRIES = 3  # after a lost process or node; an error in the run itself is not retried


@dataclass(frozen=True)
class Job:
    script: str
    settings: dict[str, Any]  # every flag of the script, with run_dir

    @property
    def folder(self) -> Path:
        return Path(self.settings["run_dir"])

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    def is_finished(self) -> bool:
        """Raises if its folder holds a run with other settings, as it does after a script's default has changed."""
        if not (self.folder / CONFIG).exists():
            return False
        saved = read_config(self.folder)
        if changes := conflicts(saved, self.settings):
            raise InputError(f"The run in {self.folder} has other settings: {changes}. Choose another --out.")
        return (self.folder / FINISHED).exists() and saved["total_timesteps"] >= self.settings["total_timesteps"]

    def run(self) -> str | None:
        """Trains in this process, and returns what went wrong, if anything."""
        if not self.folder.is_dir():
            return f"this node does not see {self.folder}: all nodes must share that storage"
        with self.log.open("a", buffering=1) as log, contextlib.redirect_stderr(log):
            try:
                script = find_script(self.script)
                script.train(script.Args.from_config(self.settings))
            except Exception as error:
                traceback.print_exc()
                return f"{error} (see {self.log})"
        return None


Outcome = tuple[Job, str | None]  # a job that has ended, and the cause if it failed
