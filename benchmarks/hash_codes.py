"""Which frames of a game share a code under the count paper's hashes, and what the autoencoder makes of them.

python benchmarks/hash_codes.py --picture codes.png
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import tyro
from matplotlib.figure import Figure

from gaex.bonuses.learned_hash import LearnedHash
from gaex.bonuses.parts.convolutional import as_images
from gaex.bonuses.registry import find_bonus
from gaex.experiments.formats import text_table
from gaex.experiments.novelty import cell_numbers, play_randomly
from gaex.features.images import PIXEL_SIDE

HASHES = ("pixel-simhash", "bass", "learned-hash")
COLUMNS = 8


def sharing(codes: np.ndarray, cells: np.ndarray) -> tuple[float, float, float, float]:
    """The share of frames that are alone in their code, and in the fullest code. Then, of the pairs of frames that
    share a code, the share in the same room, and in the same place."""

    def pairs(*keys: np.ndarray) -> float:
        sizes = pd.DataFrame(dict(enumerate(keys))).value_counts()
        return float((sizes * (sizes - 1)).sum())

    sizes, together = np.unique(codes, return_counts=True)[1], pairs(codes) or np.nan
    same_room, same_place = pairs(codes, cells[:, 0]), pairs(codes, cell_numbers(cells))
    return (sizes == 1).sum() / len(codes), sizes.max() / len(codes), same_room / together, same_place / together


def in_fullest_code(codes: np.ndarray) -> np.ndarray:
    distinct, sizes = np.unique(codes, return_counts=True)
    return np.flatnonzero(codes == distinct[sizes.argmax()])


def spaced(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, COLUMNS).astype(int)]


@torch.no_grad()
def reconstructed(core: LearnedHash, frames: np.ndarray) -> np.ndarray:
    """The likeliest grey level of each pixel, from the rounded code."""
    code = core.autoencoder.code(as_images(frames, core.device), core.bfloat16).round()
    return core.autoencoder.decoder(code).argmax(1).numpy(force=True)


def draw(strips: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(1.5 * COLUMNS, 1.8 * len(strips)), layout="constrained")
    for axes, (title, frames) in zip(figure.subplots(len(strips)), strips.items(), strict=True):
        axes.imshow(np.hstack(list(frames.reshape(-1, PIXEL_SIDE, PIXEL_SIDE))), cmap="gray")
        axes.set_title(title, loc="left")
        axes.set_axis_off()
    figure.savefig(path)


def main(
    env_id: str = "Venture", learned: int = 20_000, scored: int = 10_000, seed: int = 1, picture: Path | None = None
) -> None:
    """Each hash learns from `learned` steps of the same random play, and gives codes to the next `scored`."""
    plays = {name: play_randomly(env_id, name, learned + scored, seed) for name in ("pixel-simhash", "bass")}
    plays["learned-hash"] = plays["pixel-simhash"]
    frames, cells = plays["pixel-simhash"].features[learned:], plays["pixel-simhash"].cells[learned:]
    rows: list[tuple[str, ...]] = [("hash", "codes", "alone", "fullest", "same room", "same place", "seconds to learn")]
    strips = {}
    for name in HASHES:
        features = plays[name].features
        core = find_bonus(name).build(features.shape[1], seed=seed)
        start = time.perf_counter()
        core.observe(features[:learned])
        seconds = time.perf_counter() - start
        codes = core.encode(features[learned:])
        shares = (f"{share:.2f}" for share in sharing(codes, cells))
        rows.append((name, f"{len(np.unique(codes)):,}", *shares, f"{seconds:.1f}"))
        strips[f"{name}: its fullest code"] = spaced(frames[in_fullest_code(codes)])
        if isinstance(core, LearnedHash):
            strips |= {"frames": spaced(frames), "their reconstructions": reconstructed(core, spaced(frames))}
    print(text_table(rows))
    if picture:
        draw(strips, picture)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
