"""Soft actor-critic with an exploration bonus, for continuous actions.

python agents/sac_gaex.py --env-id gaex/SparseMountainCar-v0
python agents/sac_gaex.py --env-id Hopper-v5 --bonus none
"""

import copy
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from gaex import Tracker
from gaex.training import (
    CHAIN,
    ActionRepeat,
    Amount,
    BatchSize,
    Captured,
    Collector,
    Count,
    CountOrZero,
    EnvCount,
    FlatInputs,
    Fraction,
    InputError,
    Perceptrons,
    Replay,
    ReplayArgs,
    Run,
    Within,
    charge_deaths,
    is_console,
    launch,
    make_follower,
    make_optimizer,
    make_single,
    make_vector,
    n_step_return,
    prepare_device,
    spread_actions,
    squashed_gaussian,
    upload,
)


@dataclass
class Args(ReplayArgs):
    """Soft actor-critic with an exploration bonus, for continuous actions."""

    env_id: str = "Pendulum-v1"
    """a Gymnasium id with Box actions, and observations without images"""
    total_timesteps: CountOrZero = 100_000
    """agent steps to train for"""
    threads: Annotated[int, Within(1, 1024)] | None = None
    """CPU threads, of which each critic can use one (None: one for each core)"""
    num_envs: EnvCount = 1
    """environments played at once"""
    action_repeat: ActionRepeat = 1
    """steps that each chosen action lasts, which make one move. The discount and the bonus are for each move"""
    buffer_size: Count = 1_000_000
    """moves that the replay holds"""
    learning_starts: CountOrZero = 1_000
    """steps of random actions before the first update"""
    batch_size: BatchSize = 256
    """windows in an update"""
    train_every: Count = 1
    """steps between updates"""
    n_step: Count = 1
    """moves in a window"""
    gamma: Fraction = 0.99
    """the discount"""
    tau: Fraction = 0.005
    """the share of the way that the target critics move after each update"""
    learning_rate: Amount = 3e-4
    """Adam's step size, for the actor, the critics and the temperature"""
    hidden: Annotated[int, Within(1, 8192)] = 256
    """units in each of the two hidden layers"""
    target_entropy: float = -1.0
    """the entropy that the temperature holds the policy to, for each number of an action"""
    charge_deaths: bool = True
    """under a centred bonus, an end without reward is no escape from familiar places"""

    def check(self) -> None:
        super().check()
        if self.env_id == CHAIN or is_console(self.env_id):
            raise InputError(f"SAC needs Box actions, which {self.env_id} lacks. Use one of the DQN scripts.")


