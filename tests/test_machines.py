"""Machines other than the one that runs the tests: containers with limits, and GPUs."""

import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex, sac_gaex

import gaex
from gaex._core import machine, optimizers, transfer
from gaex.training import Replay, make_optimizer, prepare_device, replay
from test_training import TINY_DQN, TINY_PPO, train

GROUPS = {
    "Slurm, with the limit on the job and not on its step": (
        "0::/job/step",
        {"job/memory.max": 9000, "job/memory.current": 5000, "job/memory.stat": "anon 4000\ninactive_file 1000"}
        | {"job/step/memory.max": "max", "job/step/memory.current": 1, "job/step/memory.stat": ""},
    ),
    "Docker, on the first version, which shows only its own group": (
        "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1",
        {"memory/memory.limit_in_bytes": 9000, "memory/memory.usage_in_bytes": 5000}
        | {"memory/memory.stat": "total_active_file 400\ntotal_inactive_file 600"},
    ),
}


def small_replay(capacity, device):
    return Replay(capacity, 1, np.zeros(93, np.uint8), np.zeros(()), depth=1, max_steps=1, device=torch.device(device))


@pytest.mark.parametrize("where", GROUPS)
def test_a_replay_beyond_a_containers_memory_is_refused(tmp_path, monkeypatch, where):
    own, files = GROUPS[where]
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n" if text else "")
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_ALL_GROUPS", tmp_path)
    assert machine.usable_memory() == 5000 and small_replay(40, "cpu").nbytes < 5000
    with pytest.raises(gaex.InputError, match="Lower --buffer-size to 35"):
        small_replay(50, "cpu")


def test_a_replay_that_does_not_fit_the_gpu_says_so(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (10, 10))
    assert small_replay(40, "cuda").home.type == "cpu" and "host memory" in capsys.readouterr().err


@pytest.mark.parametrize("count", [0, 1, 2, 33])
def test_threads_gather_the_rows_that_one_would(rng, monkeypatch, count):
    monkeypatch.setattr(replay, "_WORTH_THREADS", 1)
    store, places = torch.tensor(rng.random((50, 3, 2))), torch.tensor(rng.integers(50, size=count))
    assert replay._gather_on_host(store, places, pinned=False).equal(store[places])


@pytest.mark.parametrize("path", ["_descend_on_cpu", "_descend_on_gpu"])
def test_rmsprop_is_torchs_but_for_its_nan(monkeypatch, path):
    monkeypatch.setattr(optimizers, "_descend_on_cpu", getattr(optimizers, path))
    torch.manual_seed(0)
    ours, theirs = torch.nn.ParameterList([torch.zeros(999)]), torch.nn.Parameter(torch.zeros(999))
    own = make_optimizer("rmsprop", ours, 0.01, 1e-3)
    plain = torch.optim.RMSprop([theirs], 0.01, alpha=0.95, eps=1e-3, centered=True)
    ours[0].grad = theirs.grad = torch.randn(999)  # a steady gradient has no variance, give or take a rounding
    for step in range(500):
        own.step(), plain.step()
        if step == 5:
            torch.testing.assert_close(ours[0], theirs)
    assert ours[0].isfinite().all() and theirs.isnan().any()


def test_pixel_rnd_scores_a_replay_where_it_lies(rng, monkeypatch):
    monkeypatch.setattr("gaex.bonuses.pixel_rnd._SIZE_STEP", 16)
    core, sizes = gaex.PixelRND(52 * 52, train_every=32, device="cpu"), set()
    codes = core.record(rng.uniform(-1, 1, (32, 52 * 52)))
    expected = core.score_encoded(codes)
    core.target.register_forward_pre_hook(lambda _, inputs: sizes.add(len(inputs[0])))
    for count in (17, 20, 31):
        scores = core.score_encoded(torch.tensor(codes[:count]))
        np.testing.assert_allclose(scores.numpy(), expected[:count], atol=1e-5)
    assert sizes == {32} and core.scores_tensors


def test_mps_is_accepted_only_where_torch_has_it(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(gaex.InputError, match="no device 'mps'"):
        prepare_device("mps", 0, 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert prepare_device("mps", 0, 1).type == "mps" != prepare_device("auto", 0, 1).type


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        (dqn_gaex, f"{TINY_DQN} --env-id Pong"),
        (dqn_gaex_chain, "--chain-length 4 --learning-starts 20"),
        (ppo_gaex, f"{TINY_PPO} --env-id Pendulum-v1"),
        (sac_gaex, "--learning-starts 90 --batch-size 8 --hidden 8 --buffer-size 200"),
    ],
)
def test_no_float64_goes_to_the_device_since_mps_has_none(tmp_path, monkeypatch, script, flags):
    kinds = set()

    def upload(values, device):
        kinds.add(torch.as_tensor(values).dtype)
        return transfer.upload(values, device)

    for module in (script, replay):
        monkeypatch.setattr(module, "upload", upload, raising=False)
    train(script, tmp_path, f"{flags} --total-timesteps 100")
    assert torch.float32 in kinds and torch.float64 not in kinds
