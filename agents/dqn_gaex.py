"""DQN with an exploration bonus, on Atari and Super Mario Bros.

python agents/dqn_gaex.py --env-id MontezumaRevenge
python agents/dqn_gaex.py --env-id SuperMarioBros --extrinsic-weight 0
"""

import copy
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from gaex import Bonus, Tracker
from gaex.training import (
    ActionRepeat,
    Amount,
    BatchSize,
    BestGames,
    Boredom,
    Captured,
    Collector,
    Count,
    CountOrZero,
    EnvCount,
    Fraction,
    GameArgs,
    InputError,
    NatureTrunk,
    RandomActions,
    Replay,
    ReplayArgs,
    Run,
    Screens,
    TileTrunk,
    WideLinear,
    Within,
    discount_lost_lives,
    double_q_target,
    dueling,
    fast_bfloat16,
    is_console,
    is_mario,
    launch,
    leave_cores_to_emulators,
    make_follower,
    make_optimizer,
    make_single,
    make_vector,
    max_q_target,
    n_step_return,
    prepare_device,
    raise_lowest,
    reduced_precision,
    stretch,
)


@dataclass
class Args(ReplayArgs, GameArgs):
    """DQN with an exploration bonus, on Atari and Super Mario Bros."""

    env_id: str = "Venture"
    """an Atari game, SuperMarioBros, or one of its stages such as SuperMarioBros-1-1"""
    bonus: str = "scene-count"
    """scene-count, gaex, or any other of docs/bonuses.md, such as rnd or none. The presets fast and paper, a flag of
    the GAN and --features each make gaex the default"""
    preset: Literal["lean", "fast", "paper"] = "lean"
    """other defaults than those shown here. fast: the paper's network in large batches, for a GPU; paper: Tables 2
    and 3 as published"""
    total_timesteps: CountOrZero = 5_000_000
    """agent steps to train for, at 4 frames each"""
    num_envs: EnvCount = 32
    """games played at once"""
    action_repeat: ActionRepeat = 2
    """steps that each chosen action lasts, which make one move. Its bonus is paid once for each of them"""
    episodic_life: bool = False
    """a lost life ends the episode"""
    life_discount: Fraction = 0.3
    """where it does not, what follows a lost life is worth this share of its value"""
    max_frames: Count = 18_000
    """Atari: a game is cut off after this many frames"""
    network: Literal["tiles", "nature"] = "tiles"
    """tiles: a small network on 42×42 pixels; nature: the paper's, on 84×84"""
    scenes: Annotated[int, Within(1, 256)] = 256
    """tiles: how many backgrounds, such as a game's rooms, it learns to look past"""
    dueling: bool = True
    """separate value and advantage streams (fast and paper turn this off on Freeway)"""
    advantage_scale: Amount = 0.3
    """multiplies the advantage stream; below 1 it learns more slowly than the value, and with less noise"""
    value_stretch: Amount = 8.0
    """Q is z (1 + stretch |z|) for the network's output z, so small values, far from any reward, have small errors"""
    buffer_size: Count = 500_000
    """moves that the replay holds, at 1.8 kB each, or 7.7 kB under the nature network"""
    learning_starts: CountOrZero = 10_000
    """steps before the first update"""
    batch_size: BatchSize = 128
    """windows in an update"""
    train_every: Count = 64
    """steps between updates"""
    reward_share: Fraction = 0.125
    """the share of a batch that is drawn from the moves before a positive reward"""
    reward_span: Count = 50
    """how many moves before the reward those may lie"""
    bonus_share: Fraction = 0.25
    """the share of a batch that is drawn from the moves before a high bonus"""
    bonus_span: Count = 30
    """how many moves before that bonus those may lie"""
    bonus_floor: Fraction = 0.25
    """under a bonus that is centred on each batch, as gaex is, this share of the lowest is raised first"""
    replay_best: bool = False
    """train once more on each game that sets a new best score, as the paper does on Montezuma's Revenge"""
    clip_range: Amount | None = 50.0
    """rewards are clipped to ±1 until the largest is over this many times the smallest. From then on, each is the
    square root of its share of the largest (None: always clip)"""
    gamma: Fraction = 0.98
    """the discount for each move"""
    n_step: Count = 12
    """each window's length is drawn from 1 to this many moves"""
    double_q: bool = False
    """the online network chooses the action that the target network prices"""
    target_every: Count = 3_000
    """steps between copies to the target network"""
    smooth_target: bool = True
    """in place of copies, the target is a running average of the network over --target-every steps"""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """rmsprop is centred, with a decay of 0.95"""
    learning_rate: Amount = 6e-4
    """the optimiser's step size"""
    optimizer_epsilon: Amount = 1e-5
    """added outside the square root, as torch does"""
    epsilon_start: Fraction = 1.0
    """the first chance of a random action (0.02 throughout on Mario)"""
    epsilon_middle: Fraction = 0.01
    """where its first, steep fall ends"""
    epsilon_end: Fraction = 0.002
    """where its second fall ends"""
    epsilon_decays: tuple[Amount, Amount] = (1e-5, 1e-8)
    """what each step of training takes off that chance, in the first fall and the second"""
    epsilon_bored: Fraction = 0.2
    """the least chance of a random action in a game that has shown nothing new for eight moves"""
    reward_grace: CountOrZero = 100
    """moves after a reward, of either sign, in which --epsilon-bored does not apply"""
    longest_hold: Count = 50
    """a random action is held for n moves, up to this many, with a chance in proportion to 1/n²"""

    @classmethod
    def defaults(cls, typed: Self) -> Self:
        settings = PRESETS[typed.preset] | (MARIO if is_mario(typed.env_id) else {})
        if typed.gan_options() or typed.features is not None:
            settings["bonus"] = "gaex"
        return cls(**settings, dueling=typed.preset == "lean" or "freeway" not in typed.env_id.lower())

    def rules(self) -> dict[str, Any]:
        """Options of `make_atari` or `make_mario`."""
        rules = {"episodic_life": self.episodic_life, "clip_rewards": False}  # `learn` bounds them
        return rules if is_mario(self.env_id) else rules | {"max_frames": self.max_frames}

    def check(self) -> None:
        super().check()
        if not is_console(self.env_id):
            raise InputError(f"{self.env_id} is not Atari or Mario. Use dqn_gaex_chain.py or ppo_gaex.py.")
        if self.reward_share + self.bonus_share > 1:
            raise InputError("--reward-share and --bonus-share are shares of one batch, so together at most 1")

    def idle_flags(self) -> dict[str, str]:
        idle = super().idle_flags()
        idle |= {"max_frames": "Atari"} if is_mario(self.env_id) else {}
        idle |= {"life_discount": "--no-episodic-life"} if self.episodic_life else {}
        idle |= {} if self.network == "tiles" else {"scenes": "--network tiles"}
        idle |= {} if self.epsilon_bored else {"reward_grace": "an --epsilon-bored above 0"}
        idle |= {} if self.dueling else {"advantage_scale": "--dueling"}
        idle |= {} if self.reward_share else {"reward_span": "a --reward-share above 0"}
        idle |= {} if self.bonus_share else {"bonus_span": "a --bonus-share above 0"}
        if not self.extrinsic_weight:
            on_rewards = "clip_range", "reward_share", "reward_span", "reward_grace"
            idle |= dict.fromkeys(on_rewards, "an --extrinsic-weight above 0")
        return idle


