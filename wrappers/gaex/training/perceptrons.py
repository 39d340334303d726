"""Small networks for torch, which run on the C++ kernel on a CPU."""

import functools
from typing import Any

import numpy as np
import torch
from torch import nn

from gaex import _kernels
from gaex.bonuses.parts.network import layers_in, tensor_outputs


@functools.cache
def _kernel(sizes: tuple[int, ...]) -> _kernels.Perceptron:
    return _kernels.Perceptron(sizes, 0.0)


class _OnKernel(torch.autograd.Function):
    """torch's own products are slow where one side is thin, as a critic's single output is."""

    @staticmethod
    def forward(context: Any, weights: torch.Tensor, inputs: torch.Tensor, sizes: tuple[int, ...]) -> torch.Tensor:
        context.save_for_backward(weights, inputs)
        context.kernel, rows = _kernel(sizes), inputs.numpy(force=True)
        passes = [context.kernel.forward(own, rows) for own in weights.numpy(force=True)]
        outputs, context.tapes = zip(*passes, strict=True)
        return torch.from_numpy(np.stack(outputs))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, by_outputs: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None, None]:
        weights, inputs = (tensor.numpy(force=True) for tensor in context.saved_tensors)
        wants_weights, wants_inputs, _ = context.needs_input_grad
        passes = [
            context.kernel.backward(own, inputs, tape, gradient, wants_weights, wants_inputs)
            for own, tape, gradient in zip(weights, context.tapes, by_outputs.numpy(), strict=True)
        ]
        by_weights, by_inputs = (torch.from_numpy(np.stack(column)) for column in zip(*passes, strict=True))
        return by_weights if wants_weights else None, by_inputs.sum(0) if wants_inputs else None, None


class Perceptrons(nn.Module):
    """`count` networks with two hidden layers of ReLUs: [B, inputs] to [count, B, outputs].

    Each has one row of `weights`, initialised as `torch.nn.Linear` is.
    """

    def __init__(self, count: int, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.sizes = (inputs, hidden, hidden, outputs)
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
        if torch.is_grad_enabled():
            return _OnKernel.apply(self.weights, inputs, self.sizes)
        kernel, rows = _kernel(self.sizes), inputs.numpy(force=True)
        return torch.from_numpy(np.stack([kernel.predict(own, rows) for own in self.weights.numpy(force=True)]))