class Actor(nn.Module):
    def __init__(self, args: Args, inputs: int, actions: int) -> None:
        super().__init__()
        self.layers = Perceptrons(1, inputs, args.hidden, 2 * actions)
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def forward(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Actions [B, size] within ±1, and their log-densities [B]."""
        means, log_stds = self.layers(states)[0].chunk(2, dim=1)
        return squashed_gaussian(means, log_stds.clamp(-20, 2))

    @torch.no_grad()
    def sample(self, states: torch.Tensor) -> torch.Tensor:
        return self(states)[0]

    @torch.no_grad()
    def greedy(self, states: torch.Tensor) -> torch.Tensor:
        return self.layers(states)[0].chunk(2, dim=1)[0].tanh()


def values_of(critics: Perceptrons, states: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """[2, B], one row from each critic."""
    return critics(torch.cat((states, actions), dim=1))[..., 0]


def make_critic_update(
    actor: Actor, critics: Perceptrons, targets: Perceptrons, optimizer: torch.optim.Optimizer
) -> Callable[..., torch.Tensor]:
    def update(
        states: torch.Tensor,
        actions: torch.Tensor,
        returns: torch.Tensor,
        discounts: torch.Tensor,
        next_states: torch.Tensor,
    ) -> torch.Tensor:
        with torch.no_grad():
            next_actions, logs = actor(next_states)
            next_values = values_of(targets, next_states, next_actions).amin(0) - actor.log_temperature.exp() * logs
        values = values_of(critics, states, actions)
        loss = (values - (returns + discounts * next_values)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return torch.stack((loss, values.mean())).detach()

    return update


def make_actor_update(
    args: Args, actor: Actor, critics: Perceptrons, optimizer: torch.optim.Optimizer
) -> Callable[..., torch.Tensor]:
    def update(states: torch.Tensor) -> torch.Tensor:
        actions, logs = actor(states)
        temperature, entropy = actor.log_temperature.detach().exp(), -logs.mean()
        critics.requires_grad_(False)  # their own gradients would be a tenth of the work, and go unused
        policy_loss = -values_of(critics, states, actions).amin(0).mean() - temperature * entropy
        temperature_loss = actor.log_temperature * (entropy.detach() - args.target_entropy * actions.shape[1])
        optimizer.zero_grad()
        (policy_loss + temperature_loss).backward()
        optimizer.step()
        critics.requires_grad_(True)
        return torch.stack((entropy, temperature)).detach()

    return update


def make_env(args: Args, **options: Any) -> gym.Env:
    return make_single(args, args.action_repeat, **options)


def train(args: Args) -> Path:
    device = prepare_device(args.device, args.seed, threads=1)  # torch's own would spin against the critics'
    rng = np.random.default_rng(args.seed)

    envs = make_vector(args, args.num_envs, args.action_repeat)
    space = envs.single_action_space
    if not isinstance(space, gym.spaces.Box):
        raise InputError(f"SAC needs Box actions, not {space}. Use ppo_gaex.py.")
    collector, inputs, size = Collector(envs), FlatInputs(envs.single_observation_space), gym.spaces.flatdim(space)
    bonus = args.make_bonus(collector.feature_dim, space)
    tracker = Tracker(bonus, args.num_envs, space)

    actor = Actor(args, inputs.width, size).to(device)
    critics = Perceptrons(2, inputs.width + size, args.hidden, 1, args.threads).to(device)
    targets = copy.deepcopy(critics).requires_grad_(False)
    actor_optimizer = make_optimizer("adam", actor, args.learning_rate, 1e-8)
    critic_optimizer = make_optimizer("adam", critics, args.learning_rate, 1e-8)
    replay = Replay(
        args.buffer_size,
        args.num_envs,
        frame=np.zeros(inputs.width, np.float32),
        code=tracker.example_code(),
        action=np.zeros(size, np.float32),
        depth=1,
        max_steps=args.n_step,
        device=device,
    )
    act = Captured(actor.sample)
    update_critics = Captured(make_critic_update(actor, critics, targets, critic_optimizer), critic_optimizer)
    update_actor = Captured(make_actor_update(args, actor, critics, actor_optimizer), actor_optimizer)
    follow = make_follower(targets, critics)

    parts = {"network": actor, "critics": critics, "targets": targets, "replay": replay, "rng": rng}
    parts |= {"actor_optimizer": actor_optimizer, "critic_optimizer": critic_optimizer}
    with closing(envs), Run(args, __file__, bonus, **parts) as run:
        starts = collector.reset(int(rng.integers(2**31)))
        states = inputs(collector.observations)
        tracker.begin(starts.envs, starts.features)
        replay.start(starts.envs, states)

        while run.continues():
            # Act.
            if run.step < args.learning_starts:
                actions = rng.uniform(-1, 1, (args.num_envs, size))
            else:
                actions = act(upload(states, device)).numpy(force=True)
            step = collector.step(spread_actions(space, actions))
            run.log_vector_step(step, args.action_repeat)

            # Show the step to the bonus, and store it.
            states = inputs(collector.observations)
            arrived = states.copy()
            if step.ended.any():
                arrived[step.ended] = inputs(step.final_observations)
            codes = tracker.record(step.envs, step.actions, step.features)
            replay.add(step.envs, actions, step.rewards, step.terminated, arrived, codes)
            tracker.begin(step.starts.envs, step.starts.features)
            replay.start(step.starts.envs, states[step.ended])

            while run.updates < (run.step - args.learning_starts) // args.train_every:
                # Sample windows, and add the bonus as the core scores their steps now.
                batch = replay.batch(replay.uniform(args.batch_size, rng), args.n_step)
                scores = bonus.score_encoded(batch.codes)
                bonuses = bonus.recentred(scores)
                task, paid = args.extrinsic_weight * batch.rewards, batch.spread(bonuses)
                if args.charge_deaths:
                    centre = bonus.beta * bonus.centre + float(scores[0] - bonuses[0])
                    paid = charge_deaths(paid, batch.terminal_steps & (task <= 0), centre, args.gamma)
                returns, discounts = n_step_return(task + paid, batch.lengths, batch.terminated, args.gamma)

                # Learn.
                firsts, lasts = batch.states[:, 0], batch.next_states[:, 0]
                td_loss, q_value = update_critics(firsts, batch.actions, returns, discounts, lasts)
                entropy, temperature = update_actor(firsts)
                follow(args.tau)
                run.updates += 1
                run.log(bonuses, td_loss=td_loss, q_values=q_value, entropy=entropy, temperature=temperature)
    return run.folder


def load_policy(args: Args, env: Any, parts: dict[str, Any]) -> Callable[[Any], Any]:
    """For `gaex evaluate`: from an observation to the action at the policy's mean."""
    inputs = FlatInputs(env.observation_space)
    actor = Actor(args, inputs.width, gym.spaces.flatdim(env.action_space))
    actor.load_state_dict(parts["network"])

    def policy(observation: Any) -> Any:
        return spread_actions(env.action_space, actor.greedy(torch.as_tensor(inputs(observation))).numpy())[0]

    return policy


if __name__ == "__main__":
    launch(Args, train)
