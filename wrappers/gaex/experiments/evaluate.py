"""Scoring a run's policy on whole games."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gaex._core.checks import require_count, require_number
from gaex.envs.by_name import is_atari
from gaex.envs.mario import is_mario
from gaex.experiments.scripts import find_script
from gaex.training.run import load_checkpoint
from gaex.training.settings import read_config
from gaex.wrappers.single import AddBonus, visits_of

_EVALUATION_STREAM = 0xE7A1  # apart from every seed that training draws


def evaluate(
    folder: Path,
    episodes: int = 30,
    seed: int = 0,
    epsilon: float | None = None,
    video: Path | None = None,
    script: str | None = None,
) -> np.ndarray:
    """The unclipped score of each game, without any bonus. The first game is filmed to `video`."""
    require_count("--episodes", episodes)
    config = read_config(folder)
    module = find_script(script or config["script"])
    args, parts = module.Args.from_config(config | {"device": "cpu"}), load_checkpoint(folder)["parts"]
    if epsilon is None:
        # A greedy policy in a deterministic emulator plays one game over and over, or gets stuck.
        epsilon = 0.01 if is_mario(args.env_id) or is_atari(args.env_id) else 0.0
    require_number("--epsilon", epsilon, 0, 1)
    rng = np.random.default_rng([require_count("--seed", seed, 0), _EVALUATION_STREAM])

    with ExitStack() as stack:
        env = stack.enter_context(closing(module.make_env(args, **({"render_mode": "rgb_array"} if video else {}))))
        policy = module.load_policy(args, env, parts)
        bonus = args.make_bonus(visits_of(env).width)
        bonus.load_state_dict(parts["bonus"])
        env = AddBonus(env, bonus, frozen=True)
        env.action_space.seed(int(rng.integers(2**31)))
        film = None
        if video:
            from gaex.experiments.video import Film

            film = stack.enter_context(closing(Film(video, env.metadata.get("render_fps", 30))))

        scores: list[float] = []
        for _ in tqdm(range(episodes), unit="game", disable=None):
            observation, info = env.reset(seed=int(rng.integers(2**31)))
            score = 0.0
            while "episode" not in info:
                action = env.action_space.sample() if rng.random() < epsilon else policy(observation)
                observation, _, terminated, truncated, info = env.step(action)
                score = info.get("score", score + info["extrinsic_reward"])
                if film and not scores:
                    film.add(np.asarray(env.render()), info["intrinsic_reward"], score)
                if (terminated or truncated) and "episode" not in info:
                    observation, _ = env.reset()  # the next life
            scores.append(info["episode"]["r"])
    return np.array(scores)
