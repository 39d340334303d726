"""Timing by interleaved rounds, so that a slow moment on the machine hits every contender alike."""

import os
import platform
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Work = Callable[[], int]  # does a little, and says how many items that was


@dataclass(frozen=True)
class Result:
    group: str
    name: str
    per_second: float  # the median over rounds
    ratio: float  # to the group's first contender in the same round: the median
    low: float  # and its quartiles
    high: float

    def __str__(self) -> str:
        rate = f"{self.per_second:>12,.0f}/s {1e6 / self.per_second:>9.2f} µs"
        return f"  {self.name:<46}{rate} {self.ratio:>8.3f}× [{self.low:.3f}, {self.high:.3f}]"


def summarize(group: str, rates: Mapping[str, list[float]]) -> list[Result]:
    baseline = np.array(next(iter(rates.values())))
    results = [
        Result(group, name, float(np.median(values)), *np.percentile(values / baseline, (50, 25, 75)).tolist())
        for name, values in rates.items()
    ]
    print(group, *results, sep="\n", flush=True)
    return results


def rate_of(work: Work, seconds: float) -> float:
    began, items = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds or not items:
        items += work()
    return items / max(elapsed, 1e-9)


def race(group: str, contenders: Mapping[str, Work], seconds: float, rounds: int) -> list[Result]:
    """Gives each contender `seconds` in each round, after one round of warming up."""
    rates = [{name: rate_of(work, seconds) for name, work in contenders.items()} for _ in range(1 + rounds)]
    return summarize(group, {name: [round_[name] for round_ in rates[1:]] for name in contenders})


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    return f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}"
