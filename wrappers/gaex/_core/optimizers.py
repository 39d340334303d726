"""Optimisers that are fused on a CPU and can be captured on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gaex import _kernels
from gaex._core.checks import require_choice


class _FusedRMSprop(torch.optim.RMSprop):
    """On a CPU, torch's own step makes eight passes over memory, and takes as long as the gradient."""

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if not (state := self.state[parameter]):
                    state["step"] = torch.zeros(())
                    state["grad_avg"] = torch.zeros_like(parameter)
                    state["square_avg"] = torch.zeros_like(parameter)
                state["step"] += 1
                values, gradient, mean, square = (
                    _in_memory_order(tensor, parameter)
                    for tensor in (parameter, parameter.grad, state["grad_avg"], state["square_avg"])
                )
                _kernels.centered_rmsprop(values, gradient, mean, square, group["lr"], group["alpha"], group["eps"])


def _in_memory_order(tensor: torch.Tensor, parameter: torch.Tensor) -> np.ndarray:
    return tensor.detach().numpy().transpose(np.argsort(parameter.stride())[::-1])


def make_optimizer(name: str, network: torch.nn.Module, rate: float, epsilon: float) -> torch.optim.Optimizer:
    """The optimiser called "adam", or "rmsprop" as DQN has it: centred, with a decay of 0.95."""
    require_choice("optimizer", name, ("adam", "rmsprop"))
    parameters = list(network.parameters())
    on_gpu = parameters[0].is_cuda
    optimizer: torch.optim.Optimizer
    if name == "adam":
        optimizer = torch.optim.Adam(parameters, rate, eps=epsilon, fused=True, capturable=on_gpu)
    else:
        kind = torch.optim.RMSprop if on_gpu else _FusedRMSprop
        optimizer = kind(parameters, rate, alpha=0.95, eps=epsilon, centered=True, capturable=on_gpu)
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