FAST: dict[str, Any] = {
    "bonus": "gaex",
    "total_timesteps": 50_000_000,
    "num_envs": 256,
    "action_repeat": 1,
    "episodic_life": True,
    "life_discount": 1.0,
    "max_frames": 108_000,
    "network": "nature",
    "advantage_scale": 1.0,
    "value_stretch": 0.0,
    "buffer_size": 1_000_000,
    "learning_starts": 50_000,
    "batch_size": 512,
    "train_every": 64,
    "reward_share": 0.0,
    "reward_span": 100,
    "bonus_share": 0.0,
    "clip_range": None,
    "gamma": 0.99,
    "n_step": 10,
    "double_q": True,
    "target_every": 10_000,
    "smooth_target": False,
    "learning_rate": 2.5e-4,
    "epsilon_middle": 0.05,
    "epsilon_end": 0.01,
    "epsilon_decays": (5e-7, 5e-9),
    "epsilon_bored": 0.0,
    "longest_hold": 1,
}
PAPER = FAST | {
    "num_envs": 64,
    "batch_size": 32,
    "train_every": 4,
    "optimizer": "rmsprop",
    "optimizer_epsilon": 3e-3,
    "epsilon_middle": 0.1,
    "epsilon_decays": (1e-6, 5e-10),
    "recipe": "paper",
}
PRESETS: dict[str, dict[str, Any]] = {"lean": {}, "fast": FAST, "paper": PAPER}
MARIO: dict[str, Any] = {"num_envs": 32, "epsilon_start": 0.02, "epsilon_middle": 0.02, "epsilon_end": 0.02}


