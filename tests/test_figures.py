"""What a report writes for a paper: its figures, its tables and its statistics across tasks."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from gaex.agents import dqn_gaex
from scipy import stats

from gaex.envs.atari import AtariGame
from gaex.experiments import across_tasks, figures, formats
from gaex.experiments.maps import room_maps
from gaex.experiments.records import Record, find_runs, group_runs
from gaex.experiments.report import report, summary_row
from gaex.experiments.scenery import backdrops
from gaex.training.coverage import keep_screen
from test_reports import fake_run
from test_training import TINY_DQN, train


def groups_in(folder):
    return group_runs(find_runs([folder]))


def curves_of(groups, styles=None):
    styles = styles or figures.line_styles(group.method for group in groups)
    return figures.learning_curves([(group, figures.curve_tables(group)) for group in groups], styles).axes[0]


def test_every_figure_and_table_is_written_for_a_paper(tmp_path):
    for task, unit in (("Venture", 100), ("Acrobot-v1", 1)):
        for bonus, scores in (("gaex", (3, 4, 5)), ("=1+1", (1, 2, 3))):
            for seed, score in enumerate(scores):
                fake_run(tmp_path / f"{task}{bonus}{seed}", [unit * score] * 8, env_id=task, bonus=bonus, seed=seed)
    out = tmp_path / "report"
    assert "interquartile mean" in report([tmp_path], out)

    links = set(re.findall(r'href="([^"]+)"', (out / "report.html").read_text()))
    assert links == {path.name for path in out.iterdir()} - {"report.html"} and len(links) == 23
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in out.glob("*.svg"))
    assert all(b"/FontFile2" in path.read_bytes() for path in out.glob("*.pdf"))  # TrueType, not Type 3
    assert pd.read_csv(out / "scores.csv")["final_score"].tolist() == [2, 4, 200, 400]
    last = pd.read_csv(out / "2-Venture-curves.csv").groupby("setting").last()
    assert last[["step", "frames", "mean", "seed 2"]].to_dict("split")["data"] == [[8, 32, 200, 300], [8, 32, 400, 500]]
    assert last.index.tolist() == ["'=1+1, unfinished", "gaex, unfinished"]
    assert pd.read_csv(out / "iqm.csv")["iqm"].tolist() == pytest.approx([0.75, 0.25])
    (chance,) = pd.read_csv(out / "improvement.csv").itertuples()
    assert chance.setting == "gaex" and chance.low < chance.probability == pytest.approx(8.5 / 9)


def test_names_stay_text_in_latex_and_markdown():
    rows = [("name",), (r"\input{x} & 5% $a_b$ | [c](d) <e>" + "\n#",)]
    assert formats.latex_table(rows).splitlines()[5] == (
        r"\textbackslash{}input\{x\} \& 5\% \$a\_b\$ \textbar{} {[}c{]}(d) \textless{}e\textgreater{} \# \\"
    )
    assert formats.markdown_table(rows).splitlines()[2] == r"| \\input{x} \& 5% \$a\_b\$ \| [c]\(d) \<e\> # |"


def test_a_method_keeps_its_name_and_colour_on_every_task(tmp_path):
    runs = [("A-v0", "e3b", 1), ("A-v0", "rnd", 1), ("A-v0", "rnd", 2), ("B", "rnd", 2), ("B", "rnd", 1)]
    for number, (task, bonus, beta) in enumerate([*runs, ("B", "none", 1)]):
        fake_run(tmp_path / str(number), [1, 2], env_id=task, bonus=bonus, beta=beta)
    groups = groups_in(tmp_path)
    assert [group.method for group in groups] == ["e3b", "rnd", "rnd, beta=2", "rnd, beta=2", "rnd", "none"]
    styles = figures.line_styles(group.method for group in groups)
    first, second = curves_of(groups[:3], styles), curves_of(groups[3:], styles)
    colours = [line.get_color() for line in (*first.lines, *second.lines)]
    assert colours[1:3] == colours[4:2:-1] and len(set(colours)) == 4
    assert (first.get_xlabel(), second.get_xlabel()) == ("steps", "frames")


def test_a_noisy_task_is_not_a_method(tmp_path):
    for noise in (0, 0.1):
        fake_run(tmp_path / str(noise), [1], view_noise=noise)
    assert [(group.task, group.label) for group in groups_in(tmp_path)] == [
        ("Game", "gaex"),
        ("Game, view_noise=0.1", "gaex"),
    ]


@pytest.mark.parametrize(("seeds", "lines", "bands"), [(1, 1, 0), (4, 5, 0), (5, 1, 1)])
def test_few_seeds_are_lines_and_have_no_interval(tmp_path, seeds, lines, bands):
    for seed in range(seeds):
        fake_run(tmp_path / str(seed), [seed, seed], seed=seed)
    groups = groups_in(tmp_path)
    axes = curves_of(groups)
    assert (len(axes.lines), len(axes.collections), summary_row(groups[0])[4].count("[")) == (lines, bands, bands)


def test_one_lucky_first_game_is_not_the_best_mean(tmp_path):
    fake_run(tmp_path / "run", [100, *[0] * 199])
    assert summary_row(*groups_in(tmp_path))[5] == "1"


def test_the_bonus_is_joined_between_its_measurements():
    steps = np.arange(1.0, 31)
    record = Record(None, {}, {"step": steps, "bonus_std": np.repeat([3.0, 2, 0], 10)})
    assert record.curve("bonus_std", np.array([1, 6, 11, 16, 30])).tolist() == [3, 2.5, 2, 1, 0]


def test_the_statistics_agree_with_scipy(rng):
    ours, theirs = rng.integers(6, size=(2, 3, 8)).astype(float)
    assert across_tasks.interquartile_mean(ours)[0] == pytest.approx(stats.trim_mean(ours, 0.25, axis=None))
    wins = stats.mannwhitneyu(ours, theirs, axis=1).statistic.mean() / 64
    assert across_tasks.probability_of_improvement(ours, theirs)[0] == pytest.approx(wins)


def test_tasks_weigh_the_same_and_are_resampled_apart():
    assert across_tasks.interquartile_mean([np.zeros(3), np.ones(30)]) == pytest.approx((0.5, 0.5, 0.5))
    assert np.isnan(across_tasks.interquartile_mean([np.arange(2.0), np.ones(30)])[1:]).all()


def test_methods_are_compared_at_the_same_step_and_on_shared_tasks(tmp_path):
    for task in ("A-v0", "B-v0"):
        fake_run(tmp_path / f"{task} long", np.repeat([1, 9], 100), env_id=task)
        fake_run(tmp_path / f"{task} short", [2] * 100, env_id=task, bonus="rnd")
    fake_run(tmp_path / "once", [5] * 100, env_id="A-v0", bonus="e3b")
    scores = across_tasks.shared_scores(groups_in(tmp_path))
    assert across_tasks.interquartile_means(scores)[["setting", "iqm"]].values.tolist() == [["gaex", 0], ["rnd", 1]]
    assert across_tasks.improvements(scores).iloc[:, :4].values.tolist() == [["gaex", "rnd", 2, 0]]


@pytest.mark.parametrize(
    ("env_id", "shape", "wall", "floor"),
    [("MiniGrid-KeyCorridorS3R2-v0", (5, 7), (2, 2), (1, 3)), ("PointMaze_UMaze-v3", (5, 5), (2, 1), (2, 3))],
)
def test_a_maze_is_drawn_under_its_visits_and_is_not_stretched(env_id, shape, wall, floor):
    scenery = backdrops([Record(None, {"env_id": env_id}, {})])
    picture = scenery[0].picture
    assert picture.shape == shape and picture[wall] < 0.5 and picture[floor] == 1
    axes = room_maps({"gaex": np.array([[0, 3, 1, 9]])}, "", "", scenery).axes[0]
    assert axes.get_aspect() == 1 and list(axes.images[1].get_extent()) == [3, 4, 2, 1]


def test_the_players_cell_lies_over_the_player(tmp_path):
    game = AtariGame("MontezumaRevenge", 0, 0, 1000, screen=True)
    game.reset(seed=0)
    info = [game.step(game.get_action_meanings().index("DOWN")) for _ in range(10)][-1][4]
    keep_screen(tmp_path, 1, info["screen"])
    left, right, bottom, top = backdrops([Record(tmp_path, {"env_id": "MontezumaRevenge"}, {})])[1].edges
    row, column = np.argwhere((info["screen"][50:] == (200, 72, 72)).all(axis=2)).mean(axis=0)  # his red shirt
    place = np.interp(column, (0, 160), (left, right)), np.interp(50 + row, (0, 210), (top, bottom))
    assert np.floor(place).tolist() == info["cell"][1:].tolist()


def test_a_run_keeps_the_screen_of_its_room(tmp_path):
    train(dqn_gaex, tmp_path, f"--env-id Venture --total-timesteps 48 {TINY_DQN}")
    (screen,) = backdrops(find_runs([tmp_path])).values()
    assert screen.picture.shape == (210, 160) and screen.picture.std() > 0
