"""Does a bonus know which states are rare? Measured on random play, against true visit counts."""

import itertools
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from gymnasium.spaces import Discrete
from tqdm import trange

from gaex._core.checks import InputError, require_count
from gaex._core.storage import replacing
from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import find_bonus, standard_bonus
from gaex.envs.atari import POSITION_IN_RAM
from gaex.envs.by_name import standard_name
from gaex.envs.chain import ChainMDP
from gaex.experiments.formats import text_table
from gaex.experiments.maps import room_maps
from gaex.training import GameArgs, make_single
from gaex.training.coverage import cell_keys
from gaex.wrappers.features import reader_of

RARE = 0.05
REVISITS = 5000
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "paper": ("gaex", {"recipe": "paper"}),
    "plain-simhash": ("simhash", {"bits": 128, "standardize": False}),
}


@dataclass(frozen=True)
class Play:
    features: np.ndarray  # [steps, width]
    cells: np.ndarray  # [steps, 3]: the true room, x and y


def play_randomly(env_id: str, bonus: str, steps: int, seed: int) -> Play:
    chain = re.fullmatch(r"(?i)chain-?(\d+)", env_id)
    env = ChainMDP(int(chain[1])) if chain else make_single(GameArgs(standard_name(env_id), bonus))
    # A MiniGrid cell is a state only within one layout, so every episode there gets the same.
    layout = seed if hasattr(env.unwrapped, "agent_pos") else None
    if "cell" not in env.reset(seed=seed)[1]:
        known = ", ".join([*POSITION_IN_RAM, "SuperMarioBros", "Chain-N", "MiniGrid-..."])
        raise InputError(f"The true states of {env_id} are not known. They are for: {known}.")
    reader = reader_of(env)
    play = Play(np.empty((steps, reader.width), np.float32), np.empty((steps, 3), np.int16))
    actions = np.random.default_rng(seed).integers(env.action_space.n, size=steps).tolist()  # type: ignore[attr-defined]
    for step in trange(steps, desc=env_id, leave=False, disable=None):
        observation, _, terminated, truncated, info = env.step(actions[step])
        play.features[step], play.cells[step] = reader.read(observation, info)[0], info["cell"]
        if terminated or truncated:
            env.reset(seed=layout)
    return play


def cached_play(env_id: str, bonus: str, steps: int, seed: int, cache: Path) -> Play:
    path = cache / f"{re.sub(r'[^A-Za-z0-9]', '-', env_id)}-{find_bonus(bonus).reads}-{steps}-{seed}.npz"
    if not path.exists():
        play = play_randomly(env_id, bonus, steps, seed)
        with replacing(path) as file:
            np.savez(file, features=play.features, cells=play.cells)
    with np.load(path) as arrays:
        return Play(arrays["features"], arrays["cells"])


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties at their mean."""
    return pd.Series(values).rank().to_numpy()


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with ties as a half."""
    positives, negatives = positive.sum(), (~positive).sum()
    if not positives or not negatives:
        return float("nan")
    return (ranks(scores)[positive].mean() - (positives + 1) / 2) / negatives


def cell_numbers(cells: np.ndarray) -> np.ndarray:
    return np.unique(cell_keys(cells), return_inverse=True)[1]


def ranking(scores: np.ndarray, cells: np.ndarray, learned: int) -> tuple[float, float]:
    """AUROC for the rarest 5% of the states that follow the first `learned`, and rank correlation with rarity."""
    counts = np.bincount(cells[:learned], minlength=cells.max() + 1)[cells[learned:][: len(scores)]]
    flat = np.ptp(scores) == 0 or np.ptp(counts) == 0
    return auroc(scores, counts <= np.quantile(counts, RARE)), 0.0 if flat else np.corrcoef(
        ranks(scores), ranks(-counts)
    )[0, 1]


def held_out_region(cells: np.ndarray) -> np.ndarray:
    """The second most visited room if it has enough visits, or else the tenth of the visits furthest in x."""
    rooms, visits = np.unique(cells[:, 0], return_counts=True)
    if len(rooms) > 1 and np.sort(visits)[-2] >= 200:
        return cells[:, 0] == rooms[np.argsort(visits)[-2]]
    return cells[:, 1] >= np.quantile(cells[:, 1], 0.9)


