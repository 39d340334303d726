import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

from gaex.cli import main
from gaex.experiments import local
from gaex.experiments.plan import read_plan
from gaex.experiments.scripts import find_script
from gaex.runs.checkpoints import load_checkpoint
from waiting import wait_for

EXPERIMENTS = sorted(Path(__file__).parents[1].glob("benchmarks/*.toml"))
GRID = """
script = "dqn_gaex_chain"

[flags]
chain_length = 12
total_timesteps = 1000
bonus = ["gaex", "none"]
seed = [1, 2]
"""


def plan_of(tmp_path, text):
    path = tmp_path / "grid.toml"
    path.write_bytes(text.encode())
    return read_plan(path, tmp_path / "out")


def test_lists_are_axes_and_variants_add_runs(tmp_path):
    variants = '[[variants]]\n[[variants]]\nbonus = "simhash"\nbonus_options = ["bits=8"]\npreset = "paper"\n'
    jobs = plan_of(tmp_path, GRID + variants).jobs
    settings = [(job.settings["bonus"], job.settings["seed"], job.settings["batch_size"]) for job in jobs]
    assert settings == [
        (bonus, seed, size) for bonus, size in (("gaex", 128), ("none", 128), ("simhash", 300)) for seed in (1, 2)
    ]
    assert jobs[-1].settings["bonus_options"] == ("bits=8",) and len({job.folder for job in jobs}) == 6
    odd_name = GRID.replace("chain_length = 12", 'env_id = "../../a:b-v0"')
    assert all(job.folder.parents[1] == tmp_path / "out" for job in plan_of(tmp_path, odd_name).jobs)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GRID.replace("\n", "\r\n"),
        GRID.replace(" = ", "\t=\t").replace("\n", "  # é\n").rstrip(),
        GRID.replace('"', "'").replace("2]", "\n2,\n]"),
        GRID.replace("chain_length", "chain-length").replace("total_timesteps = 1000", "--total-timesteps = 1e3"),
        GRID.replace("dqn_gaex_chain", "agents/dqn_gaex_chain.py").replace("[1, 2]", "[1, 2, 1]"),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert [job.settings for job in plan_of(tmp_path, text).jobs] == [
        job.settings for job in plan_of(tmp_path, GRID).jobs
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GRID.replace("script", "scirpt"), "Did you mean 'script'"),
        (GRID.replace("chain_length", "chain_lenght"), "Did you mean 'chain_length'"),
        (GRID.replace('"none"', '"nome"'), "Did you mean 'none'"),
        (GRID.replace("dqn_gaex_chain", "dqn_chain"), "Did you mean"),
        (GRID.replace("12", '"12"'), "whole number"),
        (GRID.replace("[1, 2]", "[]"), "no values"),
        (GRID.replace("[1, 2]", str(list(range(6000)))), "more than 10,000"),
        (GRID.replace("1000", "[1000, 2000]"), "would share"),
        (GRID + 'preset = "papr"', "Did you mean 'paper'"),
        (GRID + "gamma = 1.5", "--gamma"),
        (GRID + "gamma = 0,9", "line 9"),
        ('script = "dqn_gaex"\n[flags]\nenv_id = "Ventrue"', "Did you mean 'Venture'"),
        ('script = "ppo_gaex"\n[flags]\nenv_id = "CartPol-v1"', "Did you mean"),
    ],
)
def test_mistakes_are_reported_before_anything_starts(tmp_path, text, words):
    with pytest.raises(ValueError, match=rf"grid\.toml: .*{words}"):
        plan_of(tmp_path, text)
    assert not (tmp_path / "out").exists()


def sweep_command(tmp_path, text, *more):
    (tmp_path / "grid.toml").write_text(text)
    return [sys.executable, "-m", "gaex", "sweep", tmp_path / "grid.toml", "--out", tmp_path / "out", *more]


