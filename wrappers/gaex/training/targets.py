"""Learning targets, as pure functions."""

import math
from typing import Any

import numpy as np
import torch


def n_step_return(
    rewards: torch.Tensor, lengths: torch.Tensor, terminated: torch.Tensor, gamma: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each window's discounted reward [B], and the discount [B] of the value at its end.

    `rewards` is [B, n] and zero past each of `lengths` [B]. A window that is not `terminated` [B] bootstraps.
    """
    powers = gamma ** torch.arange(rewards.shape[1], device=rewards.device)
    return (rewards * powers).sum(1), gamma**lengths * ~terminated


def double_q_target(
    returns: torch.Tensor, discounts: torch.Tensor, next_online: torch.Tensor, next_target: torch.Tensor
) -> torch.Tensor:
    """[B] targets: the online values [B, A] choose the next action, and the target values [B, A] price it."""
    return returns + discounts * next_target.gather(1, next_online.argmax(1, keepdim=True))[:, 0]


def max_q_target(returns: torch.Tensor, discounts: torch.Tensor, next_target: torch.Tensor) -> torch.Tensor:
    """[B] targets from the best of the target values [B, A]."""
    return returns + discounts * next_target.amax(1)


def squashed_gaussian(means: torch.Tensor, log_stds: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Draws tanh(x) [B, size] for Gaussian x, and gives the log-density [B] of each row. Gradients pass through."""
    noise = torch.randn_like(means)
    drawn = means.addcmul(log_stds.exp(), noise)
    # The slope of tanh is 4 / (exp(x) + exp(-x))², whose logarithm stays finite where 1 - tanh(x)² rounds to 0.
    log_slopes = math.log(4) - 2 * torch.logaddexp(drawn, -drawn)
    return drawn.tanh(), -(0.5 * (noise.square() + math.log(math.tau)) + log_stds + log_slopes).sum(1)


def dueling(values: torch.Tensor, advantages: torch.Tensor) -> torch.Tensor:
    """Q [B, A] from values [B, 1] and advantages [B, A]."""
    return values + advantages - advantages.mean(1, keepdim=True)


def stretch(outputs: torch.Tensor, strength: float) -> torch.Tensor:
    """z (1 + strength |z|), with the gradient of z itself.

    The true gradient would give large values the most weight. Either way, the loss is least at the targets' mean.
    """
    fixed = outputs.detach()
    return outputs.addcmul(fixed, fixed.abs(), value=strength)


def discount_lost_lives(next_values: torch.Tensor, life_lost: torch.Tensor, share: float) -> torch.Tensor:
    """Values [B, A], cut to `share` of themselves where `life_lost` [B]. Negative ones stay, or dying would pay."""
    return torch.where(life_lost[:, None] & (next_values > 0), share * next_values, next_values)


def raise_lowest(bonuses: Any, share: float) -> Any:
    """Bonuses [N], as an array or a tensor, with that share of the lowest raised to the least of the others."""
    floor = np.quantile(bonuses, share) if isinstance(bonuses, np.ndarray) else bonuses.quantile(share)
    return bonuses.clip(min=floor)


def charge_deaths(bonuses: Any, deaths: Any, centre: float, gamma: float) -> Any:
    """Bonuses in which each of `deaths` costs as much as staying for ever where nothing is new, at -`centre` a step.

    Otherwise dying would be a way out of familiar places, and the agent would never cross them.
    """
    return bonuses - deaths * centre / max(1 - gamma, 1e-3)


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float | np.ndarray,
    gae_lambda: float,
) -> np.ndarray:
    """GAE over [T, envs] arrays. `next_values` belong to the states arrived at, before any reset.

    The rewards and values may have a last axis of several streams, and `gamma` then a discount for each.
    """
    if rewards.ndim == 3:
        terminated, ended = terminated[..., None], ended[..., None]
    advantages = rewards + gamma * next_values * ~terminated - values
    for t in reversed(range(len(rewards) - 1)):
        advantages[t] += gamma * gae_lambda * ~ended[t] * advantages[t + 1]
    return advantages
