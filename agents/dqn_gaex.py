"""DQN with an exploration bonus, on Atari and Super Mario Bros.

python agents/dqn_gaex.py --env-id MontezumaRevenge
python agents/dqn_gaex.py --env-id SuperMarioBros --extrinsic-weight 0
"""

import copy
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from gaex.envs.by_name import is_atari, make_single, make_vector
from gaex.envs.mario import is_mario
from gaex.runs.run import Run
from gaex.runs.settings import GameArgs, ReplayArgs, launch
from gaex.training.collector import Collector
from gaex.training.devices import Captured, fast_bfloat16, prepare_device
from gaex.training.networks import NatureTrunk
from gaex.training.optimizers import make_optimizer
from gaex.training.replay import Replay
from gaex.training.targets import double_q_target, dueling, n_step_return
from gaex.vector.steps import declared


@dataclass
class Args(ReplayArgs, GameArgs):
    """DQN with an exploration bonus, on Atari and Super Mario Bros."""

    env_id: str = "Venture"
    """an Atari game, SuperMarioBros, or one of its stages such as SuperMarioBros-1-1"""
    preset: Literal["fast", "paper"] = "fast"
    """paper: Tables 2 and 3 as published, in place of the defaults shown here"""
    total_timesteps: int = 50_000_000
    """agent steps to train for, at 4 frames each"""
    num_envs: int = 256
    """games played at once (32 on Mario, where each is a process)"""
    buffer_size: int = 1_000_000
    """steps that the replay holds, at 7.7 kB each"""
    learning_starts: int = 50_000
    """steps before the first update"""
    batch_size: int = 512
    """windows in an update"""
    train_every: int = 64
    """steps between updates"""
    target_every: int = 10_000
    """steps between copies to the target network"""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """rmsprop is centred, with a decay of 0.95"""
    learning_rate: float = 2.5e-4
    """the optimiser's step size"""
    optimizer_epsilon: float = 1e-5
    """added outside the square root, as torch does"""
    gamma: float = 0.99
    """the discount"""
    n_step: int = 10
    """each window's length is drawn from 1 to this"""
    dueling: bool = True
    """separate value and advantage streams (off on Freeway)"""
    epsilon_start: float = 1.0
    """the first chance of a random action (0.02 throughout on Mario)"""
    epsilon_middle: float = 0.05
    """where its first, steep fall ends"""
    epsilon_end: float = 0.01
    """where its second fall ends"""
    epsilon_decays: tuple[float, float] = (5e-7, 5e-9)
    """what each step of training takes off that chance, in the first fall and the second"""
    replay_best: bool = False
    """train once more on each game that sets a new best score, as the paper does on Montezuma's Revenge"""

    @classmethod
    def defaults(cls, typed: Self) -> Self:
        settings = PRESETS[typed.preset] | (MARIO if is_mario(typed.env_id) else {})
        return cls(**settings, dueling="freeway" not in typed.env_id.lower())

    def check(self) -> None:
        super().check()
        if not (is_atari(self.env_id) or is_mario(self.env_id)):
            raise ValueError(f"{self.env_id} is not Atari or Mario. Use dqn_gaex_chain.py or ppo_gaex.py.")


PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "paper": {
        "num_envs": 64,
        "batch_size": 32,
        "train_every": 4,
        "optimizer": "rmsprop",
        "optimizer_epsilon": 3e-3,
        "epsilon_middle": 0.1,
        "epsilon_decays": (1e-6, 5e-10),
        "recipe": "paper",
    },
}
MARIO: dict[str, Any] = {"num_envs": 32, "epsilon_start": 0.02, "epsilon_middle": 0.02, "epsilon_end": 0.02}


class QNetwork(nn.Module):
    def __init__(self, actions: int, use_dueling: bool, bfloat16: bool) -> None:
        super().__init__()
        self.trunk = NatureTrunk(4, bfloat16)
        self.hidden = nn.Linear(self.trunk.outputs, 1024 if use_dueling else 512)  # both streams in one product
        self.advantage = nn.Linear(512, actions)
        self.value = nn.Linear(512, 1) if use_dueling else None

    def forward(self, stacks: torch.Tensor) -> torch.Tensor:
        with self.trunk.precision(stacks.device):
            hidden = self.hidden(self.trunk(stacks)).relu()
        # The heads stay in float32: bfloat16 cannot tell close values of Q apart.
        streams = hidden.float().split(512, dim=1)
        advantages = self.advantage(streams[0])
        return advantages if self.value is None else dueling(self.value(streams[1]), advantages)

    @torch.no_grad()
    def greedy(self, stacks: torch.Tensor) -> torch.Tensor:
        return self(stacks).argmax(1)


