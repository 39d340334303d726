"""Reading a sweep file into the runs that it asks for."""

import dataclasses
import hashlib
import itertools
import math
import re
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaex._core.checks import InputError, require_choice, require_number
from gaex._core.values import converted
from gaex.experiments.jobs import Job
from gaex.experiments.scripts import find_script
from gaex.runs.config import FREE
from gaex.training.settings import RunArgs

MAX_RUNS = 10_000
_KEYS = ("script", "out", "cpus", "gpus", "flags", "variants")
_OWNED_BY_THE_SWEEP = ("run_dir", "resume")


@dataclass(frozen=True)
class Plan:
    out: Path
    cpus: float
    gpus: float
    jobs: list[Job]


def read_plan(
    path: Path,
    out: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
) -> Plan:
    """Checks the whole file, and every run's settings, before anything starts. Arguments win over the file."""
    given = {key: value for key, value in (("out", out), ("cpus", cpus), ("gpus", gpus)) if value is not None}
    try:
        document = {"out": f"runs/{path.stem}"} | tomllib.loads(path.read_text(encoding="utf-8-sig")) | given
        return make_plan(document, path.parent, overrides or {})
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def make_plan(document: dict[str, Any], home: Path, overrides: Mapping[str, Any]) -> Plan:
    """From what a sweep file holds. The path of a script starts from `home`."""
    for key in document:
        require_choice("key (a script's flags go under [flags])", key, _KEYS)
    script, common, variants = (document.get("script"), document.get("flags", {}), document.get("variants", [{}]))
    if not isinstance(script, str):
        raise InputError('It needs a script, such as script = "dqn_gaex"')
    if not isinstance(variants, list) or not all(isinstance(table, dict) for table in (common, *variants)):
        raise InputError("Flags go under [flags], and each variant under [[variants]]")
    if (home / script).is_file():
        script = str((home / script).resolve())
    kind = find_script(script).Args
    folder = Path(str(document["out"])).expanduser().resolve()
    cpus = require_number("cpus", document.get("cpus", 1), 0.01)
    gpus = require_number("gpus", document.get("gpus", 0), 0, 1)

    jobs: dict[str, Job] = {}
    for variant in variants:
        grid = _choices(kind, common) | _choices(kind, variant) | _choices(kind, overrides)
        if len(jobs) + math.prod(map(len, grid.values())) > MAX_RUNS:
            raise InputError(f"It asks for more than {MAX_RUNS:,} runs")
        for values in itertools.product(*grid.values()):
            typed = dict(zip(grid, values, strict=True))
            args = dataclasses.replace(kind.defaults(kind(**typed)), **typed)
            args.check()
            name = _folder_name(args, typed)
            args.run_dir, args.resume, args.threads = (str(folder / name), True, args.threads or max(1, int(cpus)))
            job = Job(script, dataclasses.asdict(args))
            if jobs.setdefault(name, job) != job:
                raise InputError(f"Two runs differ only in {', '.join(FREE)}, and would share {name}")
    return Plan(folder, cpus, gpus, list(jobs.values()))


def _folder_name(args: RunArgs, typed: Mapping[str, Any]) -> str:
    """It depends only on what the run is, so the file can grow or be reordered and find its runs again."""
    usual = type(args).defaults(args)
    named = ("env_id", "bonus", "preset", "seed")
    own = sorted(name for name in typed if name not in (*FREE, *named) and typed[name] != getattr(usual, name))
    words = [str(getattr(args, name)) for name in named[:3] if hasattr(args, name)]
    exact = ",".join([*words, *(f"{name}={typed[name]}" for name in own)])
    readable = re.sub(r"[^\w.,=-]", "-", exact)[:120]
    if readable != exact:
        readable += "-" + hashlib.sha256(exact.encode()).hexdigest()[:8]
    return f"{readable}/seed-{args.seed}"


def _choices(kind: type[RunArgs], table: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each flag's values. A list is an axis of the grid, except where the flag itself takes a list."""
    hints = typing.get_type_hints(kind)
    known = [field.name for field in dataclasses.fields(kind) if field.name not in _OWNED_BY_THE_SWEEP]
    grid = {}
    for key, value in table.items():
        name = key.lstrip("-").replace("-", "_")
        require_choice("flag", name, known)
        if name in grid:
            raise InputError(f"{name} is given twice")
        takes_list = typing.get_origin(hints[name]) is tuple
        axis = isinstance(value, list) and (not takes_list or (value and isinstance(value[0], list)))
        grid[name] = [converted(name, item, hints[name]) for item in (value if axis else [value])]
        if not grid[name]:
            raise InputError(f"{name} has no values")
    return grid