class QNetwork(nn.Module):
    def __init__(self, args: Args, actions: int, bfloat16: bool) -> None:
        super().__init__()
        small = args.network == "tiles"
        self.width = 256 if small else 512
        self.trunk = TileTrunk(4, self.width, args.scenes, bfloat16) if small else NatureTrunk(4, bfloat16)
        self.advantage_scale, self.value_stretch = args.advantage_scale, args.value_stretch
        # The paper's streams have a hidden layer each, which is one product here. The small trunk ends in a shared one.
        streams = 2 if args.dueling else 1
        self.hidden = nn.Identity() if small else WideLinear(NatureTrunk.outputs, streams * self.width)
        self.normalize = nn.LayerNorm(self.width) if small else nn.Identity()
        self.advantage = nn.Linear(self.width, actions)
        self.value = nn.Linear(self.width, 1) if args.dueling else None
        if isinstance(self.normalize, nn.LayerNorm):
            # Values that began as noise, or that jumped with each update, would drown the bonus.
            nn.init.constant_(self.normalize.weight, 0.5)
            for head in [self.advantage] if self.value is None else [self.advantage, self.value]:
                nn.init.normal_(head.weight, std=3e-4)
                nn.init.zeros_(head.bias)

    def forward(self, stacks: torch.Tensor) -> torch.Tensor:
        with reduced_precision(stacks.device, self.trunk.reduced):
            hidden = self.hidden(self.trunk(stacks))
        # The heads stay in float32: bfloat16 cannot tell close values of Q apart.
        streams = self.normalize(hidden.float()).relu().split(self.width, dim=1)
        outputs = self.advantage(streams[0])
        if self.value is not None:
            outputs = dueling(self.value(streams[-1]), self.advantage_scale * outputs)
        return stretch(outputs, self.value_stretch)

    @torch.no_grad()
    def greedy(self, stacks: torch.Tensor) -> torch.Tensor:
        return self(stacks).argmax(1)


def epsilon_at(args: Args, step: int) -> float:
    trained = max(0, step - args.learning_starts)
    steep, gentle = args.epsilon_decays
    middle = min(args.epsilon_middle, args.epsilon_start)
    first_fall = args.epsilon_start - steep * trained
    if first_fall >= middle:
        return first_fall
    second_fall = middle - (middle - first_fall) * gentle / steep
    return max(second_fall, min(args.epsilon_end, middle))


