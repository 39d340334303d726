"""No ordinary handling of a run's folder loses a log or changes a score."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex

import gaex
from gaex.cli import main
from gaex.experiments.evaluate import evaluate
from gaex.experiments.records import find_runs, group_runs
from gaex.experiments.report import summary_row
from gaex.runs.checkpoints import load_checkpoint
from gaex.training import Run, make_optimizer
from test_reports import fake_run
from test_resume import CHAIN, contents, episodes
from test_training import TINY_PPO, train, weights


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    train(dqn_gaex_chain, folder / "run", f"{CHAIN} --total-timesteps 2400")
    shutil.copytree(folder / "run", folder / "longer")
    train(dqn_gaex_chain, folder / "longer", "--resume --total-timesteps 2500")
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original / "run", tmp_path / "run")


def table(folder):
    return [summary_row(group) for group in group_runs(find_runs([folder]))]


def saved_again(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue().encode(encoding)


SPREADSHEETS = {
    "CRLF": lambda rows: saved_again(rows, lineterminator="\r\n"),
    "CR": lambda rows: saved_again(rows, lineterminator="\r"),
    "BOM": lambda rows: saved_again(rows, "utf-8-sig"),
    "quoted": lambda rows: saved_again(rows, quoting=csv.QUOTE_ALL),
    "tabs": lambda rows: saved_again(rows, delimiter="\t"),
    "decimal commas": lambda rows: saved_again([[x.replace(".", ",") for x in row] for row in rows], delimiter=";"),
    "newest first": lambda rows: saved_again([rows[0], *rows[:0:-1]]),
    "sorted by score": lambda rows: saved_again([rows[0], *sorted(rows[1:], key=lambda row: row[1])]),
    "another header": lambda rows: saved_again([[f" {name.title()}" for name in rows[0]], *rows[1:]]),
    "other column order": lambda rows: saved_again([row[::-1] for row in rows]),
    "no last newline": lambda rows: saved_again(rows).rstrip(),
    "empty rows": lambda rows: saved_again([*rows, [], [""] * len(rows[0])]),
}


def edit(run, change):
    with (run / "episodes.csv").open() as file:
        edited = change(list(csv.reader(file)))
    (run / "episodes.csv").write_bytes(edited)


@pytest.mark.parametrize("way", SPREADSHEETS)
def test_a_log_that_was_saved_again_reports_and_resumes_alike(original, run, way):
    edit(run, SPREADSHEETS[way])
    assert table(run) == table(original / "run")
    train(dqn_gaex_chain, run, "--resume --total-timesteps 2500")
    assert episodes(run) == episodes(original / "longer")


def test_a_column_of_notes_survives(original, run):
    edit(run, lambda rows: saved_again([["Note", *rows[0]], *(["très bien, 1.5", *row] for row in rows[1:])], "cp1252"))
    assert table(run) == table(original / "run")
    main(["train", "dqn_gaex_chain", "--resume", "--total-timesteps", "2500", "--run-dir", str(run)])
    assert episodes(run).count("très bien, 1.5".encode("cp1252")) == 120 and table(run) == table(original / "longer")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: saved_again(rows, "utf-16"), "UTF-8"),
        (lambda rows: saved_again([*rows[:-1], ["2.400", *rows[-1][1:]]], delimiter=";"), "'2.400' as its step"),
        (lambda rows: saved_again(rows[1:]), "column named 'step'"),
        (lambda rows: saved_again([*rows, ["mean", "3"]]), "row 122 has 'mean' as its step"),
    ],
)
def test_a_log_that_cannot_be_read_names_the_cause(run, change, words):
    edit(run, change)
    with pytest.raises(gaex.InputError, match=words):
        table(run)


def edit_config(run, **changes):
    (run / "config.json").write_text(json.dumps(json.loads((run / "config.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("handle", "total", "words"),
    [
        (lambda run: (run / "checkpoint.gaex").unlink(), 3000, "no checkpoint.gaex"),
        (lambda run: [(run / name).unlink() for name in ("checkpoint.gaex", "finished")], 3000, "no checkpoint.gaex"),
        (lambda run: (run / "episodes.csv").unlink(), 3000, "lost rows"),
        (lambda run: edit(run, lambda rows: saved_again(rows[:-1])), 3000, "lost rows"),
        (lambda run: edit_config(run, beta=9), 3000, "edited.*beta is None there and 9 here"),
        (lambda run: None, 100, "is at step 2400"),
    ],
)
def test_a_refused_resume_changes_nothing(run, handle, total, words):
    handle(run)
    before = contents(run)
    with pytest.raises(gaex.InputError, match=words):
        train(dqn_gaex_chain, run, f"--resume --total-timesteps {total}")
    assert contents(run) == before


def test_rows_after_the_checkpoint_are_set_aside(original, run):
    shutil.copy(original / "longer/episodes.csv", run)
    train(dqn_gaex_chain, run, "--resume")
    undone = (run / "episodes-undone.csv").read_bytes().partition(b"\n")[2]
    assert episodes(run) == episodes(original / "run") and episodes(run) + undone == episodes(original / "longer")


def test_tensors_and_plain_data_among_the_parts_are_restored(tmp_path):
    def parts(value):
        tensor = torch.full((2,), value, requires_grad=True)
        return {
            "tensor": tensor,
            "array": np.full(2, value),
            "list": [value],
            "dict": {"a": value, "b": 2 * tensor.detach()},
        }

    def run_with(parts, *flags):
        args = dqn_gaex_chain.Args.parse(["--run-dir", str(tmp_path), *flags])
        with Run(args, "dqn_gaex_chain.py", gaex.Constant(1), **parts):
            pass

    run_with(parts(1.0))
    restored = parts(0.0)
    inner = restored["dict"]["b"]
    run_with(restored, "--resume")
    assert repr(restored) == repr(parts(1.0)) and restored["dict"]["b"] is inner
    with pytest.raises(gaex.InputError, match="count is a int, which cannot be restored"):
        run_with({"count": 3}, "--resume")


def test_a_sweep_names_a_default_that_has_changed(tmp_path, monkeypatch):
    (tmp_path / "grid.toml").write_text('script = "dqn_gaex_chain"\n[flags]\ntotal_timesteps = 100')
    command = ["sweep", str(tmp_path / "grid.toml"), "--out", str(tmp_path / "out"), "--dry-run"]
    train(dqn_gaex_chain, tmp_path / "out/ChainMDP,gaex,fast/seed-1", "--total-timesteps 100")
    main(command)
    monkeypatch.setitem(dqn_gaex_chain.PRESETS["fast"], "batch_size", 64)
    with pytest.raises(SystemExit, match="batch_size is 128 there and 64 here"):
        main(command[:-1])


def test_a_report_counts_each_real_seed_once_and_does_not_mix_lengths(tmp_path):
    def add(name, scores, seed, total=200, finished=True, **more):
        fake_run(tmp_path / name, scores, **{"seed": seed, "total_timesteps": total, "id": name} | more)
        if finished:
            (tmp_path / name / "finished").touch()

    for seed in (1, 2, 3):
        add(f"seed {seed}", np.repeat([0, seed], 100), seed)
    (expected,) = table(tmp_path)
    add("a backup", np.zeros(50), 1, total=50, id="seed 1")
    add("b again", np.repeat([0, 2], 100), 2)
    add("trial", np.zeros(20), 1, total=20)
    add("u stopped", np.zeros(20), 4, finished=False)
    add("v no episodes", [], 5)
    full, trial, stopped, empty = sorted(table(tmp_path), key=lambda row: (row[2] != "3", row[3] == "-", row[1]))
    assert full[2:] == expected[2:] and expected[2:] == ("3", "200", "2", "2", "1 2 3")
    assert (trial[1:3], stopped[2], empty[4]) == (
        ("gaex, total_timesteps=20", "1"),
        "1 (unfinished)",
        "no game has ended",
    )


@pytest.mark.parametrize(
    ("script", "flags"), [(dqn_gaex_chain, "--log-every 100000"), (ppo_gaex, f"--env-id Pendulum-v1 {TINY_PPO}")]
)
def test_a_run_that_diverges_stops_and_keeps_a_good_checkpoint(tmp_path, script, flags):
    with pytest.raises(gaex.InputError, match="diverged"):
        train(script, tmp_path, f"{flags} --learning-rate 1e9 --total-timesteps 3000")
    assert weights(tmp_path).isfinite().all() and not (tmp_path / "finished").exists()


def test_an_episode_that_never_ends_is_cut(tmp_path, capsys):
    flags = "--env-id CliffWalking-v1 --epsilon-start 0 --buffer-size 301 --total-timesteps 1e3"
    rows = train(dqn_gaex_chain, tmp_path, flags)
    assert [(row["length"], row["cut"]) for row in rows] == [("300", "1")] * 3
    assert load_checkpoint(tmp_path)["step"] == 1000 and table(tmp_path)[0][2] == "1 (3 games were cut)"
    assert evaluate(tmp_path, 2, max_steps=50).max() <= -50
    output = capsys.readouterr()
    assert "cut after 100 steps" in output.err and "2 of 2 games were cut at 50 steps" in output.out


@pytest.mark.parametrize(
    ("script", "flags", "words"),
    [
        (dqn_gaex, "--bonus simhash --recipe paper", "--recipe is for the GAN bonuses"),
        (dqn_gaex, "--bonus rnd --discriminator-every 5", "--discriminator-every is for"),
        (dqn_gaex, "--mario-actions right", "is for Mario"),
        (dqn_gaex, "--extrinsic-weight 0 --reward-share 0.5", "--reward-share is for an --extrinsic-weight"),
        (dqn_gaex, "--bonus-share 0 --bonus-span 5", "--bonus-span is for a --bonus-share"),
        (dqn_gaex, "--env-id SuperMarioBros --max-frames 99", "is for Atari"),
        (dqn_gaex, "--num-envs 1000000", "--num-envs .* to 4096"),
        (dqn_gaex, "--batch-size 1e8", "--batch-size .* to 65536"),
        (dqn_gaex_chain, "--env-id CartPole-v1 --shuffle-actions", "is for ChainMDP"),
        (dqn_gaex_chain, "--bonus count --bonus-options state_action=maybe", "takes true or false"),
        (ppo_gaex, "--sticky-actions 0.25", "is for Atari"),
        (ppo_gaex, "--num-steps 100000000", "a rollout holds at most"),
    ],
)
def test_flags_that_would_be_ignored_or_hang_are_refused(script, flags, words):
    with pytest.raises(gaex.InputError, match=words):
        script.Args.parse(flags.split())


class Mine(gaex.GAEX):
    pass


def test_flags_reach_the_bonus():
    def bonus(flags):
        return dqn_gaex_chain.Args.parse(flags.split()).make_bonus(3, None)

    assert [
        bonus(f"--bonus count --bonus-options state_action={word}").state_action for word in ("no", "0", "Yes")
    ] == [
        False,
        False,
        True,
    ]
    assert bonus("--bonus test_run_folders:Mine --recipe paper").settings["recipe"] == "paper"
    assert bonus("--bonus simhash --bonus-options exact-cells=1e3").counts.exact_cells == 1000
    with pytest.raises(gaex.InputError, match="Did you mean 'adam'"):
        make_optimizer("adamw", torch.nn.Linear(1, 1), 0.1, 0.1)