def test_a_failure_spares_the_rest_and_a_second_sweep_skips_them(tmp_path):
    broken = GRID + '[[variants]]\n[[variants]]\nbonus = "rnd"\nseed = 1\nbonus_options = "train_every=0"\n'
    first = subprocess.run(sweep_command(tmp_path, broken), capture_output=True, text=True)
    assert first.returncode == 1 and "1 of 5 runs failed" in first.stderr and "train_every must be" in first.stderr
    assert "Chain, N=12" in first.stdout and (tmp_path / "out/report/report.html").exists()
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*/*/checkpoint.gaex")}
    second = subprocess.run(sweep_command(tmp_path, GRID), capture_output=True, text=True, check=True)
    assert "4 runs: 4 finished" in second.stderr and len(written) == 4
    assert written == {path: path.stat().st_mtime_ns for path in written}


SPY = """
import json, os, signal, sys
from dataclasses import dataclass
from pathlib import Path
from gaex.agents import dqn_gaex_chain

@dataclass
class Args(dqn_gaex_chain.Args):
    pass

def train(args):
    seen = {"process": os.getpid(), "gpus": os.environ["CUDA_VISIBLE_DEVICES"], "ray": "ray" in sys.modules}
    with Path(args.run_dir).with_name("starts").open("a") as file:
        print(json.dumps(seen | {"threads": args.threads}), file=file)
    if args.bonus == "none":
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_each_run_has_a_fresh_process_and_one_that_keeps_dying_is_given_up(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)  # importing it would raise
    (tmp_path / "spy.py").write_text(SPY)
    grid = 'script = "spy.py"\n[[variants]]\nseed = [1, 2]\n[[variants]]\nbonus = "none"\n'
    with pytest.raises(SystemExit, match="1 of 3 runs failed"):
        main(list(map(str, sweep_command(tmp_path, grid)[3:])))
    assert "died 4 times, last with exit code -9" in capsys.readouterr().err
    starts = [json.loads(line) for path in tmp_path.glob("out/*/starts") for line in path.read_text().splitlines()]
    assert len({start.pop("process") for start in starts} - {os.getpid()}) == 6
    assert starts == [{"gpus": "", "ray": False, "threads": 1}] * 6


@pytest.mark.parametrize(
    ("cpus", "gpus", "visible", "expected"),
    [
        (3, 0, None, ["", ""]),
        (1, 1, None, ["0", "1"]),
        (1, 0.3, "5,7", ["5", "7"] * 3),
        (2.5, 0.25, None, ["0", "1", "0"]),
    ],
)
def test_runs_share_the_cores_and_the_gpus(monkeypatch, cpus, gpus, visible, expected):
    monkeypatch.setattr(local, "usable_cores", lambda: 8)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    assert local.places(cpus, gpus) == expected


@pytest.mark.parametrize(
    ("flags", "words"), [("--cpus 9999", "9999 CPUs"), ("--gpus 1", "1 GPUs"), ("--address local", "Leave it out")]
)
def test_a_sweep_that_cannot_be_placed_is_refused(tmp_path, monkeypatch, flags, words):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SystemExit, match=words):
        main(list(map(str, sweep_command(tmp_path, GRID, *flags.split())[3:])))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_sweep_that_is_stopped_leaves_its_runs_saved_and_no_process(tmp_path, number):
    grid = GRID.replace('["gaex", "none"]', '"gaex"').replace("[1, 2]", "1").replace("1000", "100_000_000")
    sweep = subprocess.Popen(sweep_command(tmp_path, grid))
    wait_for(lambda: list(tmp_path.glob("out/*/*/coverage.csv")))
    workers = psutil.Process(sweep.pid).children()
    sweep.send_signal(number)
    sweep.wait(timeout=60)
    wait_for(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))
    (run,) = tmp_path.glob("out/*/seed-1")
    assert load_checkpoint(run)["step"] >= 500 and not (run / "finished").exists()


def test_a_node_dies_in_mid_run(tmp_path):
    own_network = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*own_network, "true"]).returncode:
        pytest.skip("Ray is started only in a network namespace, and none can be made here")
    grid = GRID.replace('["gaex", "none"]', '"gaex"').replace("1000", "60000") + "checkpoint_minutes = 0.005"
    nodes = [sys.executable, Path(__file__).with_name("two_nodes.py"), tmp_path]
    subprocess.run([*own_network, *nodes, *sweep_command(tmp_path, grid)], check=True)
    assert sum("Resuming" in log.read_text() for log in tmp_path.glob("out/*/*.log")) == 1
    for episodes in tmp_path.glob("out/*/*/episodes.csv"):
        steps = [int(line.split(",")[0]) for line in episodes.read_text().splitlines()[1:]]
        assert steps == list(range(20, 60_001, 20))


@pytest.mark.parametrize("path", EXPERIMENTS, ids=lambda path: path.stem)
def test_each_experiment_starts(path, tmp_path):
    """Every file is checked whole, and its first and last settings train briefly."""
    jobs = read_plan(path, tmp_path).jobs
    small = {"total_timesteps": 64, "num_envs": 2, "buffer_size": 2000, "learning_starts": 8, "batch_size": 4}
    small |= {"train_every": 16, "num_steps": 16, "resume": False, "threads": 1}
    for job in (jobs[0], jobs[-1]):
        script = find_script(job.script)
        script.train(script.Args.from_config(job.settings | small))
        assert (job.folder / "finished").exists()
        assert json.loads((job.folder / "config.json").read_text())["bonus"] == job.settings["bonus"]
