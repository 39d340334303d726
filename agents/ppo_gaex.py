"""PPO with an exploration bonus, for pixels or vectors and for discrete or continuous actions.

python agents/ppo_gaex.py --env-id MiniGrid-KeyCorridorS3R3-v0 --envpool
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

from gaex import Tracker
from gaex.training import (
    CHAIN,
    ActionRepeat,
    Amount,
    Captured,
    Collector,
    Count,
    CountOrZero,
    EnvCount,
    Fraction,
    GridArgs,
    GridTrunk,
    InputError,
    NatureTrunk,
    PolicyInputs,
    RewardScaler,
    Run,
    SuccessRate,
    charge_deaths,
    fast_bfloat16,
    generalized_advantages,
    is_console,
    is_grid,
    launch,
    legal_actions,
    make_optimizer,
    make_single,
    make_vector,
    prepare_device,
    reduced_precision,
    upload,
)


@dataclass
class Args(GridArgs):
    """PPO with an exploration bonus, for pixels or vectors and for discrete or continuous actions."""

    env_id: str = "CartPole-v1"
    """a Gymnasium id, an Atari game or SuperMarioBros"""
    total_timesteps: CountOrZero = 500_000
    """agent steps to train for (1M on MiniGrid, 10M on Atari and Mario)"""
    num_envs: EnvCount = 16
    """environments played at once (64 on MiniGrid)"""
    action_repeat: ActionRepeat = 1
    """steps that each chosen action lasts, which make one move. The discount and the bonus are for each move"""
    num_steps: Count = 128
    """moves in each environment between updates (64 on MiniGrid)"""
    minibatches: Count = 8
    """gradient steps in an epoch (4 on Atari and Mario)"""
    epochs: Count = 4
    """passes over each rollout (3 on MiniGrid)"""
    learning_rate: Amount = 1e-3
    """Adam's step size (2.5e-4 on Atari and Mario)"""
    gamma: Fraction = 0.99
    """the discount"""
    gae_lambda: Fraction = 0.95
    """the advantage estimate's λ"""
    clip_range: Amount = 0.2
    """how far the probability ratio may move (0.1 on Atari and Mario)"""
    entropy_weight: Amount = 0.01
    """the weight of the policy's entropy in the loss (0.03 on MiniGrid)"""
    patience: CountOrZero | None = None
    """steps after which that weight is raised while rewards are rare (500,000 on MiniGrid; None: never)"""
    value_weight: Amount = 0.5
    """the weight of the value's error in the loss"""
    max_grad_norm: Amount = 0.5
    """gradients are scaled down to this norm"""
    scale_rewards: bool = True
    """measure the task's rewards against the largest so far, and scale returns to about 1 (off on Atari and Mario)"""
    charge_deaths: bool = True
    """under a centred bonus, an end without reward is no escape from familiar places (off on Atari and Mario)"""

    @classmethod
    def defaults(cls, typed: Self) -> Self:
        if is_console(typed.env_id):
            return cls(**CONSOLES)
        return cls(**GRIDS) if is_grid(typed.env_id) else cls()

    def check(self) -> None:
        super().check()
        if self.env_id == CHAIN:
            raise InputError("For the chain, use dqn_gaex_chain.py, or --env-id gaex/ChainMDP-v0")
        steps = self.num_envs * self.num_steps
        most = 2**18 if is_console(self.env_id) else 2**22  # 7 GB of frames
        if steps > most:
            raise InputError(f"--num-envs times --num-steps is {steps:,}, and a rollout holds at most {most:,} steps")
        if steps % self.minibatches or steps < 2 * self.minibatches:
            raise InputError(f"--minibatches must divide the {steps} steps of a rollout into parts of 2 or more")

    def idle_flags(self) -> dict[str, str]:
        return super().idle_flags() | ({"action_repeat": "environments outside EnvPool"} if self.envpool else {})


GRIDS: dict[str, Any] = {
    "total_timesteps": 1_000_000,
    "num_envs": 64,
    "num_steps": 64,
    "epochs": 3,
    "entropy_weight": 0.03,
    "patience": 500_000,
}
CONSOLES: dict[str, Any] = {
    "total_timesteps": 10_000_000,
    "minibatches": 4,
    "learning_rate": 2.5e-4,
    "clip_range": 0.1,
    "scale_rewards": False,
    "charge_deaths": False,
}


