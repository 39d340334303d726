"""A small perceptron with its Adam optimiser, on the C++ kernel."""

import functools
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gaex import _kernels
from gaex._core.state import Stateful
from gaex.bonuses.parts.scaling import Standardizer
from gaex.bonuses.parts.trained import TINY, squared_norms


def padded(width: int) -> int:
    return -(-width // _kernels.PADDING) * _kernels.PADDING


@functools.cache
def _normal_quantiles() -> np.ndarray:
    from statistics import NormalDist

    quantile = NormalDist().inv_cdf
    return np.array([quantile((rank + 0.5) / 2**16) for rank in range(2**16)], np.float32)


def gaussian(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    """Standard normal noise with 65,536 levels. NumPy's exact draws would take a third of a GAN update."""
    ranks = rng.bit_generator.random_raw(rows * width // 4 + 1).view(np.uint16)[: rows * width]
    return _normal_quantiles().take(ranks, mode="wrap").reshape(rows, width)


def layers_in(flat: Any, sizes: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Views of each layer's weights [inputs, outputs] and biases, in an array laid out as the kernel's parameters."""
    start = 0
    for inputs, outputs in pairwise(sizes):
        end = start + (inputs + 1) * padded(outputs)
        block = flat[start:end].reshape(inputs + 1, -1)[:, :outputs]
        yield block[:-1], block[-1]
        start = end


def tensor_outputs(flat: Any, sizes: Sequence[int], slope: float, inputs: Any) -> Any:
    """What the kernel computes, for torch tensors on any device."""
    from torch import addmm
    from torch.nn.functional import leaky_relu

    for depth, (weights, biases) in enumerate(layers_in(flat, sizes)):
        inputs = addmm(biases, leaky_relu(inputs, slope) if depth else inputs, weights)
    return inputs


class Network(Stateful):
    """Leaky ReLU between layers and a linear output, initialised as `torch.nn.Linear` is."""

    saved = ("parameters", "mean", "mean_square", "steps")

    def __init__(
        self, sizes: Sequence[int], slope: float, rng: np.random.Generator, rate: float = 0.0, beta1: float = 0.9
    ) -> None:
        self.sizes, self.slope, self.rate, self.beta1 = tuple(sizes), slope, rate, beta1
        self._kernel = _kernels.Perceptron(self.sizes, slope)
        self.parameters = np.zeros(self._kernel.parameter_count, np.float32)
        self.mean, self.mean_square = np.zeros_like(self.parameters), np.zeros_like(self.parameters)  # Adam's
        self.steps = 0
        for weights, biases in layers_in(self.parameters, self.sizes):
            bound = len(weights) ** -0.5
            weights[:] = rng.uniform(-bound, bound, weights.shape)
            biases[:] = rng.uniform(-bound, bound, biases.shape)

    def __call__(self, inputs: Any) -> Any:
        """The outputs for a NumPy array, or for a torch tensor on its own device."""
        if isinstance(inputs, np.ndarray):
            return self._kernel.predict(self.parameters, inputs)
        from gaex._core.transfer import upload

        return tensor_outputs(upload(self.parameters, inputs.device), self.sizes, self.slope, inputs)

    def squared_outputs(self, rows: Any, standardize: Standardizer) -> Any:
        """The squared length [N] of the output for each standardised row."""
        if not isinstance(rows, np.ndarray):
            return squared_norms(self(standardize(rows)))
        shift = standardize.mean if rows.itemsize == 8 else standardize.shift
        return self._kernel.squared_outputs(self.parameters, rows, shift, standardize.scale, standardize.limit, TINY)

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and the tape that `input_gradient` and `descend` need."""
        return self._kernel.forward(self.parameters, inputs)

    def input_gradient(self, inputs: np.ndarray, tape: np.ndarray, output_gradient: np.ndarray) -> np.ndarray:
        return self._kernel.backward(self.parameters, inputs, tape, output_gradient, False, True)[1]

    def descend(self, inputs: np.ndarray, tape: np.ndarray, output_gradient: np.ndarray, onward: bool = False) -> Any:
        """One Adam step, from the gradient of the loss by the outputs. With `onward`, it returns `input_gradient`."""
        gradient, by_inputs = self._kernel.backward(self.parameters, inputs, tape, output_gradient, True, onward)
        self.steps += 1
        _kernels.adam(
            self.parameters, gradient, self.mean, self.mean_square, self.steps, self.rate, self.beta1, 0.999, 1e-8
        )
        return by_inputs

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernel": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _kernel=_kernels.Perceptron(state["sizes"], state["slope"]))
