"""Keeping a sweep's learning curves as a small table, and scoring and drawing them without the runs.

python benchmarks/curves.py keep runs/lean benchmarks/lean.csv
python benchmarks/curves.py scores benchmarks/lean.csv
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
from gaex.envs.mario import is_mario
from gaex.experiments.figures import line_styles
from gaex.experiments.formats import text_table
from gaex.experiments.names import task_name
from gaex.experiments.records import WINDOW, Record, find_runs

Curves = dict[tuple[str, str, int], list[tuple[float, float]]]  # frames and scores, by game, bonus and seed
POINTS = 80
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


def game_name(record: Record) -> str:
    """A game that is played without its rewards is another task."""
    return task_name(record.config) + ("" if record.config.get("extrinsic_weight", 1) else " without rewards")


def bonus_name(record: Record) -> str:
    """The GAN's published recipe, and its form with no episodic factor, are bonuses of their own."""
    bonus, recipe = record.config["bonus"], record.config.get("recipe", "default")
    if bonus != "gaex":
        return bonus
    if recipe != "default":
        return f"gaex, recipe={recipe}"
    return "gaex" if record.config.get("episodic", True) else "gaex, episodic=False"


def keep(runs: Path, table: Path, /) -> None:
    """Adds each finished run's score, the mean of its last 100 games, at evenly spaced frames from its 100th game on.

    The table keeps its other runs, so a sweep can be done in parts. Of two lengths of one run, it keeps the longer.
    In Mario, a game's score is the distance that it reached.
    """
    curves = read(table) if table.exists() else {}
    for record in find_runs([runs]):
        config, ends = record.config, record.columns["step"]
        if record.finished and len(ends) >= WINDOW:
            steps = np.linspace(0, config["total_timesteps"], POINTS + 1)[1:]
            steps = steps[steps >= ends[WINDOW - 1]]
            frames = steps * frames_per_step(config["env_id"])
            measure = "furthest" if is_mario(config["env_id"]) else "return"
            curve = list(zip(frames, record.running_mean(measure, steps), strict=True))
            run = game_name(record), bonus_name(record), config["seed"]
            curves[run] = max(curve, curves.get(run, []), key=lambda points: max(points, default=(0, 0))[0])
    with table.open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(("game", "bonus", "seed", "frames", "score"))
        for run, curve in sorted(curves.items()):
            rows.writerows((*run, f"{frames:.0f}", f"{score:.5g}") for frames, score in curve)


def scores(table: Path, /) -> None:
    """Prints the final scores of the seeds that have one length, and the paper's statistic: the peak of their mean."""
    groups: dict[tuple[str, str, float], dict[int, dict[float, float]]] = defaultdict(dict)
    for (game, bonus, seed), curve in sorted(read(table).items()):
        groups[game, bonus, max(curve)[0]][seed] = dict(curve)
    rows = [("game", "bonus", "frames", "seeds", "final scores", "best mean")]
    for (game, bonus, length), by_seed in groups.items():
        shared_frames = set.intersection(*map(set, by_seed.values()))
        best = max(np.mean([curve[frames] for curve in by_seed.values()]) for frames in shared_frames)
        finals = ", ".join(f"{curve[length]:g}" for curve in by_seed.values())
        rows.append((game, bonus, f"{length:,.0f}", ", ".join(map(str, by_seed)), finals, f"{best:.5g}"))
    print(text_table(rows))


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
        tyro.extras.subcommand_cli_from_dict({"keep": keep, "scores": scores, "draw": draw})