def linear(inputs: int, outputs: int, gain: float = math.sqrt(2)) -> nn.Module:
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
        choices = gym.spaces.flatdim(actions)
        self.log_std = nn.Parameter(torch.zeros(choices)) if isinstance(actions, gym.spaces.Box) else None
        # Images and grids go through a shared trunk, which any other parts then join. Otherwise nothing is shared.
        self.trunk: NatureTrunk | GridTrunk | None = None
        head, width = perceptron, inputs.width
        if inputs.channels:
            self.trunk, head, width = NatureTrunk(inputs.channels, bfloat16), linear, 512
        elif inputs.tiles:
            self.trunk, head, width = GridTrunk(inputs.tiles, choices, bfloat16), linear, 128
        if self.trunk is not None:
            self.hidden = linear(self.trunk.outputs, width)
            self.beside = linear(inputs.width, width) if inputs.width else None
        self.actor = head(width, choices, 0.01)
        self.critic = head(width, 1, 1.0)

    def embed(self, images: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        if self.trunk is None:
            return rows
        with reduced_precision(images.device, self.trunk.reduced):
            hidden = self.hidden(self.trunk(images)).relu().float()
        return hidden if self.beside is None else hidden + self.beside(rows).tanh()

    def value(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.critic(hidden)[:, 0]

    def judge(self, outputs: torch.Tensor, actions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probability of each action, and the policy's entropy, both up to a constant."""
        if self.log_std is None:
            logs = outputs.log_softmax(1)
            return logs.gather(1, actions[:, None])[:, 0], -(logs.exp() * logs).sum(1).mean()
        deviations = (actions - outputs) / self.log_std.exp()
        return -(0.5 * deviations.square() + self.log_std).sum(1), self.log_std.sum()

    @torch.no_grad()
    def forward(self, images: torch.Tensor, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The actor's outputs [B, choices], and what the critic reads."""
        hidden = self.embed(images, rows)
        return self.actor(hidden), hidden

    def sample(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Indices [B] or unbounded rows [B, choices], which `legal_actions` turns into the environment's actions."""
        if self.log_std is None:
            return (outputs + rng.gumbel(size=outputs.shape)).argmax(1)
        return outputs + np.exp(self.log_std.numpy(force=True)) * rng.standard_normal(outputs.shape, np.float32)


class Played(NamedTuple):
    """One step of all environments, or stacked, a whole rollout."""

    outputs: np.ndarray
    hidden: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    bonuses: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    truncated: np.ndarray


def entropy_weight_at(args: Args, step: int, success_rate: float) -> float:
    """A policy that has settled for the bonus needs more noise in order to find the goal."""
    is_stuck = args.patience is not None and step > args.patience and success_rate < 0.1
    return args.entropy_weight * (8 / 3 if is_stuck else 1)


def make_update(
    args: Args, agent: Agent, optimizer: torch.optim.Optimizer, entropy_weight: torch.Tensor
) -> Callable[..., torch.Tensor]:
    parameters = list(agent.parameters())

    def update(
        images: torch.Tensor,
        rows: torch.Tensor,
        actions: torch.Tensor,
        old_logs: torch.Tensor,
        advantages: torch.Tensor,
        returns: torch.Tensor,
    ) -> torch.Tensor:
        hidden = agent.embed(images, rows)
        logs, entropy = agent.judge(agent.actor(hidden), actions)
        ratios = (logs - old_logs).exp()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        clipped = ratios.clamp(1 - args.clip_range, 1 + args.clip_range)
        policy_loss = -torch.min(ratios * advantages, clipped * advantages).mean()
        value_loss = nn.functional.mse_loss(agent.value(hidden), returns)
        optimizer.zero_grad()
        (policy_loss + args.value_weight * value_loss - entropy_weight * entropy).backward()
        nn.utils.clip_grad_norm_(parameters, args.max_grad_norm, foreach=True)
        optimizer.step()
        return torch.stack((policy_loss, value_loss, entropy)).detach()

    return update


def make_env(args: Args, **options: Any) -> gym.Env:
    return make_single(args, args.action_repeat, **options)


def make_inputs(args: Args, space: gym.Space) -> PolicyInputs:
    return PolicyInputs(space, grey=args.plain_view, symbols=args.symbols and is_grid(args.env_id))


def train(args: Args) -> Path:
    envs = make_vector(args, args.num_envs, args.action_repeat)
    collector, inputs = Collector(envs), make_inputs(args, envs.single_observation_space)
    bonus = args.make_bonus(collector.feature_dim, envs.single_action_space)
    tracker = Tracker(bonus, args.num_envs, envs.single_action_space)

    device = prepare_device(args.device, args.seed, args.threads or (None if inputs.channels else 1))
    rng = np.random.default_rng(args.seed)
    agent = Agent(inputs, envs.single_action_space, args.bfloat16 and fast_bfloat16(device)).to(device)
    optimizer = make_optimizer("adam", agent, args.learning_rate, 1e-5)
    act = Captured(agent)
    entropy_weight = torch.zeros((), device=device)  # a CUDA graph would freeze a number
    update = Captured(make_update(args, agent, optimizer, entropy_weight), optimizer)
    scaler, success = RewardScaler(args.num_envs, args.gamma, args.extrinsic_weight), SuccessRate()

    def as_tensors(observations: Any, last_actions: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        images, rows = inputs(observations, last_actions)
        return upload(images, device), upload(rows, device)

    def as_batch(array: np.ndarray) -> torch.Tensor:
        """[steps, envs, ...] to [steps × envs, ...]."""
        return upload(array, device).flatten(0, 1)

    @torch.no_grad()
    def values_of(hidden: np.ndarray | torch.Tensor) -> np.ndarray:
        return agent.value(upload(hidden, device)).numpy(force=True)

    parts = {"network": agent, "optimizer": optimizer, "inputs": inputs, "rng": rng}
    parts |= {"scaler": scaler} if args.scale_rewards else {}
    parts |= {} if args.patience is None else {"success": success}
    with closing(envs), Run(args, __file__, bonus, **parts) as run:
        starts = collector.reset(int(rng.integers(2**31)))
        tracker.begin(starts.envs, starts.features)
        actions = np.zeros(args.num_envs, int)

        while run.continues():
            states, steps, seen, final_values = [], [], [], []
            for _ in range(args.num_steps):
                # Act.
                states.append(as_tensors(collector.observations, actions))
                outputs, hidden = (result.numpy(force=True) for result in act(*states[-1]))
                actions = agent.sample(outputs, rng)
                step = collector.step(legal_actions(envs.single_action_space, actions))

                # Show the step to the bonus, which pays for it.
                bonuses = tracker.pay(step.envs, step.actions, step.features)
                tracker.begin(step.starts.envs, step.starts.features)

                # Store and log it.
                if step.truncated.any():
                    finals = as_tensors(step.final_observations, actions[step.ended])
                    final_values.extend(values_of(agent(*finals)[1])[step.truncated[step.ended]])
                steps.append(
                    Played(outputs, hidden, actions, step.rewards, bonuses, step.terminated, step.ended, step.truncated)
                )
                seen += [collector.observations] if inputs.width else []
                run.log_vector_step(step, args.action_repeat)

            # Value the whole rollout at once. A truncated episode is worth its last state, not the next one's first.
            played = Played(*(np.stack(column) for column in zip(*steps, strict=True)))
            last_hidden = act(*as_tensors(collector.observations, actions))[1].numpy(force=True)
            values = values_of(np.concatenate((*played.hidden, last_hidden)))
            values = values.reshape(-1, args.num_envs, *values.shape[1:])
            values, next_values = values[:-1], values[1:].copy()
            if final_values:
                next_values[played.truncated] = final_values

            # Add the bonus, and estimate the advantages.
            task, bonuses = played.rewards, played.bonuses
            if args.charge_deaths:
                deaths = played.terminated & (args.extrinsic_weight * task <= 0)
                bonuses = charge_deaths(bonuses, deaths, bonus.beta * bonus.centre, args.gamma)
            if args.scale_rewards:
                task, bonuses = scaler(task, bonuses, played.ended)
            rewards = (args.extrinsic_weight * task + bonuses).astype(np.float32)
            advantages = generalized_advantages(
                rewards, values, next_values, played.terminated, played.ended, args.gamma, args.gae_lambda
            )
            returns = advantages + values

            # Learn.
            success_rate = success(args.extrinsic_weight * played.rewards, played.ended)
            entropy_weight.fill_(entropy_weight_at(args, run.step, success_rate))
            images, rows = (torch.cat(column) for column in zip(*states, strict=True))
            old_logs = agent.judge(as_batch(played.outputs), as_batch(played.actions))[0].detach()
            rollout = (images, rows, as_batch(played.actions), old_logs, as_batch(advantages), as_batch(returns))
            for _ in range(args.epochs):
                for chunk in upload(rng.permutation(len(old_logs)), device).chunk(args.minibatches):
                    policy_loss, value_loss, entropy = update(*(column.index_select(0, chunk) for column in rollout))
                    run.updates += 1
            inputs.adapt(seen)
            run.log(played.bonuses, policy_loss=policy_loss, value_loss=value_loss, entropy=entropy)
    return run.folder


def load_policy(args: Args, env: gym.Env, parts: dict[str, Any]) -> Callable[[Any], Any]:
    """For `gaex evaluate`: from an observation to an action, drawn as in training."""
    inputs, rng = make_inputs(args, env.observation_space), np.random.default_rng(args.seed)
    agent = Agent(inputs, env.action_space, bfloat16=False)
    agent.load_state_dict(parts["network"])
    inputs.load_state_dict(parts["inputs"])
    actions = np.zeros(1, int)

    def policy(observation: Any) -> Any:
        nonlocal actions
        images, rows = inputs(observation, actions)
        outputs, _ = agent(torch.as_tensor(images), torch.as_tensor(rows))
        actions = agent.sample(outputs.numpy(), rng)
        return legal_actions(env.action_space, actions)[0]

    return policy


if __name__ == "__main__":
    launch(Args, train)