def holding_out(core: Bonus, play: Play, steps: int, rng: np.random.Generator) -> tuple[float, float, float]:
    """AUROC for a region that the core never saw, and the bonus's lead there before and after it is visited."""
    features, inside = play.features[:steps], held_out_region(play.cells[:steps])
    # Each side keeps some states back, so that neither is scored on what was learned.
    tested = np.arange(steps) % 4 == 0
    core.observe(features[~inside & ~tested])

    def lead() -> tuple[float, float]:
        scores, there = core.score(features[tested]), inside[tested]
        return auroc(scores, there), scores[there].mean() - scores[~there].mean()

    separation, before = lead()
    core.observe(rng.choice(features[inside & ~tested], REVISITS))
    return separation, before, lead()[1]


def bonus_map(scores: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Rows of room, x, y, and the mean percentile of the bonus in that cell."""
    distinct, places = np.unique(cells, axis=0, return_inverse=True)
    percentiles = 100 * ranks(scores) / len(scores)
    return np.column_stack((distinct, np.bincount(places.ravel(), percentiles) / np.bincount(places.ravel())))


def _variant(label: str) -> tuple[str, dict[str, Any]]:
    return VARIANTS.get(standard_bonus(label), (standard_bonus(label), {}))


def _require_lone_scores(env_id: str, label: str) -> None:
    """Raises before the play, which takes minutes."""
    name, options = _variant(label)
    features = play_randomly(env_id, name, 1, 0).features
    core = find_bonus(name).build(features.shape[1], Discrete(2), **options)
    try:
        core.score(features)
    except InputError as error:
        raise InputError(f"{label} cannot score a state apart from its step. Judge it with gaex compare.") from error


def measure(
    env_ids: Sequence[str],
    bonuses: Sequence[str],
    steps: Sequence[int],
    scored: int,
    seeds: Sequence[int],
    play_seed: int,
    cache: Path,
    pictures: Path | None,
) -> str:
    """The table of `gaex novelty`, whose help explains the arguments."""
    if not (env_ids and bonuses and steps and seeds):
        raise InputError("--env-ids, --bonuses, --steps and --seeds each need at least one value")
    for seed in (play_seed, *seeds):
        require_count("A seed", seed, 0)
    for env_id, label in itertools.product(env_ids, bonuses):
        _require_lone_scores(env_id, label)
    marks = sorted(require_count("--steps", mark, 100) for mark in steps)
    headings = [f"{measure}@{mark:,}" for mark in marks for measure in ("AUROC", "rank")]
    rows = [("environment", "bonus", *headings, "unseen AUROC", "unseen lead", "lead once seen")]
    for env_id in env_ids:
        maps = {}
        for label in bonuses:
            name, options = _variant(label)
            play = cached_play(env_id, name, marks[-1] + require_count("--scored", scored, 100), play_seed, cache)
            cells, figures = cell_numbers(play.cells), []
            for seed in seeds:
                core = find_bonus(name).build(play.features.shape[1], None, seed=seed, **options)
                fresh = deepcopy(core)
                measures: list[Any] = []
                for start, mark in zip([0, *marks], marks, strict=False):
                    core.observe(play.features[start:mark])
                    scores = core.score(play.features[mark : mark + scored])
                    measures += ranking(scores, cells, mark)
                figures.append([*measures, *holding_out(fresh, play, marks[0], np.random.default_rng(seed))])
            *ratios, before, after = np.mean(figures, axis=0)
            rows.append((env_id, label, *(f"{ratio:.3f}" for ratio in ratios), f"{before:.2g}", f"{after:.2g}"))
            late = slice(marks[-1], None)
            maps["true rarity"] = bonus_map(-np.bincount(cells)[cells[late]], play.cells[late])
            maps[label] = bonus_map(scores, play.cells[late])
        if pictures:
            pictures.mkdir(parents=True, exist_ok=True)
            figure = room_maps(maps, f"{env_id}, after {marks[-1]:,} steps", "percentile", {}, logarithmic=False)
            figure.savefig(pictures / f"{re.sub(r'[^A-Za-z0-9]', '-', env_id)}.png", dpi=80)
    return text_table(rows)
