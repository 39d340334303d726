"""The parts of a training script that have one right answer. It imports torch."""

from gaex._core.checks import InputError
from gaex._core.optimizers import make_follower, make_optimizer
from gaex._core.precision import fast_bfloat16, reduced_precision
from gaex._core.transfer import upload
from gaex.envs.by_name import CHAIN, is_atari, is_console
from gaex.envs.grids import is_grid
from gaex.envs.mario import is_mario
from gaex.training.actions import RandomActions, legal_actions, spread_actions
from gaex.training.best_games import BestGames
from gaex.training.boredom import Boredom
from gaex.training.bounds import ActionRepeat, Amount, BatchSize, Count, CountOrZero, EnvCount, Fraction, Within
from gaex.training.collector import Collector, Outcome, Starts
from gaex.training.devices import Captured, leave_cores_to_emulators, prepare_device
from gaex.training.environments import make_single, make_vector, with_features
from gaex.training.episode_tracker import EpisodeTracker
from gaex.training.episodes import Episode, Player, make_player
from gaex.training.grid_trunk import GridTrunk
from gaex.training.inputs import FlatInputs, PolicyInputs
from gaex.training.launching import launch
from gaex.training.networks import NatureTrunk, WideLinear
from gaex.training.perceptrons import Perceptrons
from gaex.training.replay import Batch, Replay
from gaex.training.rewards import RewardScaler, SuccessRate
from gaex.training.run import Run
from gaex.training.screens import Frames, Screens
from gaex.training.settings import GameArgs, GridArgs, ReplayArgs, RunArgs
from gaex.training.targets import (
    charge_deaths,
    discount_lost_lives,
    double_q_target,
    dueling,
    generalized_advantages,
    max_q_target,
    n_step_return,
    raise_lowest,
    squashed_gaussian,
    stretch,
)
from gaex.training.tiles import TileTrunk

__all__ = [
    "CHAIN",
    "ActionRepeat",
    "Amount",
    "Batch",
    "BatchSize",
    "BestGames",
    "Boredom",
    "Captured",
    "Collector",
    "Count",
    "CountOrZero",
    "EnvCount",
    "Episode",
    "EpisodeTracker",
    "FlatInputs",
    "Fraction",
    "Frames",
    "GameArgs",
    "GridArgs",
    "GridTrunk",
    "InputError",
    "NatureTrunk",
    "Outcome",
    "Perceptrons",
    "Player",
    "PolicyInputs",
    "RandomActions",
    "Replay",
    "ReplayArgs",
    "RewardScaler",
    "Run",
    "RunArgs",
    "Screens",
    "Starts",
    "SuccessRate",
    "TileTrunk",
    "WideLinear",
    "Within",
    "charge_deaths",
    "discount_lost_lives",
    "double_q_target",
    "dueling",
    "fast_bfloat16",
    "generalized_advantages",
    "is_atari",
    "is_console",
    "is_grid",
    "is_mario",
    "launch",
    "leave_cores_to_emulators",
    "legal_actions",
    "make_follower",
    "make_optimizer",
    "make_player",
    "make_single",
    "make_vector",
    "max_q_target",
    "n_step_return",
    "prepare_device",
    "raise_lowest",
    "reduced_precision",
    "spread_actions",
    "squashed_gaussian",
    "stretch",
    "upload",
    "with_features",
]