def make_update(network: QNetwork, optimizer: torch.optim.Optimizer, double_q: bool) -> Callable[..., torch.Tensor]:
    def update(
        stacks: torch.Tensor,
        actions: torch.Tensor,
        returns: torch.Tensor,
        discounts: torch.Tensor,
        next_stacks: torch.Tensor,
        next_values: torch.Tensor,
    ) -> torch.Tensor:
        with torch.no_grad():
            if double_q:
                targets = double_q_target(returns, discounts, network(next_stacks), next_values)
            else:
                targets = max_q_target(returns, discounts, next_values)
        values = network(stacks).gather(1, actions[:, None])[:, 0]
        loss = nn.functional.huber_loss(values, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return torch.stack((loss, values.mean())).detach()

    return update


def draw_origins(args: Args, replay: Replay, bonus: Bonus, count: int, rng: np.random.Generator) -> np.ndarray:
    """Where in the replay `count` windows begin."""
    chosen = []
    if args.reward_share and args.extrinsic_weight:  # without rewards, they must not steer the replay
        chosen.append(replay.before_rewards(int(args.reward_share * count), args.reward_span, rng))
    if args.bonus_share:
        chosen.append(replay.before_bonuses(int(args.bonus_share * count), args.bonus_span, bonus.score_encoded, rng))
    others = replay.uniform(count - sum(origins.shape[1] for origins in chosen), rng)
    return rng.permutation(np.hstack((*chosen, others)), axis=1) if chosen else others


def make_env(args: Args, **options: Any) -> gym.Env:
    return make_single(args, args.action_repeat, **args.rules(), **options)


def train(args: Args) -> Path:
    device = prepare_device(args.device, args.seed, args.threads)
    rng = np.random.default_rng(args.seed)

    envs: Any = make_vector(args, args.num_envs, args.action_repeat, **args.rules())
    collector = Collector(envs)
    bonus = args.make_bonus(collector.feature_dim, envs.single_action_space)
    tracker = Tracker(bonus, args.num_envs, envs.single_action_space)
    # A bonus that reads pixels trains convolutions, which do gain from torch's threads.
    if args.network == "tiles" and device.type == "cpu" and bonus.reads != "pixels":
        leave_cores_to_emulators(args.threads)

    action_count = int(envs.single_action_space.n)
    network = QNetwork(args, action_count, args.bfloat16 and fast_bfloat16(device)).to(device)
    target = copy.deepcopy(network).requires_grad_(False)
    optimizer = make_optimizer(args.optimizer, network, args.learning_rate, args.optimizer_epsilon)
    screens = Screens(network.trunk.prepare, device)
    replay = Replay(
        args.buffer_size,
        args.num_envs,
        frame=screens.example_frame(),
        code=tracker.example_code(),
        depth=4,
        max_steps=args.n_step,
        device=device,
        codes_on_device=bonus.scores_tensors and device.type != "cpu",
    )
    act = Captured(network.greedy)
    update = Captured(make_update(network, optimizer, args.double_q), optimizer)
    follow = make_follower(target, network)
    random_actions = RandomActions(args.num_envs, action_count, args.longest_hold, rng)
    boredom = Boredom(args.num_envs, args.reward_grace)
    steps_a_round = args.num_envs * args.action_repeat
    first_update = max(args.learning_starts, steps_a_round)
    updates_at_once = max(1, 4096 // args.batch_size)  # their batches are sampled and scored together

    parts = {"network": network, "target": target, "optimizer": optimizer, "replay": replay, "rng": rng}
    with closing(envs), Run(args, __file__, bonus, **parts) as run:

        def learn(origins: np.ndarray) -> None:
            # Sample windows of 1 to n moves.
            batch = replay.batch(origins, rng.integers(1, args.n_step + 1, origins.shape[1:]))

            # Add the bonus, as the core scores those moves now.
            bonuses = bonus.score_encoded(batch.codes)
            if bonus.centred_on_recent_steps:
                # Games freeze for seconds at a time. Charged as revisits, those pauses would outweigh what is new.
                bonuses = bonus.recentred(raise_lowest(bonuses, args.bonus_floor))
            bounded = replay.reward_sizes.bound(batch.rewards, args.clip_range)
            rewards = args.extrinsic_weight * bounded + args.action_repeat * batch.spread(bonuses)
            returns, discounts = n_step_return(rewards, batch.lengths, batch.terminated, args.gamma)

            # Price the windows' ends, and take a gradient step on each batch of them.
            next_values = torch.cat([target(stacks) for stacks in batch.next_states.split(max(128, args.batch_size))])
            next_values = discount_lost_lives(next_values, batch.life_lost, args.life_discount)
            for first in range(0, len(returns), args.batch_size):
                rows = slice(first, first + args.batch_size)
                loss, q_value = update(
                    batch.states[rows],
                    batch.actions[rows],
                    returns[rows],
                    discounts[rows],
                    batch.next_states[rows],
                    next_values[rows],
                )
            run.log(bonuses, epsilon=epsilon_at(args, run.step), td_loss=loss, q_values=q_value)

        starts = collector.reset(int(rng.integers(2**31)))
        tracker.begin(starts.envs, starts.features)
        replay.start(starts.envs, screens.start(collector.observations))
        best_games, unstored = BestGames(replay), None

        while run.continues():
            # Act. The emulators run from here until recv, so the rest of the round costs them little.
            greedy = act(screens.stacks).numpy(force=True)
            epsilons = np.maximum(epsilon_at(args, run.step), args.epsilon_bored * boredom.bored)
            collector.send(random_actions.mix(greedy, epsilons))

            # Show the last round's moves to the bonus, and store them.
            best_game = None
            if unstored is not None:
                step, frames = unstored
                codes = tracker.record(step.envs, step.actions, step.features)
                replay.add(step.envs, step.actions, step.rewards, step.terminated, frames.after, codes, step.life_lost)
                tracker.begin(step.starts.envs, step.starts.features)
                replay.start(step.starts.envs, frames.first)
                best_game = best_games.ended_by(step) if args.replay_best else None
                if args.epsilon_bored:
                    new_life = step.ended | step.life_lost
                    boredom.watch(collector.observations, args.extrinsic_weight * step.rewards, new_life)
                    random_actions.release(new_life)  # a death's pause is boring, and its holds would outlast it

            # Learn.
            updates_due = (run.step - first_update) // args.train_every
            while run.updates < updates_due:
                updates = min(updates_at_once, updates_due - run.updates)
                learn(draw_origins(args, replay, bonus, updates * args.batch_size, rng))
                run.updates += updates
            if best_game is not None and run.sets_record(best_game.score):
                for first in range(0, best_game.origins.shape[1], args.batch_size):
                    learn(best_game.origins.take(range(first, first + args.batch_size), axis=1, mode="wrap"))

            # Move the target network.
            if args.smooth_target:
                follow(steps_a_round / args.target_every)
            elif run.step % args.target_every < steps_a_round:
                follow(1)

            # Wait for the emulators, and log.
            outcome = collector.recv()
            unstored = outcome, screens.push(collector.observations, outcome)
            run.log_vector_step(outcome, args.action_repeat)
    return run.folder


def load_policy(args: Args, env: Any, parts: dict[str, Any]) -> Callable[[Any], Any]:
    """For `gaex evaluate`: from an observation to an action."""
    network = QNetwork(args, int(env.action_space.n), bfloat16=False).eval()
    network.load_state_dict(parts["network"])
    return lambda stack: int(network.greedy(torch.as_tensor(network.trunk.prepare(stack))[None]))


if __name__ == "__main__":
    launch(Args, train)
