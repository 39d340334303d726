"""Choosing the training device, and running at its speed."""

from collections.abc import Callable

import torch

from gaex._core.checks import InputError
from gaex._core.machine import usable_cores

_MOST_USEFUL_THREADS = 4  # a small network's products are over before more threads have woken


def prepare_device(name: str, seed: int, threads: int | None) -> torch.device:
    """Sets up torch for a training script. "auto" is a CUDA GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    known = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    known += ["mps"] if torch.backends.mps.is_available() else []
    if ("cuda:0" if name == "cuda" else name) not in known:
        raise InputError(f"There is no device {name!r} here. Choose from: auto, {', '.join(known)}.")
    device = torch.device(name)
    if device.index is not None:
        torch.cuda.set_device(device)
    # Beside a GPU, torch's CPU threads only make copies, and then spin against the emulators.
    torch.set_num_threads((threads or usable_cores()) if device.type == "cpu" else 1)
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    return device


def leave_cores_to_emulators(cores: int | None) -> None:
    """Keeps torch to a quarter of the cores. With a small network, more threads only spin against the emulators'."""
    torch.set_num_threads(max(1, min((cores or usable_cores()) // 4, _MOST_USEFUL_THREADS)))


class LiveRates:
    """Keeps an optimiser's learning rates in tensors, which a CUDA graph reads anew where it would freeze a number."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer
        self._rates = [torch.zeros((), device=group["params"][0].device) for group in optimizer.param_groups]

    def refresh(self) -> None:
        """Takes up any rate that has been assigned to a group since the last call."""
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            if group["lr"] is not rate:
                group["lr"] = rate.fill_(group["lr"])


class Captured[Result]:
    """Runs a function of tensors as one CUDA graph, or directly on a CPU.

    The function must not wait for the device, and its arguments must keep their shapes. On a GPU, each call
    overwrites the result of the last, and Python numbers keep the values that they had when the graph was made.

    Args:
        optimizer: the one that the function steps. Its learning rate can then be changed between calls.
    """

    WARM_UP_CALLS = 3  # cuDNN and the optimiser set themselves up in these, which a graph cannot hold

    def __init__(self, function: Callable[..., Result], optimizer: torch.optim.Optimizer | None = None) -> None:
        self._function, self._calls = function, 0
        self._rates = LiveRates(optimizer) if optimizer else None
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: torch.Tensor) -> Result:
        if not arguments[0].is_cuda:
            return self._function(*arguments)
        if self._rates:
            self._rates.refresh()
        self._calls += 1
        if self._calls <= self.WARM_UP_CALLS:
            return self._warm_up(arguments)
        if self._graph is None:
            self._inputs = [argument.clone() for argument in arguments]
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._result = self._function(*self._inputs)
        for captured, argument in zip(self._inputs, arguments, strict=True):
            captured.copy_(argument)
        self._graph.replay()
        return self._result

    def _warm_up(self, arguments: tuple[torch.Tensor, ...]) -> Result:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            result = self._function(*arguments)
        torch.cuda.synchronize()
        return result
