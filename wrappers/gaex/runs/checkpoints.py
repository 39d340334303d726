"""Opening a run's checkpoint."""

from pathlib import Path
from typing import Any

from gaex._core import storage
from gaex._core.checks import InputError
from gaex.runs.config import conflicts, read_config
from gaex.runs.layout import CHECKPOINT, CONFIG
from gaex.runs.one_scene import has_one_background, with_one_scene


def load_checkpoint(folder: Path) -> dict[str, Any]:
    """Raises unless it belongs to the run that the folder's config describes."""
    config, path = read_config(folder), folder / CHECKPOINT
    if not path.exists():
        raise InputError(f"{folder} has no {CHECKPOINT}")
    state = storage.load(path, "checkpoint")
    if state["id"] != config["id"]:
        raise InputError(f"Cannot load {path}: it belongs to another run")
    if edits := conflicts(state.get("config", {}), config):
        raise InputError(f"{folder / CONFIG} has been edited since the checkpoint, which disagrees with it: {edits}")
    if has_one_background(state["parts"]):
        state["parts"] = with_one_scene(state["parts"])
    return state
