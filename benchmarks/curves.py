"""Keeping a sweep's learning curves as a small table, and drawing them again without the runs.

python benchmarks/curves.py keep runs/lean benchmarks/lean.csv
python benchmarks/curves.py draw benchmarks/lean.csv docs/lean.png --games Venture MontezumaRevenge
"""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

from gaex._core.checks import require_choice
from gaex._core.commands import brief_errors
from gaex.envs.by_name import frames_per_step
from gaex.experiments.figures import line_styles
from gaex.experiments.records import WINDOW, find_runs

Curves = dict[tuple[str, str, int], list[tuple[float, float]]]  # frames and scores, by game, bonus and seed
POINTS = 24
LABELS = {
    "scene-count": "scene count (the default)",
    "gaex": "GAEX bonus",
    "constant": "constant bonus",
    "none": "no bonus",
}


def read(table: Path) -> Curves:
    curves: Curves = defaultdict(list)
    with table.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            curves[row["game"], row["bonus"], int(row["seed"])].append((float(row["frames"]), float(row["score"])))
    return curves


def keep(runs: Path, table: Path, /) -> None:
    """Adds each finished run's score, the mean of its last 100 games, at evenly spaced frames.

    The table keeps its other runs, so a sweep can be done in parts.
    """
    curves = read(table) if table.exists() else {}
    for record in find_runs([runs]):
        if record.finished:
            game, bonus, seed, total = (record.config[name] for name in ("env_id", "bonus", "seed", "total_timesteps"))
            steps = np.linspace(0, total, POINTS + 1)[1:]
            points = zip(steps * frames_per_step(game), record.running_mean("return", steps), strict=True)
            curves[game, bonus, seed] = [(frames, score) for frames, score in points if np.isfinite(score)]
    with table.open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(("game", "bonus", "seed", "frames", "score"))
        for run, curve in sorted(curves.items()):
            rows.writerows((*run, f"{frames:.0f}", f"{score:.5g}") for frames, score in curve)


def draw(table: Path, picture: Path, /, games: tuple[str, ...] = ()) -> None:
    """Draws a panel for each game, or for those named, with a line for each run."""
    curves = read(table)
    known = sorted({game for game, _, _ in curves})
    games, styles = games or tuple(known), line_styles(bonus for _, bonus, _ in curves)
    figure, lines = Figure((4.4 * len(games), 3.4), layout="constrained"), {}
    for axes, game in zip(figure.subplots(1, len(games), squeeze=False)[0], games, strict=True):
        require_choice("game", game, known)
        axes.set(title=game, xlabel="frames, in millions", ylabel=f"mean score of the last {WINDOW} games")
        axes.grid(alpha=0.3)
        for (played, bonus, _), curve in curves.items():
            if played == game:
                frames, scores = np.array(sorted(curve)).T
                (lines[LABELS.get(bonus, bonus)],) = axes.plot(frames / 1e6, scores, **styles[bonus])
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=len(lines), frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    with brief_errors():
        tyro.extras.subcommand_cli_from_dict({"keep": keep, "draw": draw})
