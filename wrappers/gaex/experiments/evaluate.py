"""Scoring a run's policy on whole games."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from gaex._core.checks import InputError, require_count, require_number
from gaex.envs.by_name import CHAIN, is_console
from gaex.experiments.scripts import find_script
from gaex.runs.checkpoints import load_checkpoint
from gaex.runs.config import read_config
from gaex.runs.layout import FINISHED
from gaex.wrappers.bonuses import AddBonus
from gaex.wrappers.features import reader_of

_EVALUATION_STREAM = 0xE7A1  # apart from every seed that training draws
LONGEST_GAME = 10_000  # steps, where the environment has no limit of its own


def _play(env: gym.Env, act: Callable[[Any], Any], seed: int, max_steps: int, film: Any) -> tuple[float, bool]:
    """One whole game's score, and whether it had to be cut."""
    observation, _ = env.reset(seed=seed)
    for _ in range(max_steps):
        observation, _, terminated, truncated, info = env.step(act(observation))
        if film:
            film.add(np.asarray(env.render()), info["intrinsic_reward"], info["true_score"])
        if "episode" in info:
            return info["episode"]["r"], False
        if terminated or truncated:
            observation, _ = env.reset()  # the next life
    return info["true_score"], True


def _usual_limit(env: gym.Env, env_id: str) -> int:
    has_its_own = is_console(env_id) or env_id == CHAIN or (env.spec is not None and env.spec.max_episode_steps)
    return sys.maxsize if has_its_own else LONGEST_GAME


def evaluate(
    folder: Path,
    episodes: int = 30,
    seed: int = 0,
    epsilon: float | None = None,
    video: Path | None = None,
    script: str | None = None,
    max_steps: int | None = None,
) -> np.ndarray:
    """The unclipped score of each game, without any bonus. The first game is filmed to `video`."""
    require_count("--episodes", episodes)
    config, state = read_config(folder), load_checkpoint(folder)
    if not state["step"] and not (folder / FINISHED).exists():
        raise InputError(f"{folder} has no checkpoint yet but that of its start")
    module = find_script(script or config["script"])
    args = module.Args.from_config(config | {"device": "cpu"})
    if epsilon is None:
        # A greedy policy in a deterministic emulator plays one game over and over, or gets stuck.
        epsilon = 0.01 if is_console(args.env_id) else 0.0
    require_number("--epsilon", epsilon, 0, 1)
    rng = np.random.default_rng([require_count("--seed", seed, 0), _EVALUATION_STREAM])

    with ExitStack() as stack:
        env = stack.enter_context(closing(module.make_env(args, **({"render_mode": "rgb_array"} if video else {}))))
        limit = _usual_limit(env, args.env_id) if max_steps is None else require_count("--max-steps", max_steps)
        policy = module.load_policy(args, env, state["parts"])
        bonus = args.make_bonus(reader_of(env).width, env.action_space)
        bonus.load_state_dict(state["parts"]["bonus"])
        env = AddBonus(env, bonus, frozen=True)
        env.action_space.seed(int(rng.integers(2**31)))
        film = None
        if video:
            from gaex.experiments.video import Film

            film = stack.enter_context(closing(Film(video, env.metadata.get("render_fps", 30))))

        def act(observation: Any) -> Any:
            return env.action_space.sample() if rng.random() < epsilon else policy(observation)

        games = [
            _play(env, act, int(rng.integers(2**31)), limit, None if game else film)
            for game in tqdm(range(episodes), unit="game", disable=None)
        ]
    scores, cut = zip(*games, strict=True)
    if any(cut):
        print(f"{sum(cut)} of {episodes} games were cut at {limit:,} steps. --max-steps sets that limit.")
    return np.array(scores)
