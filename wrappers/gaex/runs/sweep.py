"""Running a plan's jobs on Ray."""

import contextlib
import logging
import os
import sys
import traceback
from typing import Any

from tqdm import tqdm

from gaex.runs.layout import CONFIG, FINISHED
from gaex.runs.plan import Job, Plan
from gaex.runs.scripts import find_script
from gaex.runs.settings import read_config

RETRIES = 3  # after a lost worker or node; an error in the run itself is not retried


def is_finished(job: Job) -> bool:
    if not (job.folder / FINISHED).exists():
        return False
    saved = read_config(job.folder)
    return saved["total_timesteps"] >= job.settings["total_timesteps"]


def run_job(job: Job) -> str | None:
    """Trains in this process, and returns what went wrong, if anything. Output goes to a file beside the run."""
    if not job.folder.is_dir():
        return f"this node does not see {job.folder}: all nodes must share that storage"
    with job.folder.with_suffix(".log").open("a", buffering=1) as log, contextlib.redirect_stderr(log):
        try:
            script = find_script(job.script)
            script.train(script.Args.from_config(job.settings))
        except Exception as error:
            traceback.print_exc()
            return f"{error} (see {log.name})"
    return None


def sweep(plan: Plan, address: str | None = None) -> dict[str, str]:
    """Runs what is unfinished, and returns the cause of each failure by run folder."""
    waiting = [job for job in plan.jobs if not is_finished(job)]
    started = sum((job.folder / CONFIG).exists() for job in waiting)
    print(f"{len(plan.jobs)} runs: {len(plan.jobs) - len(waiting)} finished, {started} to resume", file=sys.stderr)
    if not waiting:
        return {}
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None or address.startswith(("127.0.0.1:", "localhost:")):
        # Keeps Ray on loopback. It would otherwise take the machine's network address.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError as error:
        raise ImportError("Sweeps need Ray: pip install ray") from error

    local: dict[str, Any] = {"include_dashboard": False} if address is None else {}
    with ray.init(address or "local", logging_level=logging.WARNING, **local):
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        # A cluster may yet grow, but on one machine the runs would wait for ever.
        if not any(node.get("CPU", 0) >= plan.cpus and node.get("GPU", 0) >= plan.gpus for node in nodes):
            shortfall = f"No node has the {plan.cpus:g} CPUs and {plan.gpus:g} GPUs that a run asks for"
            if address is None:
                raise ValueError(f"{shortfall}. Lower them with --cpus and --gpus.")
            print(f"{shortfall}. Waiting for one to join.", file=sys.stderr)
        remote = ray.remote(run_job).options(num_cpus=plan.cpus, num_gpus=plan.gpus, max_retries=RETRIES)
        for job in waiting:
            job.folder.mkdir(parents=True, exist_ok=True)
        running = {remote.remote(job): job for job in waiting}
        failures = {}
        with tqdm(total=len(waiting), unit="run") as bar:
            while running:
                for done in ray.wait(list(running), timeout=5)[0]:
                    folder = str(running.pop(done).folder)
                    try:
                        cause = ray.get(done)
                    except ray.exceptions.RayError as error:
                        cause = str(error)
                    if cause is not None:
                        failures[folder] = cause
                        bar.write(f"{folder} failed: {cause}", file=sys.stderr)
                    bar.update()
                bar.set_postfix(failed=len(failures))
    return failures
