import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gaex.runs.plan import read_plan
from gaex.runs.scripts import find_script
from test_resume import wait_for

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
    assert all(
        job.folder.parents[1] == tmp_path / "out" for job in plan_of(tmp_path, GRID + 'env_id = "../../a:b-v0"').jobs
    )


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


def test_a_node_dies_in_mid_run(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only
    from ray.cluster_utils import Cluster

    for name, value in {"period_ms": 500, "initial_delay_ms": 0, "failure_threshold": 4}.items():
        monkeypatch.setenv(f"RAY_health_check_{name}", str(value))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    options = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=options | {"include_dashboard": False})
    doomed = cluster.add_node(**options)
    grid = GRID.replace('["gaex", "none"]', '"gaex"').replace("1000", "60000") + "checkpoint_minutes = 0.005"
    sweep = subprocess.Popen(sweep_command(tmp_path, grid, "--address", cluster.address))
    try:
        wait_for(lambda: len(list(tmp_path.glob("out/*/*/checkpoint.gaex"))) == 2)
        raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)
        for process in (*raylet.children(recursive=True), raylet):
            process.kill()
        assert sweep.wait(timeout=240) == 0
    finally:
        sweep.kill()
        cluster.shutdown()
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
