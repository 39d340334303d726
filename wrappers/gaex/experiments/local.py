"""Running a sweep's jobs on this machine, each in a fresh process."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator
from multiprocessing.connection import Connection, wait

import torch

from gaex._core.checks import InputError
from gaex._core.machine import usable_cores
from gaex.experiments.jobs import RETRIES, Job, Outcome

_NO_GPU = ""


def places(cpus: float, gpus: float) -> list[str]:
    """For each run that fits on this machine at once, the GPU that it may see."""
    cores, count = usable_cores(), torch.cuda.device_count()
    if cpus > cores or (gpus and not count):
        raise InputError(
            f"A run asks for {cpus:g} CPUs and {gpus:g} GPUs, and this machine has {cores} and {count}. "
            "Lower them with --cpus and --gpus."
        )
    runs = int(cores / cpus)
    if not gpus:
        return [_NO_GPU] * runs
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else [str(index) for index in range(count)]
    return (names * min(runs, int(1 / gpus)))[:runs]


def _work(job: Job, gpu: str, answer: Connection) -> None:
    def stop_with_the_sweep() -> None:
        sweep = multiprocessing.parent_process()
        assert sweep is not None
        sweep.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_the_sweep, daemon=True).start()
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    answer.send(job.run())


class _Worker:
    def __init__(self, job: Job, gpu: str, retries: int = RETRIES) -> None:
        self.job, self.gpu, self.retries = job, gpu, retries
        context = multiprocessing.get_context("spawn")
        self.answer, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(job, gpu, theirs))
        self.process.start()
        theirs.close()


def run_here(jobs: list[Job], free: list[str]) -> Generator[Outcome]:
    """Yields each job as it ends. `free` is from `places`. Leaving early stops the runs, which save first."""
    waiting, free = deque(jobs), list(free)
    workers: list[_Worker] = []
    usual_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while waiting or workers:
            while waiting and free:
                workers.append(_Worker(waiting.popleft(), free.pop()))
            ready = wait([worker.answer for worker in workers])
            worker = next(worker for worker in workers if worker.answer in ready)
            try:
                cause, died = worker.answer.recv(), False
            except EOFError:
                cause, died = None, True
            worker.process.join()
            workers.remove(worker)
            if died and worker.retries:
                workers.append(_Worker(worker.job, worker.gpu, worker.retries - 1))
                continue
            if died:
                cause = f"its process died {1 + RETRIES} times, last with exit code {worker.process.exitcode}"
            free.append(worker.gpu)
            yield worker.job, cause
    finally:
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join()
        signal.signal(signal.SIGTERM, usual_handler)
