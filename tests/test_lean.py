"""The lean preset's parts, and that the script really uses each."""

import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex
from torch import nn

from gaex._core.optimizers import make_follower
from gaex.experiments.evaluate import evaluate
from gaex.runs.checkpoints import load_checkpoint
from gaex.training.actions import RandomActions
from gaex.training.devices import leave_cores_to_emulators
from test_training import TINY_DQN, in_place_of_atari, train, weights
from toys import Side


def test_an_update_never_reads_the_device():
    network = dqn_gaex.QNetwork(dqn_gaex.Args(), 6, False).to("meta")
    update = dqn_gaex.make_update(network, torch.optim.SGD(network.parameters(), 0.1), double_q=False)
    stacks, column = torch.zeros((8, 4, 1765), dtype=torch.uint8), torch.zeros(8)
    batch = stacks, column.long(), column, column, stacks, torch.zeros(8, 6)
    assert update(*(tensor.to("meta") for tensor in batch)).shape == (2,)


def test_random_actions_are_held_for_a_zipf_time(rng):
    actions = RandomActions(20_000, 1000, longest_hold=3, rng=rng)
    greedy = np.full(20_000, -1)
    first = actions.mix(greedy, 0.5)
    later = [actions.mix(greedy, 0) for _ in range(3)]
    assert all(((step == first) | (step == -1)).all() for step in later) and len(set(first)) > 990
    once, twice = 6 / np.pi**2, 6 / np.pi**2 / 4
    shares = [np.mean(step >= 0) for step in (first, *later)]
    assert shares == pytest.approx([0.5, 0.5 * (1 - once), 0.5 * (1 - once - twice), 0], abs=0.01)


def test_a_hold_can_be_ended(rng):
    actions, greedy = RandomActions(200, 5, longest_hold=9, rng=rng), np.full(200, -1)
    actions.mix(greedy, 1)
    actions.release(np.arange(200) < 100)
    released, others = actions.mix(greedy, 0).reshape(2, 100)
    assert (released == -1).all() and (others >= 0).any()


@pytest.mark.parametrize(
    ("flags", "bonus"),
    [
        ("--beta 2", "scene-count"),
        ("--preset fast", "gaex"),
        ("--recipe paper", "gaex"),
        ("--no-episodic", "gaex"),
        ("--generator-every 9", "gaex"),
        ("--features lives", "gaex"),
        ("--preset paper --bonus none", "none"),
    ],
)
def test_the_default_bonus_suits_the_flags(flags, bonus):
    assert dqn_gaex.Args.parse(flags.split()).bonus == bonus


def test_a_target_follows_part_or_all_of_the_way():
    target, network = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    follow = make_follower(target, network)
    target.load_state_dict({"weight": torch.tensor([[1.0]])})
    network.load_state_dict({"weight": torch.tensor([[0.1]])})
    follow(0.25)
    assert target.weight.item() == pytest.approx(0.775)
    follow(7)
    assert torch.equal(target.weight, network.weight)


@pytest.mark.parametrize(("cores", "threads"), [(1, 1), (2, 1), (8, 2), (64, 4)])
def test_torch_leaves_most_cores_to_the_emulators(cores, threads):
    try:
        leave_cores_to_emulators(cores)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)


SHORT = f"{TINY_DQN} --total-timesteps 300 --epsilon-decays 0.01 0 --learning-rate 0.01 --n-step 2"


class Mortal(Side):
    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"life_lost": self.t % 3 == 0}


def test_each_aid_reaches_the_learner(monkeypatch, tmp_path):
    in_place_of_atari(monkeypatch, Mortal)

    def learned(flag):
        train(dqn_gaex, tmp_path / f"run {flag}", f"{SHORT} {flag}")
        return weights(tmp_path / f"run {flag}")

    usual = learned("")
    assert torch.equal(usual, learned("--preset lean"))
    flags = ["--double-q", "--no-smooth-target", "--reward-share 0", "--reward-span 2", "--advantage-scale 1"]
    flags += ["--value-stretch 0", "--life-discount 1", "--longest-hold 1", "--scenes 1"]
    flags += ["--bonus-share 0", "--bonus-span 2"]
    assert [flag for flag in flags if torch.equal(usual, learned(flag))] == []


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_move_is_paid_the_bonus_for_each_of_its_steps(monkeypatch, tmp_path, repeat):
    paid, n_step_return = [], dqn_gaex.n_step_return

    def noting(rewards, *rest):
        paid.extend(rewards[:, 0].tolist())
        return n_step_return(rewards, *rest)

    in_place_of_atari(monkeypatch, Side)
    monkeypatch.setattr(dqn_gaex, "n_step_return", noting)
    train(dqn_gaex, tmp_path, f"{SHORT} --bonus constant --beta 0.25 --action-repeat {repeat}")
    assert set(paid) == {0.25 * repeat, 1 + 0.25 * repeat}


def test_rewards_that_have_no_weight_do_not_steer_the_replay(monkeypatch, tmp_path):
    class Unpaid(Side):
        def step(self, action):
            frame, _, *rest = super().step(action)
            return frame, 0.0, *rest

    for game in (Side, Unpaid):
        in_place_of_atari(monkeypatch, game)
        train(dqn_gaex, tmp_path / game.__name__, f"{SHORT} --extrinsic-weight 0")
    assert torch.equal(weights(tmp_path / "Side"), weights(tmp_path / "Unpaid"))


def test_a_run_on_atari(tmp_path, capsys):
    """Lives do not end episodes, games are cut, and the background is the screen's."""
    flags = f"--env-id MontezumaRevenge {TINY_DQN} --train-every 100 --max-frames 320 --total-timesteps 499"
    rows = train(dqn_gaex, tmp_path, flags)
    assert len(rows) == 6 and all(72 <= int(row["length"]) <= 80 for row in rows)
    parts = load_checkpoint(tmp_path)["parts"]
    assert parts["replay"]["life_lost"].any() and not parts["replay"]["terminated"].any()
    frames, background = next(parts["replay"]["frames"]), parts["target"]["trunk.scenery._extra_state"]["backgrounds"]
    assert not frames[:, -1].any() and (frames[0, :-1].numpy() == background[0]).mean() > 0.95
    output = capsys.readouterr().err
    assert output.startswith("Starting 2 games of MontezumaRevenge")
    assert "2.00k/2.00k frames, score 0, rooms 1" in output and "left" in output
    assert f"gaex evaluate {tmp_path} --video" in output and f"gaex report {tmp_path}" in output
    assert evaluate(tmp_path, 1).tolist() == [0]

    train(dqn_gaex, tmp_path / "lives", f"{flags} --episodic-life")
    assert load_checkpoint(tmp_path / "lives")["parts"]["replay"]["terminated"].any()
