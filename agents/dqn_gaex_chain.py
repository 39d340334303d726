"""DQN with an exploration bonus, on the chain MDP or any other vector observations.

python agents/dqn_gaex_chain.py --chain-length 30 --shuffle-actions
"""

import copy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from gaex import ChainMDP
from gaex.training import (
    CHAIN,
    Amount,
    BatchSize,
    Count,
    CountOrZero,
    EnvCount,
    EpisodeTracker,
    Fraction,
    InputError,
    Replay,
    ReplayArgs,
    Run,
    Within,
    double_q_target,
    dueling,
    is_console,
    launch,
    legal_actions,
    make_optimizer,
    make_player,
    make_single,
    n_step_return,
    prepare_device,
    with_features,
)


@dataclass
class Args(ReplayArgs):
    """DQN with an exploration bonus, on the chain MDP or any other vector observations."""

    env_id: str = CHAIN
    """ChainMDP, or a Gymnasium id with discrete actions"""
    chain_length: Count = 30
    """the number of states"""
    shuffle_actions: bool = False
    """give each state its own meaning for the two actions"""
    preset: Literal["fast", "paper"] = "fast"
    """paper: Tables 2 and 3 as published, in place of the defaults shown here"""
    total_timesteps: CountOrZero = 0
    """agent steps to train for (0: on the chain, until 1,000 updates after ε reaches 0; elsewhere 200,000)"""
    device: str = "cpu"
    """auto, cpu, cuda, cuda:N or mps; batches this small are done sooner than they reach a GPU"""
    threads: Annotated[int, Within(1, 1024)] | None = 1
    """CPU threads for torch"""
    num_envs: EnvCount = 1
    """episodes played between updates"""
    buffer_size: Count = 10_000
    """steps that the replay holds (200,000 on the chain); a longer episode is cut"""
    learning_starts: CountOrZero = 500
    """steps before the first update"""
    batch_size: BatchSize = 128
    """windows in an update"""
    learning_rate: Amount = 0.0003
    """Adam's step size"""
    gamma: Fraction = 0.99
    """the discount (1 - 1/N on chains beyond 100 states)"""
    n_step: Count = 10
    """steps in a window (N/10 on chains beyond 100 states)"""
    target_every: Count = 10
    """updates between copies to the target network"""
    epsilon_start: Fraction = 0.5
    """the first chance of a random action"""
    epsilon_decay: Fraction = 0.000125
    """what each update takes off that chance, down to 0"""

    @classmethod
    def defaults(cls, typed: Self) -> Self:
        # A long chain's goal must outweigh the small reward beside the start, and its value must get there soon.
        length = max(100, typed.chain_length)
        far_sighted: dict[str, Any] = {"gamma": 1 - 1 / length, "n_step": length // 10}
        # Once the policy is greedy, only old steps show what the other action does, and one wrong state loses the goal.
        long_memory: dict[str, Any] = {"buffer_size": 200_000} if typed.env_id.strip() == CHAIN else {}
        return cls(**far_sighted | long_memory | PRESETS[typed.preset])

    def check(self) -> None:
        super().check()
        if is_console(self.env_id):
            raise InputError(f"{self.env_id} is played from pixels. Use dqn_gaex.py.")
        if self.env_id == CHAIN and self.buffer_size <= self.chain_length + 8:
            raise InputError(f"--buffer-size must be more than an episode's {self.chain_length + 8} steps")
        if not self.total_timesteps:
            updates = 1000 + round(self.epsilon_start / (self.epsilon_decay or 1))
            enough = self.learning_starts + updates * self.num_envs * (self.chain_length + 8)
            self.total_timesteps = enough if self.env_id == CHAIN else 200_000

    def idle_flags(self) -> dict[str, str]:
        of_the_chain = {"chain_length": CHAIN, "shuffle_actions": CHAIN}
        return super().idle_flags() | ({"plain_view": "Gymnasium ids"} if self.env_id == CHAIN else of_the_chain)


PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "paper": {
        "num_envs": 2,
        "buffer_size": 10_000,
        "learning_starts": 10_000,
        "batch_size": 300,
        "learning_rate": 0.005,
        "target_every": 50,
        "gamma": 0.99,
        "n_step": 10,
        "epsilon_start": 1.0,
        "epsilon_decay": 0.0005,
        "recipe": "paper-chain",
    },
}


