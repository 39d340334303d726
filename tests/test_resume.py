import csv
import errno
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex

from gaex._core import storage
from gaex.cli import main
from gaex.runs.checkpoints import load_checkpoint
from test_training import TINY_DQN, TINY_PPO, train, weights
from waiting import wait_for

CHAIN = "--chain-length 12 --shuffle-actions --buffer-size 900 --log-every 100"


def episodes(folder):
    return (folder / "episodes.csv").read_bytes()


def board_steps(folder, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return [event.step for event in EventAccumulator(str(folder), {"scalars": 0}).Reload().Scalars(tag)]


@pytest.mark.parametrize(
    "more", ["", "--bonus simhash", "--preset paper --learning-starts 500", "--env-id CartPole-v1"]
)
def test_an_extended_run_is_bit_identical_to_an_unbroken_one(tmp_path, more):
    flags = f"{more} --buffer-size 900 --log-every 100" if "--env-id" in more else f"{CHAIN} {more}"
    train(dqn_gaex_chain, tmp_path / "whole", f"{flags} --total-timesteps 3000")
    train(dqn_gaex_chain, tmp_path / "parts", f"{flags} --total-timesteps 300")
    for total in (1700, 3000, 3000):
        train(dqn_gaex_chain, tmp_path / "parts", f"--resume --total-timesteps {total}")
    assert episodes(tmp_path / "whole") == episodes(tmp_path / "parts")
    assert torch.equal(weights(tmp_path / "whole"), weights(tmp_path / "parts"))


def test_fifty_kills(tmp_path, rng):
    """Each process resumes, and is killed at a random moment, often while it writes a checkpoint."""
    context, folder = multiprocessing.get_context("forkserver"), tmp_path / "killed"
    folder.mkdir()
    flags = f"train dqn_gaex_chain {CHAIN} --total-timesteps 100000000 --checkpoint-minutes 0.0005 --resume"

    def config_time():
        return max((path.stat().st_mtime_ns for path in folder.glob("config.json")), default=0)

    def is_training(process, before):
        return config_time() > before or not process.is_alive()

    for kill in range(50):
        before = config_time()
        process = context.Process(target=main, args=([*flags.split(), "--run-dir", str(folder)],))
        process.start()
        if kill % 5 != 1:  # the others die while starting up
            wait_for(partial(is_training, process, before))
        time.sleep(rng.uniform(0, 0.25))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    reached = load_checkpoint(folder)["step"]
    assert reached > 1000
    time.sleep(1)  # TensorBoard orders its files by the second in which they were opened
    train(dqn_gaex_chain, folder, f"--resume --total-timesteps {reached + 500}")
    train(dqn_gaex_chain, tmp_path / "whole", f"{CHAIN} --total-timesteps {reached + 500}")
    assert episodes(folder) == episodes(tmp_path / "whole")
    assert torch.equal(weights(folder), weights(tmp_path / "whole"))
    charted, expected = (board_steps(path, "losses/td_loss") for path in (folder, tmp_path / "whole"))
    assert charted == sorted(set(charted)) and set(charted) <= set(expected) and charted[-5:] == expected[-5:]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_saves_and_leaves_no_process(tmp_path, number):
    command = [sys.executable, "-m", "gaex", "train", "dqn_gaex", "--env-id", "SuperMarioBros", *TINY_DQN.split()]
    process = subprocess.Popen([*command, "--run-dir", tmp_path], stderr=subprocess.PIPE, start_new_session=True)
    wait_for((tmp_path / "coverage.csv").exists)
    workers = psutil.Process(process.pid).children()
    with pytest.raises(ValueError, match="Another process"):
        train(dqn_gaex, tmp_path, "--resume")
    os.killpg(process.pid, number)
    message = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 128 + number and "--resume" in message and "Traceback" not in message
    assert load_checkpoint(tmp_path)["step"] > 40 and not (tmp_path / "finished").exists()
    assert len(workers) >= 2 and not psutil.wait_procs(workers, timeout=10)[1]


@pytest.mark.parametrize(("script", "tiny"), [(dqn_gaex, f"{TINY_DQN} --preset paper"), (ppo_gaex, TINY_PPO)])
def test_an_atari_run_carries_on(tmp_path, script, tiny):
    first = train(script, tmp_path, f"--env-id Breakout --total-timesteps 640 --bonus rnd {tiny}")
    before = load_checkpoint(tmp_path)
    later = train(script, tmp_path, "--resume --total-timesteps 768")
    after = load_checkpoint(tmp_path)
    assert first and later[: len(first)] == first and after["step"] == 768
    assert after["parts"]["optimizer"]["state"][0]["step"] == after["updates"] > before["updates"]
    assert after["parts"]["bonus"]["memory"]["added"] > before["parts"]["bonus"]["memory"]["added"] > 0
    if script is dqn_gaex:
        old, new = before["parts"]["replay"], after["parts"]["replay"]
        assert new["starts"][old["written"] + [0, 1000]].all()
        np.testing.assert_array_equal(new["actions"][:300], old["actions"][:300])


@pytest.fixture
def run(tmp_path):
    train(dqn_gaex_chain, tmp_path / "run", f"{CHAIN} --total-timesteps 1000")
    return tmp_path / "run"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock"}


def test_a_run_is_never_overwritten_or_mixed(run):
    before = contents(run)
    with pytest.raises(ValueError, match="already holds a run"):
        train(dqn_gaex_chain, run, CHAIN)
    with pytest.raises(ValueError, match=r"seed is 1 there and 2 here.*gamma is 0\.99 there and 0\.5 here"):
        train(dqn_gaex_chain, run, "--resume --seed 2 --gamma 0.5")
    with pytest.raises(ValueError, match="dqn_gaex_chain"):
        train(ppo_gaex, run, "--resume")
    with pytest.raises(ValueError, match="holds other files"):
        train(dqn_gaex_chain, run.parent, CHAIN)
    with pytest.raises(ValueError, match="no run to resume"):
        train(dqn_gaex_chain, run / "typo", "--resume")
    assert contents(run) == before


def test_damaged_and_foreign_checkpoints_are_refused_by_name(run, tmp_path):
    path, good = run / "checkpoint.gaex", (run / "checkpoint.gaex").read_bytes()
    train(dqn_gaex_chain, tmp_path / "other", f"{CHAIN} --total-timesteps 100")
    torch.save({"weights": torch.ones(3)}, tmp_path / "torch.pt")
    storage.save(tmp_path / "bonus", "bonus", {})
    flipped = bytearray(good)
    flipped[len(good) // 2] ^= 1
    others = [(tmp_path / name).read_bytes() for name in ("other/checkpoint.gaex", "torch.pt", "bonus")]
    for bad in (b"", good[: len(good) // 2], good[:-5], bytes(flipped), *others):
        path.write_bytes(bad)
        before = contents(run)
        with pytest.raises(ValueError, match=f"Cannot load {path}"):
            train(dqn_gaex_chain, run, "--resume")
        assert contents(run) == before


def test_a_full_disk_leaves_the_last_checkpoint(run, monkeypatch):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    good = (run / "checkpoint.gaex").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"checkpoint\.gaex.*No space.*intact"):
        patch.setattr(np.lib.format, "write_array", full)
        train(dqn_gaex_chain, run, "--resume --total-timesteps 2000")
    assert (run / "checkpoint.gaex").read_bytes() == good and not list(run.glob("*.partial"))
    rows = train(dqn_gaex_chain, run, "--resume")
    assert [int(row["step"]) for row in rows] == list(range(20, 2001, 20))


def test_a_moved_run_resumes_where_it_now_is(run, tmp_path):
    shutil.move(run, tmp_path / "moved")
    assert len(train(dqn_gaex_chain, tmp_path / "moved", "--resume --total-timesteps 1200")) == 60
    assert not run.exists()


def test_tracking_offline(tmp_path):
    command = [sys.executable, "-m", "gaex", "train", "dqn_gaex_chain", *CHAIN.split(), "--total-timesteps", "1000"]
    homes = {name: str(tmp_path) for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR")}
    environment = os.environ | homes | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    subprocess.run([*command, "--track", "--run-dir", tmp_path / "run"], check=True, env=environment)
    (log,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    assert b"charts/episodic_return" in log.read_bytes() and b"chain_length" in log.read_bytes()
    with (tmp_path / "run/episodes.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 50
    assert json.loads((tmp_path / "run/config.json").read_text())["track"]
