"""`gaex evaluate` and `gaex report`."""

import json
from html.parser import HTMLParser

import imageio_ffmpeg
import numpy as np
import pytest
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex

from gaex.cli import main
from gaex.experiments.evaluate import evaluate
from gaex.experiments.intervals import bootstrap_interval
from gaex.experiments.records import find_runs, group_runs
from gaex.experiments.report import summary_row
from test_training import TINY_DQN, TINY_PPO, train


def test_evaluation_scores_the_trained_policy_and_changes_nothing(tmp_path, capsys):
    train(dqn_gaex_chain, tmp_path, "--chain-length 4 --total-timesteps 4000")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    main(["evaluate", str(tmp_path), "--episodes", "5"])
    assert "5 games, with its 95% interval: 10 [10, 10]" in capsys.readouterr().out
    assert evaluate(tmp_path, 5, epsilon=1.0).mean() < 5
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_evaluation_plays_whole_games_and_films_the_first(tmp_path):
    train(dqn_gaex, tmp_path, f"--env-id SpaceInvaders --total-timesteps 200 --preset paper {TINY_DQN}")
    scores = evaluate(tmp_path, 2, epsilon=1.0, video=tmp_path / "film.mp4")
    assert (scores % 5 == 0).all() and (scores > 0).all()
    about, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "film.mp4"))
    assert about["size"][0] > about["size"][1] and len(frames) > 250 and len(set(frames)) > 250


def test_evaluation_seeds(tmp_path):
    train(ppo_gaex, tmp_path, f"--env-id Pendulum-v1 --total-timesteps 64 {TINY_PPO}")
    first, again, other = (evaluate(tmp_path, 3, seed).tolist() for seed in (0, 0, 1))
    assert first == again and len({*first, *other}) == 6


def fake_run(folder, scores, tail="", **config):
    folder.mkdir(parents=True)
    usual = {"format": 4, "env_id": "Game", "bonus": "gaex", "episodic": True}
    (folder / "config.json").write_text(json.dumps(usual | config))
    rows = "".join(f"{step},{score},1,\n" for step, score in enumerate(scores, 1))
    (folder / "episodes.csv").write_text("step,return,length,cells\n" + rows + tail)


def test_the_papers_statistic_is_the_best_mean_and_not_the_mean_best(tmp_path):
    fake_run(tmp_path / "a", np.repeat([9, 1, 0, 2], 100), seed=1)
    fake_run(tmp_path / "b", np.repeat([0, 1, 10, 4, 50], 100), tail="501,7", seed=2)
    (group,) = group_runs(find_runs([tmp_path, tmp_path / "a"]))
    assert summary_row(group) == ("Game", "gaex", "2 (unfinished)", "400", "3", "5", "2 4")


def test_groups_are_named_by_what_sets_them_apart(tmp_path):
    for name, config in enumerate([{"beta": 1, "seed": 1}, {"beta": 1, "seed": 2}, {"beta": 2}, {"bonus": "none"}]):
        fake_run(tmp_path / str(name), [1], **{"beta": None, "gamma": 0.9} | config)
    groups = group_runs(find_runs([tmp_path]))
    assert [(g.label, len(g.records)) for g in groups] == [("gaex, beta=1", 2), ("gaex, beta=2", 1), ("none", 1)]


def test_the_interval_covers_the_mean_about_as_often_as_it_says(rng):
    low, high = bootstrap_interval(rng.normal(size=(40, 1000)))
    assert 0.91 < ((low < 0) & (high > 0)).mean() < 0.97


def test_the_page_stands_alone_and_names_stay_text(tmp_path):
    name = '<script>alert("$x^{$")</script>&../../'
    fake_run(tmp_path / "odd", [1, 2], env_id=name, bonus=f"_{name}")
    fake_run(tmp_path / "just started", [])
    (tmp_path / "odd" / "coverage.csv").write_text("room,x,y,visits\n1,2,3,4\n5,1,1,9\n")
    main(["report", str(tmp_path)])

    class Page(HTMLParser):
        tags, texts = [], []

        def handle_starttag(self, tag, attributes):
            self.tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            self.texts.append(data)

    Page().feed((tmp_path / "report" / "report.html").read_text())
    images = [attributes["src"] for tag, attributes in Page.tags if tag == "img"]
    assert name in Page.texts and "no game has ended" in Page.texts and "script" not in dict(Page.tags)
    assert len(images) == len(list((tmp_path / "report").glob("*.png"))) == 3
    assert all(source.startswith("data:image/png") for source in images)


@pytest.mark.parametrize("command", ["report", "evaluate"])
def test_a_folder_that_is_no_run(tmp_path, command):
    with pytest.raises(SystemExit, match=f"error: .*{tmp_path}"):
        main([command, str(tmp_path)])