class QNetwork(nn.Module):
    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        first = nn.Linear(inputs, 64)
        # Transposed, so that the product with a one-hot state is one contiguous row.
        self.weights, self.biases = nn.Parameter(first.weight.detach().T.contiguous()), first.bias
        self.body = nn.Sequential(
            nn.ReLU(),
            nn.Linear(64, 128),
            nn.ReLU(),
            nn.Linear(128, 256),
            nn.ReLU(),
            nn.Linear(256, 128),
            nn.ReLU(),
            nn.Linear(128, 1 + actions),
        )

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """Takes rows of features, or the numbers of one-hot states, each of which is computed once."""
        if states.is_floating_point():
            return self.head(states @ self.weights)
        distinct, places = states.unique(return_inverse=True)
        return self.head(self.weights.index_select(0, distinct)).index_select(0, places)

    def head(self, hidden: torch.Tensor) -> torch.Tensor:
        outputs = self.body(hidden + self.biases)
        return dueling(outputs[:, :1], outputs[:, 1:])

    @torch.no_grad()
    def greedy(self, states: np.ndarray) -> np.ndarray:
        return self(torch.as_tensor(states, device=self.weights.device)).argmax(1).numpy(force=True)


def make_env(args: Args, **options: Any) -> gym.Env:
    if args.env_id != CHAIN:
        return make_single(args, **options)
    chain = ChainMDP(args.chain_length, args.shuffle_actions, args.seed, **options)
    return with_features(gym.wrappers.RecordEpisodeStatistics(chain), args)


def train(args: Args) -> Path:
    device = prepare_device(args.device, args.seed, args.threads)
    rng = np.random.default_rng(args.seed)

    env = make_env(args)
    player = make_player(env)
    bonus = args.make_bonus(player.feature_dim, env.action_space)
    tracker = EpisodeTracker(bonus, player)

    network = QNetwork(player.state_dim, player.action_count).to(device)
    target = copy.deepcopy(network)
    optimizer = make_optimizer("adam", network, args.learning_rate, 1e-8)
    replay = Replay(
        args.buffer_size,
        num_envs=1,
        frame=player.example_state,
        code=tracker.example_code(),
        depth=1,
        max_steps=args.n_step,
        device=device,
        upgrade_codes=tracker.upgrade,
    )
    longest = args.buffer_size - 1

    with Run(args, __file__, bonus, network=network, target=target, optimizer=optimizer, replay=replay, rng=rng) as run:
        while run.continues():
            # Act, for whole episodes.
            epsilon = max(0.0, args.epsilon_start - args.epsilon_decay * run.updates)
            for episode in player.play(network.greedy, epsilon, args.num_envs, rng, longest, run.must_stop):
                # Show the episode to the bonus, and store it.
                codes = tracker.record(episode)
                replay.add_episode(episode, codes)

                # Log it.
                length = len(episode.actions)
                run.advance(length)
                run.coverage.add(episode.cells)
                if episode.cut and length < longest:
                    print(f"The last game was cut after {length} steps, and has no score", file=sys.stderr)
                    break
                more = {"furthest": episode.cells[:, 1].max()} if args.env_id == CHAIN else {"cut": episode.cut}
                run.log_episode(episode.rewards.sum(), length, **more)
            if run.step < args.learning_starts:
                continue

            # Sample windows, and add the bonus as the core scores their steps now.
            batch = replay.batch(replay.uniform(args.batch_size, rng), args.n_step)
            bonuses = bonus.recentred(tracker.score(batch.codes))
            rewards = args.extrinsic_weight * batch.rewards + batch.spread(bonuses)
            returns, discounts = n_step_return(rewards, batch.lengths, batch.terminated, args.gamma)

            # Learn.
            with torch.no_grad():
                next_states = batch.next_states[:, 0]
                targets = double_q_target(returns, discounts, network(next_states), target(next_states))
            values = network(batch.states[:, 0]).gather(1, batch.actions[:, None])[:, 0]
            loss = nn.functional.mse_loss(values, targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            run.updates += 1
            run.log(bonuses, epsilon=epsilon, td_loss=loss.detach(), q_values=values.detach().mean())

            # Move the target network.
            if run.updates % args.target_every == 0:
                target.load_state_dict(network.state_dict())
    return run.folder


def load_policy(args: Args, env: gym.Env, parts: dict[str, Any]) -> Callable[[Any], Any]:
    """For `gaex evaluate`: from an observation to an action."""
    player = make_player(env)
    network = QNetwork(player.state_dim, player.action_count)
    network.load_state_dict(parts["network"])
    return lambda observation: legal_actions(env.action_space, network.greedy(player.states(observation))).item()


if __name__ == "__main__":
    launch(Args, train)
