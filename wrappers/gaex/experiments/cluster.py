"""Running a sweep's jobs on a Ray cluster that the user has started."""

import logging
import os
import sys
from collections.abc import Generator

from gaex._core.checks import InputError
from gaex.experiments.jobs import RETRIES, Job, Outcome


def _work(job: Job, gpus: float) -> str | None:
    if not gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves them visible, and every run would take the first
    return job.run()


def run_on_ray(jobs: list[Job], cpus: float, gpus: float, address: str) -> Generator[Outcome]:
    """Yields each job as it ends."""
    if address.strip() in ("", "local"):  # Ray would start a head node, which sends requests off the machine
        raise InputError("--address takes a running cluster's HOST:PORT. Leave it out to run on this machine.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address.startswith(("127.0.0.1:", "localhost:")):
        # Ray would otherwise put the machine's network address in loopback's place.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError as error:
        raise ImportError("--address needs Ray: pip install ray") from error

    with ray.init(address, logging_level=logging.WARNING):
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
            print(f"Waiting for a node with the {cpus:g} CPUs and {gpus:g} GPUs that a run asks for", file=sys.stderr)
        # A worker that was used again would keep its first GPU, and the memory that torch has cached.
        remote = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=1, max_retries=RETRIES)(_work)
        running = {remote.remote(job, gpus): job for job in jobs}
        while running:
            for done in ray.wait(list(running), timeout=5)[0]:
                try:
                    cause = ray.get(done)
                except ray.exceptions.RayError as error:
                    cause = str(error)
                yield running.pop(done), cause