def epsilon_at(args: Args, step: int) -> float:
    trained = max(0, step - args.learning_starts)
    steep, gentle = args.epsilon_decays
    middle = min(args.epsilon_middle, args.epsilon_start)
    if (first_fall := args.epsilon_start - steep * trained) >= middle:
        return first_fall
    return max(min(args.epsilon_end, middle), middle - (middle - first_fall) * gentle / steep)


def make_update(network: QNetwork, optimizer: torch.optim.Optimizer) -> Callable[..., torch.Tensor]:
    def update(*batch: torch.Tensor) -> torch.Tensor:
        stacks, actions, returns, discounts, next_stacks, next_values = batch
        with torch.no_grad():
            targets = double_q_target(returns, discounts, network(next_stacks), next_values)
        values = network(stacks).gather(1, actions[:, None])[:, 0]
        loss = nn.functional.huber_loss(values, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return torch.stack((loss, values.mean())).detach()

    return update


def make_env(args: Args, **options: Any) -> gym.Env:
    return make_single(args.env_id, args.bonus, args.sticky_actions, args.mario_actions, **options)


def train(args: Args) -> Path:
    device = prepare_device(args.device, args.seed, args.threads)
    rng = np.random.default_rng(args.seed)
    envs: Any = make_vector(
        args.env_id, args.num_envs, args.bonus, args.sticky_actions, args.mario_actions, args.threads
    )
    with closing(envs):
        action_count = int(envs.single_action_space.n)
        bonus = args.make_bonus(declared(envs, "feature_dim"))
        network = QNetwork(action_count, args.dueling, args.bfloat16 and fast_bfloat16(device)).to(device)
        target = copy.deepcopy(network).requires_grad_(False)
        optimizer = make_optimizer(args.optimizer, network, args.learning_rate, args.optimizer_epsilon)
        replay = Replay(
            args.buffer_size,
            args.num_envs,
            np.zeros((84, 84), np.uint8),
            bonus.example_code(),
            depth=4,
            max_steps=args.n_step,
            device=device,
            codes_on_device=bonus.scores_tensors and device.type != "cpu",
        )
        act, update = Captured(network.greedy), Captured(make_update(network, optimizer))

        def learn(origins: np.ndarray) -> None:
            """Updates on each batch of these windows. The bonus and the target stand still, so they go first."""
            batch = replay.batch(origins, rng.integers(1, args.n_step + 1, origins.shape[1:]))
            bonuses = bonus.score_encoded(batch.codes)
            rewards = args.extrinsic_weight * batch.rewards + batch.spread(bonuses)
            returns, discounts = n_step_return(rewards, batch.lengths, batch.terminated, args.gamma)
            next_values = torch.cat([target(stacks) for stacks in batch.next_states.split(max(128, args.batch_size))])
            columns = (batch.states, batch.actions, returns, discounts, batch.next_states, next_values)
            for minibatch in zip(*(column.split(args.batch_size) for column in columns), strict=True):
                loss, q_value = update(*minibatch)
            run.log(bonuses, epsilon=epsilon_at(args, run.step), td_loss=loss, q_values=q_value)

        parts = {"network": network, "target": target, "optimizer": optimizer, "replay": replay, "rng": rng}
        with Run(args, __file__, bonus, **parts) as run:
            collector = Collector(envs, replay, bonus, seed=int(rng.integers(2**31)))
            first_update = max(args.learning_starts, args.num_envs)
            at_once = max(1, 4096 // args.batch_size)  # updates whose batches are sampled together
            while run.continues():
                greedy = act(collector.stacks).numpy(force=True)
                explores = rng.random(args.num_envs) < epsilon_at(args, run.step)
                collector.send(np.where(explores, rng.integers(action_count, size=args.num_envs), greedy))

                # The emulators run from here until recv.
                while (due := min(at_once, (run.step - first_update) // args.train_every - run.updates)) > 0:
                    learn(replay.uniform(due * args.batch_size, rng))
                    run.updates += due
                if args.replay_best and (game := collector.best_game()) and run.sets_record(game[0]):
                    for first in range(0, game[1].shape[1], args.batch_size):
                        learn(game[1].take(range(first, first + args.batch_size), axis=1, mode="wrap"))
                if run.step % args.target_every < args.num_envs:
                    target.load_state_dict(network.state_dict())

                run.log_vector_step(*collector.recv())
    return run.folder


def load_policy(args: Args, env: Any, parts: dict[str, Any]) -> Callable[[Any], Any]:
    """For `gaex evaluate`: from an observation to an action."""
    network = QNetwork(int(env.action_space.n), args.dueling, bfloat16=False)
    network.load_state_dict(parts["network"])
    return lambda stack: int(network.greedy(torch.as_tensor(stack)[None]))


if __name__ == "__main__":
    launch(Args, train)
