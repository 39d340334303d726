"""PPO with an exploration bonus, for pixels or vectors and for discrete or continuous actions.

python agents/ppo_gaex.py --env-id MiniGrid-DoorKey-8x8-v0
python agents/ppo_gaex.py --env-id Venture
"""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import gaex
from gaex._core.checks import InputError
from gaex._core.optimizers import make_optimizer
from gaex._core.transfer import upload
from gaex.envs.by_name import CHAIN, is_atari, make_single, make_vector
from gaex.envs.mario import is_mario
from gaex.training.bounds import Amount, Count, CountOrZero, Fraction
from gaex.training.devices import Captured, fast_bfloat16, prepare_device
from gaex.training.inputs import PolicyInputs
from gaex.training.networks import NatureTrunk
from gaex.training.run import Run
from gaex.training.settings import GameArgs, launch
from gaex.training.targets import generalized_advantages
from gaex.wrappers.vector.bonuses import VectorVisits
from gaex.wrappers.vector.steps import final_observations


@dataclass
class Args(GameArgs):
    """PPO with an exploration bonus, for pixels or vectors and for discrete or continuous actions."""

    env_id: str = "CartPole-v1"
    """a Gymnasium id, an Atari game or SuperMarioBros"""
    total_timesteps: CountOrZero = 500_000
    """agent steps to train for (10M on Atari and Mario)"""
    num_envs: Count = 16
    """environments played at once"""
    num_steps: Count = 128
    """steps in each environment between updates"""
    minibatches: Count = 8
    """gradient steps in an epoch (4 on Atari and Mario)"""
    epochs: Count = 4
    """passes over each rollout"""
    learning_rate: Amount = 1e-3
    """Adam's step size (2.5e-4 on Atari and Mario)"""
    gamma: Fraction = 0.99
    """the discount"""
    gae_lambda: Fraction = 0.95
    """the advantage estimate's λ"""
    clip_range: Amount = 0.2
    """how far the probability ratio may move (0.1 on Atari and Mario)"""
    entropy_weight: Amount = 0.01
    """the weight of the policy's entropy in the loss"""
    value_weight: Amount = 0.5
    """the weight of the value's error in the loss"""
    max_grad_norm: Amount = 0.5
    """gradients are scaled down to this norm"""

    @classmethod
    def defaults(cls, typed: Self) -> Self:
        return cls(**CONSOLES) if is_atari(typed.env_id) or is_mario(typed.env_id) else cls()

    def check(self) -> None:
        super().check()
        if self.env_id == CHAIN:
            raise InputError("For the chain, use dqn_gaex_chain.py, or --env-id gaex/ChainMDP-v0")
        steps = self.num_envs * self.num_steps
        if steps % self.minibatches or steps < 2 * self.minibatches:
            raise InputError(f"--minibatches must divide the {steps} steps of a rollout into parts of 2 or more")


CONSOLES: dict[str, Any] = {"total_timesteps": 10_000_000, "minibatches": 4, "learning_rate": 2.5e-4, "clip_range": 0.1}


