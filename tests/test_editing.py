"""What a researcher does to a copy of a script has the effect that they expect."""

import dataclasses
from typing import Annotated

import gymnasium as gym
import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex

import gaex
from gaex._core.optimizers import make_optimizer
from gaex.runs.checkpoints import load_checkpoint
from gaex.training import launch
from gaex.training.bounds import Within
from gaex.training.devices import Captured, LiveRates
from gaex.training.replay import Replay
from test_training import TINY_DQN, returns, train


def test_their_own_error_keeps_its_traceback():
    def faulty(args):
        return np.zeros(2) + np.zeros(3)

    with pytest.raises(ValueError, match="broadcast"):
        launch(ppo_gaex.Args, faulty, [])


def test_their_own_flags_have_only_the_bounds_that_they_declare():
    @dataclasses.dataclass
    class Args(ppo_gaex.Args):
        target_entropy: float = -1.0
        warmup: int = 0
        widths: tuple[Annotated[int, Within(8, 64)], ...] = (8,)

    args = Args.parse(["--widths", "8", "64"])
    assert (args.target_entropy, args.warmup, args.widths) == (-1, 0, (8, 64))
    with pytest.raises(ValueError, match="--widths must be a whole number from 8 to 64, not 65"):
        Args.parse(["--widths", "8", "65"])


def test_a_wrapper_around_the_chain_takes_effect(tmp_path, monkeypatch):
    make_env = dqn_gaex_chain.make_env
    monkeypatch.setattr(
        dqn_gaex_chain, "make_env", lambda args: gym.wrappers.TransformReward(make_env(args), lambda _: 2.0)
    )
    rows = train(dqn_gaex_chain, tmp_path, "--chain-length 4 --total-timesteps 600")
    assert set(returns(rows)) == {24} and max(int(row["furthest"]) for row in rows) == 4


@pytest.mark.parametrize("outermost", [True, False])
def test_gymnasiums_vector_wrappers_go_around_the_games(tmp_path, monkeypatch, outermost):
    def seven(envs):
        return gym.wrappers.vector.TransformReward(envs, lambda rewards: rewards + 7)

    def make_vector(args, num_envs, repeat, **rules):
        games = gaex.vector.make_atari(args.env_id, num_envs, **rules)
        return seven(gaex.vector.AbstractState(games)) if outermost else gaex.vector.AbstractState(seven(games))

    monkeypatch.setattr(dqn_gaex, "make_vector", make_vector)
    train(dqn_gaex, tmp_path, f"{TINY_DQN} --total-timesteps 80 --bonus gaex")
    assert load_checkpoint(tmp_path)["parts"]["replay"]["rewards"][1:19].tolist() == [7] * 18


def test_a_replay_keeps_continuous_actions(rng):
    nothing, envs, actions = np.zeros((), int), np.zeros(5, int), rng.random((5, 2), np.float32)
    replay = Replay(20, 1, nothing, nothing, depth=1, max_steps=1, device=torch.device("cpu"), action=actions[0])
    replay.start(envs[:1], envs[:1])
    replay.add(envs, actions, envs, envs, envs, envs)
    assert torch.equal(replay.batch(np.stack((envs, np.arange(5))), 1).actions, torch.as_tensor(actions))


def test_assigned_and_scheduled_rates_reach_the_tensor_that_a_graph_holds():
    optimizer = make_optimizer("adam", torch.nn.Linear(1, 1), 0.5, 1e-5)
    schedule, rates = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5), LiveRates(optimizer)
    rates.refresh()
    held = optimizer.param_groups[0]["lr"]
    seen = [held.item()]
    optimizer.step()
    for change in (schedule.step, lambda: optimizer.param_groups[0].update(lr=2.0)):
        change()
        rates.refresh()
        seen.append(held.item())
    assert seen == [0.5, 0.25, 2] and optimizer.param_groups[0]["lr"] is held


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_a_rate_annealed_to_zero_stops_the_learning(name, device):
    network = torch.nn.Linear(1, 1, device=device)
    optimizer = make_optimizer(name, network, 0.1, 1e-5)

    def step(inputs):
        optimizer.zero_grad()
        network(inputs).sum().backward()
        optimizer.step()
        return network.weight.detach().clone()

    update, weights = Captured(step, optimizer), []
    for rate in [0.1] * 6 + [0.0]:
        optimizer.param_groups[0]["lr"] = rate
        weights.append(update(torch.ones(1, 1, device=device)).item())
    assert weights[4] > weights[5] == weights[6]
