"""Optimisers that are fused on a CPU and can be captured on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gaex import _kernels
from gaex._core.checks import require_choice

Tensors = list[torch.Tensor]


class _CentredRMSprop(torch.optim.RMSprop):
    """torch's own step gives NaN where a variance rounds to below zero, and on a CPU takes as long as the gradient."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            for parameter in parameters:
                if not (state := self.state[parameter]):
                    state["step"] = torch.zeros(())
                    state["grad_avg"], state["square_avg"] = torch.zeros_like(parameter), torch.zeros_like(parameter)
                state["step"] += 1
            if parameters:
                means = [self.state[parameter]["grad_avg"] for parameter in parameters]
                squares = [self.state[parameter]["square_avg"] for parameter in parameters]
                descend = _descend_on_cpu if parameters[0].is_cpu else _descend_on_gpu
                descend(parameters, [parameter.grad for parameter in parameters], means, squares, group)


def _descend_on_cpu(parameters: Tensors, gradients: Tensors, means: Tensors, squares: Tensors, group: dict) -> None:
    for tensors in zip(parameters, gradients, means, squares, strict=True):
        values, gradient, mean, square = (_in_memory_order(tensor, tensors[0]) for tensor in tensors)
        _kernels.centered_rmsprop(values, gradient, mean, square, group["lr"], group["alpha"], group["eps"])


def _descend_on_gpu(parameters: Tensors, gradients: Tensors, means: Tensors, squares: Tensors, group: dict) -> None:
    torch._foreach_lerp_(means, gradients, 1 - group["alpha"])
    torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - group["alpha"])
    deviations = torch._foreach_addcmul(squares, means, means, value=-1)
    torch._foreach_clamp_min_(deviations, 0)
    torch._foreach_sqrt_(deviations)
    torch._foreach_add_(deviations, group["eps"])
    torch._foreach_addcdiv_(parameters, torch._foreach_mul(gradients, -group["lr"]), deviations)


def _in_memory_order(tensor: torch.Tensor, parameter: torch.Tensor) -> np.ndarray:
    return tensor.detach().numpy().transpose(np.argsort(parameter.stride())[::-1].tolist())


def make_optimizer(name: str, network: torch.nn.Module, rate: float, epsilon: float) -> torch.optim.Optimizer:
    """The optimiser called "adam", or "rmsprop" as DQN has it: centred, with a decay of 0.95."""
    require_choice("optimizer", name, ("adam", "rmsprop"))
    parameters = list(network.parameters())
    optimizer: torch.optim.Optimizer
    if name == "adam":
        optimizer = torch.optim.Adam(parameters, rate, eps=epsilon, fused=True, capturable=parameters[0].is_cuda)
    else:
        optimizer = _CentredRMSprop(parameters, rate, alpha=0.95, eps=epsilon, centered=True)
    optimizer.register_load_state_dict_pre_hook(_fit_to_this_device)
    return optimizer


def make_follower(target: torch.nn.Module, network: torch.nn.Module) -> Callable[[float], None]:
    """A function that moves the target's weights a given share of the way to the network's."""
    pairs = [(old.detach(), new.detach()) for old, new in zip(target.parameters(), network.parameters(), strict=True)]

    def follow(share: float) -> None:
        for old, new in pairs:
            old.lerp_(new, min(1.0, share))

    return follow


def _fit_to_this_device(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
    """Keeps this device's flags, and lays the moments out as their parameters are, as fused steps assume."""
    parameters = optimizer.param_groups[0]["params"]
    moments = {
        index: {
            name: value if name == "step" else torch.empty_like(parameters[index]).copy_(value)
            for name, value in state.items()
        }
        for index, state in saved["state"].items()
    }
    return {"state": moments, "param_groups": optimizer.state_dict()["param_groups"]}
