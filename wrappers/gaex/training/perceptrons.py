"""Small networks for torch, which run on the C++ kernel on a CPU."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import nn

from gaex import _kernels
from gaex._core.machine import usable_cores
from gaex.bonuses.parts.network import layers_in, tensor_outputs

_WORTH_THREADS = 10**7  # multiplications in one network's pass, from which the kernel lets go of the GIL


@functools.cache
def _kernel(sizes: tuple[int, ...]) -> _kernels.Perceptron:
    return _kernels.Perceptron(sizes, 0.0)


@functools.cache
def _helpers(count: int, process: int) -> ThreadPoolExecutor:
    """A forked process needs its own."""
    return ThreadPoolExecutor(count)


def _for_each(work: Callable[..., Any], threads: int, *columns: Any) -> list[Any]:
    """`map`, where this thread takes the first call and other threads, if any, the rest."""
    if threads == 1:
        return list(map(work, *columns, strict=True))
    rest = _helpers(threads - 1, os.getpid()).map(work, *(column[1:] for column in columns))
    return [work(*(column[0] for column in columns)), *rest]


class _OnKernel(torch.autograd.Function):
    """torch's own products are slow where one side is thin, as a critic's single output is."""

    @staticmethod
    def forward(context: Any, weights: torch.Tensor, inputs: torch.Tensor, kernel: Any, threads: int) -> torch.Tensor:
        context.save_for_backward(weights, inputs)
        context.kernel, context.threads, rows = kernel, threads, inputs.numpy(force=True)
        passes = _for_each(lambda own: kernel.forward(own, rows), threads, weights.numpy(force=True))
        outputs, context.tapes = zip(*passes, strict=True)
        return torch.from_numpy(np.stack(outputs))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, by_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        weights, inputs = (tensor.numpy(force=True) for tensor in context.saved_tensors)
        wants_weights, wants_inputs, _, _ = context.needs_input_grad

        def gradients(own: np.ndarray, tape: np.ndarray, by_output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return context.kernel.backward(own, inputs, tape, by_output, wants_weights, wants_inputs)

        passes = _for_each(gradients, context.threads, weights, context.tapes, by_outputs.numpy())
        by_weights, by_inputs = (torch.from_numpy(np.stack(column)) for column in zip(*passes, strict=True))
        return by_weights if wants_weights else None, by_inputs.sum(0) if wants_inputs else None, None, None


class Perceptrons(nn.Module):
    """`count` networks with two hidden layers of ReLUs: [B, inputs] to [count, B, outputs].

    Each has one row of `weights`, initialised as `torch.nn.Linear` is. On a CPU, large ones run side by side on up
    to `threads` threads (None: one for each core), to the same numbers.
    """

    def __init__(self, count: int, inputs: int, hidden: int, outputs: int, threads: int | None = 1) -> None:
        super().__init__()
        self.sizes = (inputs, hidden, hidden, outputs)
        self.threads = min(count, threads or usable_cores())
        weights = torch.zeros(count, _kernel(self.sizes).parameter_count)
        for own in weights:
            for matrix, biases in layers_in(own, self.sizes):
                bound = len(matrix) ** -0.5
                matrix.uniform_(-bound, bound)
                biases.uniform_(-bound, bound)
        self.weights = nn.Parameter(weights)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not inputs.is_cpu:
            return torch.stack([tensor_outputs(own, self.sizes, 0.0, inputs) for own in self.weights])
        kernel = _kernel(self.sizes)
        threads = self.threads if len(inputs) * kernel.parameter_count > _WORTH_THREADS else 1
        if torch.is_grad_enabled():
            return _OnKernel.apply(self.weights, inputs, kernel, threads)
        rows, weights = inputs.numpy(force=True), self.weights.numpy(force=True)
        return torch.from_numpy(np.stack(_for_each(lambda own: kernel.predict(own, rows), threads, weights)))