def linear(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def perceptron(inputs: int, outputs: int, gain: float) -> nn.Module:
    return nn.Sequential(linear(inputs, 64), nn.Tanh(), linear(64, 64), nn.Tanh(), linear(64, outputs, gain))


class Agent(nn.Module):
    def __init__(self, inputs: PolicyInputs, actions: gym.Space, bfloat16: bool) -> None:
        super().__init__()
        if not isinstance(actions, gym.spaces.Discrete | gym.spaces.Box):
            raise InputError(f"PPO here needs Discrete or Box actions, not {actions}")
        self.actions, self.choices = actions, gym.spaces.flatdim(actions)
        self.log_std = nn.Parameter(torch.zeros(self.choices)) if isinstance(actions, gym.spaces.Box) else None
        self.trunk = NatureTrunk(inputs.shape[0], bfloat16) if inputs.pixels else None
        self.hidden = linear(NatureTrunk.outputs, 512) if inputs.pixels else nn.Identity()
        head, width = (linear, 512) if inputs.pixels else (perceptron, inputs.shape[0])
        self.actor, self.critic = head(width, self.choices, 0.01), head(width, 1, 1.0)

    def embed(self, states: torch.Tensor) -> torch.Tensor:
        if self.trunk is None:
            return states
        with self.trunk.precision(states.device):
            return self.hidden(self.trunk(states)).relu().float()

    def judge(self, outputs: torch.Tensor, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probability of each action, and the policy's entropy, both up to a constant."""
        if self.log_std is None:
            logs = outputs.log_softmax(1)
            return logs.gather(1, actions[:, None])[:, 0], -(logs.exp() * logs).sum(1).mean()
        deviations = (actions - outputs) / self.log_std.exp()
        return -(0.5 * deviations.square() + self.log_std).sum(1), self.log_std.sum()

    @torch.no_grad()
    def forward(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The actor's outputs [B, choices], and the values [B]."""
        hidden = self.embed(states)
        return self.actor(hidden), self.critic(hidden)[:, 0]

    def sample(self, outputs: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The actions to learn from, and the same as the environment takes them."""
        if isinstance(self.actions, gym.spaces.Box) and self.log_std is not None:
            actions = outputs + np.exp(self.log_std.numpy(force=True)) * rng.standard_normal(outputs.shape, np.float32)
            return actions, actions.reshape(-1, *self.actions.shape).clip(self.actions.low, self.actions.high)
        actions = (outputs + rng.gumbel(size=outputs.shape)).argmax(1)
        return actions, actions + getattr(self.actions, "start", 0)


class Step(NamedTuple):
    """One step of all environments, or stacked, a rollout's."""

    outputs: np.ndarray
    values: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # with the bonus
    bonuses: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    final_values: np.ndarray  # of the last state, where an episode was truncated


def make_env(args: Args, **options: Any) -> gym.Env:
    return make_single(args.env_id, args.bonus, args.sticky_actions, args.mario_actions, **options)


def train(args: Args) -> Path:
    games = make_vector(args.env_id, args.num_envs, args.bonus, args.sticky_actions, args.mario_actions, args.threads)
    with closing(games):
        bonus = args.make_bonus(VectorVisits(games).width)
        envs = gaex.vector.AddBonus(games, bonus, extrinsic_weight=args.extrinsic_weight)

        inputs = PolicyInputs(envs.single_observation_space)
        device = prepare_device(args.device, args.seed, args.threads or (None if inputs.pixels else 1))
        rng = np.random.default_rng(args.seed)
        agent = Agent(inputs, envs.single_action_space, args.bfloat16 and fast_bfloat16(device)).to(device)
        optimizer = make_optimizer("adam", agent, args.learning_rate, 1e-5)
        parameters = list(agent.parameters())

        def update(*minibatch: torch.Tensor) -> torch.Tensor:
            states, actions, old_logs, advantages, returns = minibatch
            hidden = agent.embed(states)
            logs, entropy = agent.judge(agent.actor(hidden), actions)
            ratios = (logs - old_logs).exp()
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            clipped = ratios.clamp(1 - args.clip_range, 1 + args.clip_range)
            policy_loss = -torch.min(ratios * advantages, clipped * advantages).mean()
            value_loss = nn.functional.mse_loss(agent.critic(hidden)[:, 0], returns)
            optimizer.zero_grad()
            (policy_loss + args.value_weight * value_loss - args.entropy_weight * entropy).backward()
            nn.utils.clip_grad_norm_(parameters, args.max_grad_norm, foreach=True)
            optimizer.step()
            return torch.stack((policy_loss, value_loss, entropy)).detach()

        act, learn = Captured(agent), Captured(update, optimizer)
        with Run(args, __file__, bonus, network=agent, optimizer=optimizer, inputs=inputs, rng=rng) as run:
            observations, _ = envs.reset(seed=int(rng.integers(2**31)))
            while run.continues():
                # Play.
                state = upload(inputs(observations), device)
                states, steps, seen = [], [], []
                for _ in range(args.num_steps):
                    outputs, values = (result.numpy(force=True) for result in act(state))
                    chosen, env_actions = agent.sample(outputs, rng)
                    observations, rewards, terminated, truncated, info = envs.step(env_actions)
                    ended, final_values = terminated | truncated, np.zeros(args.num_envs, np.float32)
                    if truncated.any():
                        finals = inputs(final_observations(info, truncated, envs.single_observation_space))
                        final_values[truncated] = agent(upload(finals, device))[1].numpy(force=True)
                    bonuses = info["intrinsic_reward"]
                    steps.append(Step(outputs, values, chosen, rewards, bonuses, terminated, ended, final_values))
                    states.append(state)
                    seen.append(None if inputs.pixels else observations)
                    state = upload(inputs(observations), device)
                    run.log_vector_step(ended, info)

                # Estimate the advantages.
                played = Step(*map(np.stack, zip(*steps, strict=True)))
                following_values = np.vstack((played.values[1:], act(state)[1].numpy(force=True)))
                gains = generalized_advantages(
                    played.rewards.astype(np.float32),
                    played.values,
                    np.where(played.ended, played.final_values, following_values),
                    played.terminated,
                    played.ended,
                    args.gamma,
                    args.gae_lambda,
                )

                # Learn.
                columns = (played.outputs, played.actions, gains, gains + played.values)
                old_outputs, actions, advantages, returns = (upload(array, device).flatten(0, 1) for array in columns)
                old_logs = agent.judge(old_outputs, actions)[0].detach()
                rollout = (torch.cat(states), actions, old_logs, advantages, returns)
                for _ in range(args.epochs):
                    for chunk in upload(rng.permutation(len(actions)), device).chunk(args.minibatches):
                        policy_loss, value_loss, entropy = learn(*(column.index_select(0, chunk) for column in rollout))
                        run.updates += 1
                inputs.adapt(seen)
                run.log(played.bonuses, policy_loss=policy_loss, value_loss=value_loss, entropy=entropy)
    return run.folder


def load_policy(args: Args, env: gym.Env, parts: dict[str, Any]) -> Callable[[Any], Any]:
    """For `gaex evaluate`: from an observation to an action, drawn as in training."""
    inputs, rng = PolicyInputs(env.observation_space), np.random.default_rng(args.seed)
    agent = Agent(inputs, env.action_space, bfloat16=False)
    agent.load_state_dict(parts["network"])
    inputs.load_state_dict(parts["inputs"])

    def policy(observation: Any) -> Any:
        outputs, _ = agent(torch.as_tensor(inputs(observation)))
        _, env_actions = agent.sample(outputs.numpy(), rng)
        return env_actions[0]

    return policy


if __name__ == "__main__":
    launch(Args, train)
