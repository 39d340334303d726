"""`sac_gaex.py` and its parts."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gaex.agents import sac_gaex
from gymnasium import spaces
from torch import distributions

import gaex
from gaex.bonuses.parts.network import tensor_outputs
from gaex.experiments.evaluate import evaluate
from gaex.experiments.report import report
from gaex.runs.checkpoints import load_checkpoint
from gaex.training import Perceptrons, spread_actions, squashed_gaussian
from test_spaces import IMAGE, Noise
from test_training import returns, train
from test_wiring import AGE, spy
from toys import Counter

TINY = "--learning-starts 40 --hidden 16 --batch-size 16 --buffer-size 1000 --log-every 1"


class Pushed(Counter):
    action_space = spaces.Box(-1, 1, (1,))


class Aim(gym.Env):
    """The first action is shown back, and the second step pays for how near it was to a mark that was shown."""

    observation_space = spaces.Dict(mark=spaces.Discrete(2), shot=spaces.Box(-3, 3, (1,)), shots=spaces.Discrete(3))
    action_space = spaces.Box(10, 14, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"mark": self.np_random.integers(2), "shot": np.zeros(1, np.float32), "shots": 0}
        return self.seen, {}

    def step(self, action):
        second, miss = self.seen["shots"] == 1, abs(self.seen["shot"][0] - (2 * self.seen["mark"] - 1))
        self.seen = self.seen | {"shot": action - 12, "shots": self.seen["shots"] + 1}
        return self.seen, -float(miss) * second, second, False, {}


@pytest.fixture
def register():
    def register(make):
        gym.register("Toy-v0", make, max_episode_steps=9)
        return "--env-id Toy-v0"

    yield register
    del gym.registry["Toy-v0"]


def test_the_squashed_density_is_torchs_and_stays_finite():
    torch.manual_seed(0)
    means, log_stds = torch.randn(50, 3, dtype=torch.float64), torch.randn(50, 3, dtype=torch.float64) / 3
    actions, logs = squashed_gaussian(means, log_stds)
    gaussian = distributions.Normal(means, log_stds.exp())
    expected = distributions.TransformedDistribution(gaussian, distributions.TanhTransform()).log_prob(actions)
    torch.testing.assert_close(logs, expected.sum(1))
    assert squashed_gaussian(torch.tensor([[500.0, -500.0]]), torch.zeros(1, 2))[1].isfinite().all()


@pytest.mark.parametrize("frozen", [False, True])
def test_perceptrons_have_the_outputs_and_gradients_of_torchs_layers(frozen):
    torch.manual_seed(0)
    both, inputs = Perceptrons(2, 5, 33, 3).requires_grad_(not frozen), torch.randn(41, 5, requires_grad=True)
    expected = torch.stack([tensor_outputs(own, (5, 33, 33, 3), 0.0, inputs) for own in both.weights])
    torch.testing.assert_close(both(inputs), expected)
    with torch.no_grad():
        torch.testing.assert_close(both(inputs), expected)
    assert not expected[0].allclose(expected[1])
    leaves = (inputs,) if frozen else (inputs, both.weights)
    gradients = (torch.autograd.grad(outputs.amin(0).sum(), leaves) for outputs in (both(inputs), expected))
    torch.testing.assert_close(*gradients)
    assert both.to("meta")(inputs.to("meta")).shape == (2, 41, 3)


def test_threads_leave_perceptrons_numbers_as_they_are():
    inputs, results = torch.randn(256, 5, requires_grad=True), []
    for threads in (1, 2, 3):
        torch.manual_seed(0)
        networks = Perceptrons(3, 5, 256, 2, threads)
        outputs = networks(inputs)
        with torch.no_grad():
            scored = networks(inputs)
        results.append((outputs, scored, *torch.autograd.grad(outputs.amin(0).sum(), (inputs, networks.weights))))
    torch.testing.assert_close(results[1:], [results[0]] * 2, rtol=0, atol=0)


def test_actions_spread_over_any_box():
    space = spaces.Box(np.array((2, -np.inf, 5, -np.inf)), np.array((6, np.inf, np.inf, 1)), dtype=np.float64)
    actions = spread_actions(space, np.outer((-1, 0, 0.5, 1), np.ones(4)))
    np.testing.assert_allclose(actions[1:3], [(4, 0, 6, 0), (5, np.log(3) / 2, 5 + 3**0.5, 1 - 3**-0.5)])
    assert all(action in space for action in actions) and (np.diff(actions, axis=0) > 0).all()
    whole = spread_actions(spaces.Box(1, 3, (1,), np.int32), np.linspace(-1, 1, 30)[:, None])
    assert np.bincount(whole.ravel()).tolist() == [0, 10, 10, 10]


def test_it_learns_from_a_later_reward(tmp_path, register):
    flags = "--learning-starts 100 --hidden 32 --batch-size 64 --learning-rate 0.005 --tau 0.05 --total-timesteps 700"
    scores = returns(train(sac_gaex, tmp_path, f"{register(Aim)} {flags} --bonus none"))
    assert scores[:50].mean() < -0.9 and evaluate(tmp_path, 20).mean() > -0.2
    assert load_checkpoint(tmp_path)["parts"]["network"]["log_temperature"] < -1


def test_each_step_earns_its_bonus_and_ends_at_its_own_last_state(tmp_path, register, monkeypatch):
    calls, batches = spy(monkeypatch, sac_gaex, "n_step_return"), []
    monkeypatch.setattr(sac_gaex, "make_critic_update", lambda *_: lambda *batch: batches.append(batch) or (0, 0))
    flags = f"{register(Pushed)} {TINY} {AGE} --num-envs 2 --train-every 4 --gamma 0.7 --total-timesteps 200"
    train(sac_gaex, tmp_path, flags)
    states, actions, paid, discounts, next_states = map(torch.cat, zip(*batches, strict=True))
    assert (next_states - states == torch.tensor((0, 0, 1))).all() and paid.equal(102 * next_states[:, 2])
    terminal = (next_states[:, 2] == 1 + 3 * next_states[:, 1] % 7) & (next_states[:, 1] % 2 == 1)
    assert terminal.any() and discounts.equal(0.7 * ~terminal) and actions.std() > 0.3
    assert len(calls) == 40 and load_checkpoint(tmp_path)["parts"]["bonus"]["taught"] == 200


@pytest.mark.parametrize(
    ("flags", "cost"), [("--extrinsic-weight 0", 10), ("--extrinsic-weight 0 --no-charge-deaths", 0), ("", 0)]
)
def test_an_end_without_reward_is_charged(tmp_path, register, monkeypatch, flags, cost):
    calls = spy(monkeypatch, sac_gaex, "n_step_return")
    monkeypatch.setattr(gaex.Constant, "centre", 4.0)
    flags += " --bonus constant --gamma 0.9 --n-step 3 --total-timesteps 60"
    train(sac_gaex, tmp_path, f"{register(Pushed)} {TINY} {flags}")
    rewards, lengths, terminated = (torch.cat([call[column] for call in calls]) for column in range(3))
    charged = rewards < 0
    assert terminated.any() and charged.sum(1).equal(terminated.long() * bool(cost))
    assert charged.nonzero()[:, 1].equal(lengths[charged.any(1)] - 1)
    np.testing.assert_allclose(rewards[charged], 0.25 - cost, rtol=1e-5)


@pytest.mark.parametrize("bonus", ["gaex", "simhash", "icm*first-visit"])
def test_a_run_resumes_and_is_filmed_and_mapped(tmp_path, bonus):
    run = tmp_path / "run"
    flags = f"--env-id gaex/SparseHalfCheetah-v0 {TINY} --train-every 50 --total-timesteps 500 --bonus {bonus}"
    first = train(sac_gaex, run, flags)
    later = train(sac_gaex, run, "--resume --total-timesteps 1000")
    state = load_checkpoint(run)
    assert later[:1] == first and float(later[1]["bonus_std"]) > 0
    assert state["parts"]["critic_optimizer"]["state"][0]["step"] == state["updates"] == 19
    if bonus == "gaex":
        assert evaluate(run, 1, video=tmp_path / "film.mp4", max_steps=10).tolist() == [0]
        report([run], tmp_path)
        assert (tmp_path / "film.mp4").exists() and list(tmp_path.glob("*visits.png"))


def test_a_repeated_action_is_stored_once_and_counted_in_steps(tmp_path):
    rows = train(sac_gaex, tmp_path, f"{TINY} --action-repeat 10 --train-every 20 --total-timesteps 200")
    state = load_checkpoint(tmp_path)
    assert [(row["step"], row["length"]) for row in rows] == [("200", "200")] and state["updates"] == 8
    assert state["parts"]["replay"]["written"].tolist() == [20 + 2]  # and the first states of two episodes


def test_a_run_from_before_action_repeat_cannot_take_it_up(tmp_path):
    train(sac_gaex, tmp_path, f"{TINY} --total-timesteps 10")
    config = json.loads((tmp_path / "config.json").read_text())
    del config["action_repeat"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"format": 6}))
    with pytest.raises(gaex.InputError, match="action_repeat is 1 there"):
        train(sac_gaex, tmp_path, "--resume --action-repeat 2 --total-timesteps 20")


@pytest.mark.parametrize(
    ("observations", "actions", "cause"),
    [(spaces.Discrete(2), spaces.Discrete(2), "not Discrete"), (IMAGE, Pushed.action_space, "cannot read an image")],
)
def test_other_spaces_are_refused_by_name(tmp_path, register, observations, actions, cause):
    with pytest.raises(gaex.InputError, match=cause):
        train(sac_gaex, tmp_path, register(lambda: Noise(observations, actions)))
