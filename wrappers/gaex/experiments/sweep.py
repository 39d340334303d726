"""Running what is unfinished of a plan, on this machine or on a cluster."""

import sys
from contextlib import closing

from tqdm import tqdm

from gaex.experiments.cluster import run_on_ray
from gaex.experiments.local import places, run_here
from gaex.experiments.plan import Plan
from gaex.runs.layout import CONFIG


def sweep(plan: Plan, address: str | None = None) -> dict[str, str]:
    """Returns the cause of each failure, by run folder."""
    waiting = [job for job in plan.jobs if not job.is_finished()]
    started = sum((job.folder / CONFIG).exists() for job in waiting)
    print(f"{len(plan.jobs)} runs: {len(plan.jobs) - len(waiting)} finished, {started} to resume", file=sys.stderr)
    if not waiting:
        return {}
    if address is None:
        outcomes = run_here(waiting, places(plan.cpus, plan.gpus))
    else:
        outcomes = run_on_ray(waiting, plan.cpus, plan.gpus, address)
    for job in waiting:
        job.folder.mkdir(parents=True, exist_ok=True)

    failures = {}
    with closing(outcomes), tqdm(total=len(waiting), unit="run") as bar:
        for job, cause in outcomes:
            if cause is not None:
                failures[str(job.folder)] = cause
                bar.write(f"{job.folder} failed: {cause}", file=sys.stderr)
            bar.set_postfix(failed=len(failures), refresh=False)
            bar.update()
    return failures
