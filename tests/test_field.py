"""The field's bonuses, their shared scale, and sums and products."""

import math
import pickle
import zipfile
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex_chain
from stable_baselines3.common.env_util import make_vec_env

import gaex
from gaex.bonuses.parts import convolutional
from gaex.bonuses.parts.embedded import EmbeddedBonus, Transitions
from gaex.bonuses.parts.network import layers_in
from gaex.bonuses.parts.scaled import ScaledBonus
from gaex.bonuses.registry import BONUSES, find_bonus
from gaex.runs.checkpoints import load_checkpoint
from gaex.sb3 import VecBonus
from test_spaces import Noise
from test_training import train

TWO = gym.spaces.Discrete(2)
FIELD = [name for name, entry in BONUSES.items() if issubclass(entry.kind, EmbeddedBonus) and not entry.features]


def plain(kind):
    """A core on two features, whose embedding is the state itself."""
    core = kind(2, TWO, width=2)
    core.encoder = np.array
    return core


def signals(core, *episodes):
    """Every action is 1."""
    tracker, codes = gaex.Tracker(core, 1, TWO, frozen=True), []
    for first, *rest in episodes:
        tracker.begin([0], [first])
        codes += [tracker.record([0], [1], np.float32([state])) for state in rest]
    return core.signal(np.concatenate(codes)).tolist()


def test_icm_by_hand():
    core = plain(gaex.ICM)
    core.dynamics.forward = lambda inputs: inputs[:, :2] + inputs[:, 2:]  # action 1 is expected to move up by 1
    assert signals(core, [(0, 0), (0, 1), (3, -2)]) == pytest.approx([0, 0.5 * (9 + 16)], abs=1e-6)


def test_e3b_by_hand(every_vector_width):
    paid = signals(plain(gaex.E3B), [(1, 0), (0, 2), (1, 0), (1, 1)], [(0, 0), (1, 1), (1, 1)])
    assert paid == pytest.approx([4 / 0.1, 1 / 1.1, 1 / 2.1 + 1 / 4.1, 2 / 0.1, 2 / 2.1])


def test_ride_by_hand():
    paid = signals(plain(gaex.RIDE), [(0, 0), (3, 4), (0, 0), (0, 0), (3, 4)], [(0, 0), (3, 4)])
    assert paid == pytest.approx([5, 5 / math.sqrt(2), 0, 5 / math.sqrt(2), 5], abs=1e-5)


def test_noveld_by_hand():
    core = plain(gaex.NovelD)
    core.distillation.target, core.distillation.predictor = np.array, np.zeros_like  # the error is the state's length
    paid = signals(core, [(0, 2), (3, 4), (1, 0), (3, 4), (0, 3)], [(0, 0), (3, 4)])
    assert paid == pytest.approx([5 - 1, 0, 0, 3 - 2.5, 5], abs=1e-5)


def test_ngu_by_hand():
    def episodic(*squares):
        return 1 / (math.sqrt(sum(1e-4 / (max(square / 4 - 0.008, 0) + 1e-4) for square in squares)) + 0.001)

    alone, whole = plain(gaex.NGUEpisodic), plain(gaex.NGU)
    alone.distances.mean = whole.distances.mean = 4.0
    episode = [(0, 0), (1, 0), (0, 0), (2, 0), (5, 0)]
    expected = [episodic(1), episodic(0, 1), episodic(4, 1, 4), episodic(25, 16, 25, 9)]
    assert signals(alone, episode) == pytest.approx(expected)
    assert signals(alone, [(0, 0)] * 14)[-1] == pytest.approx(episodic(*[0] * 10))

    whole.distillation.target, whole.distillation.predictor = np.array, np.zeros_like
    whole.errors.update(np.array([-1, 3]))  # a mean of 1 and a deviation of 2
    assert signals(whole, episode) == pytest.approx(np.multiply(expected, [1, 1, 2.5, 5]))


def test_re3_by_hand():
    core = plain(gaex.RE3)
    assert signals(core, [(0, 0), (1, 1)]) == [0]
    core.train(Transitions(None, None, np.float32([[0, 0], [1, 0], [0, 2], [3, 4]])))
    assert signals(core, [(0, 0), (0, 0), (3, 4)]) == pytest.approx([math.log(3), math.log(1 + math.sqrt(20))])


def test_disagreement_by_hand():
    core = plain(gaex.Disagreement)
    core.models = [lambda inputs, gain=gain: gain * inputs[:, :2] * inputs[:, 3:] for gain in range(5)]
    assert signals(core, [(1, 3), (0, 0), (4, 4)]) == pytest.approx([(2 * 1 + 2 * 9) / 2, 0])


def test_first_visits_by_hand():
    assert signals(gaex.FirstVisit(1), [[0], [1], [0], [2], [1]], [[1], [0]]) == [1, 0, 1, 0, 1]


def test_the_scale_by_hand():
    class Itself(ScaledBonus):
        def signal(self, codes):
            return codes

    core = Itself(1, beta=0.5)
    core.learn_codes(np.repeat([1.0, 5.0], 60))
    assert not core.score_encoded(np.array([9.0])).any()
    core.learn_codes(np.repeat([1.0, 5.0], 400))
    assert core.score_encoded(np.array([3, 7, 1e9])).tolist() == [0, 1, 5] and core.centre == 1.5


@pytest.mark.parametrize("discrete", [True, False])
def test_the_embeddings_gradient_is_that_of_its_loss(rng, discrete):
    core = gaex.ICM(5, gym.spaces.Discrete(3) if discrete else gym.spaces.Box(-1, 1, (3,)), width=4)
    before, after = rng.standard_normal((2, 8, 5), np.float32)
    actions = np.eye(3, dtype=np.float32)[rng.integers(3, size=8)]
    networks = core.encoder, core.dynamics.inverse, core.dynamics.forward
    weights = [torch.tensor(network.parameters, requires_grad=True) for network in networks]

    def run(which, *inputs):
        (first, bias), (second, last_bias) = layers_in(weights[which], networks[which].sizes)
        hidden = torch.cat([torch.as_tensor(part) for part in inputs], 1) @ first + bias
        return torch.nn.functional.leaky_relu(hidden, 0.2) @ second + last_bias

    old, new, taken = run(0, before), run(0, after), torch.tensor(actions)
    guesses = run(1, old, new)
    inverse = torch.nn.functional.cross_entropy(guesses, taken) if discrete else (guesses - taken).square().sum() / 16
    (0.8 * inverse + 0.2 * (run(2, old, taken) - new).square().sum() / 16).backward()
    core.train(Transitions(before, actions, after))
    for network, leaf, weight in zip(networks, weights, (1, 0.8, 0.2), strict=True):
        np.testing.assert_allclose(weight * network.mean / 0.1, leaf.grad, atol=1e-6)


@pytest.mark.parametrize("name", ["icm", "noveld", "re3", "disagreement", "pixel-icm", "pixel-noveld"])
def test_what_has_been_seen_stops_paying(rng, name):
    entry = BONUSES[name]
    states = rng.uniform(-1, 1, (8, 52 * 52 if entry.features else 12)).astype(np.float32)
    size = 4 if entry.features else 16
    tracker = gaex.Tracker(entry.build(states.shape[1], TWO, train_every=size), size, TWO)

    def steps(first):
        envs, places = np.arange(size), first + np.arange(size) % 4
        tracker.begin(envs, states[places])
        return tracker.bonus.signal(tracker.record(envs, envs % 2, states[first + (places + 1) % 4]))

    for _ in range(100 if entry.features else 400):
        seen = steps(0)
    assert steps(4).mean() > 3 * seen.mean()


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_pixel_encoder_is_plain_convolutions_whatever_rows_repeat(rng, monkeypatch, bfloat16):
    monkeypatch.setattr(convolutional, "fast_bfloat16", lambda device: bfloat16)
    encoder = convolutional.ConvNetwork(4, rng, 0.0, "cpu")
    images = rng.standard_normal((20, 52 * 52), np.float32)[rng.integers(20, size=50)]
    by_outputs = rng.standard_normal((50, 4), np.float32)
    layers = deepcopy(encoder.layers)
    expected = layers(torch.nn.functional.pixel_unshuffle(torch.as_tensor(images).view(-1, 1, 52, 52), 4))
    expected.backward(torch.as_tensor(by_outputs))

    outputs, tape = encoder.forward(images)
    encoder.descend(images, tape, by_outputs)
    np.testing.assert_allclose(outputs, expected.detach(), atol=0.05 if bfloat16 else 1e-4)
    ours, plainly = encoder.layers[0].weight.grad, layers[0].weight.grad
    assert (ours - plainly).norm() < (0.2 if bfloat16 else 1e-4) * plainly.norm()


def observed(kind):
    if kind != "pixels":
        return gym.make(kind)
    return gaex.PixelFeatures(gym.wrappers.TimeLimit(Noise(gym.spaces.Box(0, 255, (52, 52), np.uint8)), 20))


def play(env, actions):
    paid = []
    for action in actions:
        _, _, terminated, truncated, info = env.step(action)
        paid.append(info["intrinsic_reward"])
        if terminated or truncated:
            env.reset(seed=len(paid))
    return paid


@pytest.mark.parametrize("kind", ["CartPole-v1", "Pendulum-v1", "pixels"])
@pytest.mark.parametrize("name", FIELD)
def test_a_wrapper_is_saved_in_mid_episode_and_frozen(tmp_path, name, kind):
    wrapper, bare = getattr(gaex, BONUSES[name].kind.__name__ + "Bonus"), observed(kind)
    env = wrapper(bare, train_every=40, batch_size=4)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(170)]
    play(env, actions[:125])
    env.save(tmp_path / "wrapper.gaex")
    loaded = wrapper(deepcopy(bare), train_every=40, batch_size=4, seed=9)
    loaded.load(tmp_path / "wrapper.gaex")
    pickled = pickle.loads(pickle.dumps(env))
    paid = play(env, actions[125:])
    assert play(loaded, actions[125:]) == play(pickled, actions[125:]) == paid and any(paid)
    assert env.bonus.pixels == (kind == "pixels")

    env.frozen = True
    env.bonus.save(tmp_path / "before.gaex")
    play(env, actions[:50])
    env.bonus.save(tmp_path / "after.gaex")
    assert contents(tmp_path / "before.gaex") == contents(tmp_path / "after.gaex")


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return [member.CRC for member in archive.infolist()]


@pytest.mark.parametrize("name", FIELD)
def test_the_vector_forms_pay_alike_at_about_beta(name):
    wrapper = getattr(gaex.vector, BONUSES[name].kind.__name__ + "Bonus")
    envs = wrapper(gym.make_vec("Pendulum-v1", 8, "sync", max_episode_steps=1000), beta=1.0)
    venv = VecBonus(make_vec_env(lambda: gym.make("Pendulum-v1", max_episode_steps=1000), 8, seed=0), name, beta=1.0)
    envs.reset(seed=0)
    venv.reset()
    actions = np.random.default_rng(0).uniform(-2, 2, (150, 8, 1)).astype(np.float32)
    ours = np.array([envs.step(action)[4]["intrinsic_reward"] for action in actions])
    theirs = [[info["intrinsic_reward"] for info in venv.step(action)[3]] for action in actions]
    assert ours.tolist() == theirs and 0.05 < ours[20:].std() < 4


@pytest.mark.parametrize("name", ["noveld", "ride", "e3b", "first-visit", "episodic"])
def test_a_huge_offset_changes_nothing(rng, name):
    states, paid = rng.integers(30, size=(60, 8, 2)).astype(float), []
    for offset in (0, 2.0**40):
        tracker = gaex.Tracker(BONUSES[name].build(2, TWO), 8, TWO)
        tracker.begin(range(8), states[0] + offset)
        for step, rows in enumerate(states):
            if step == 30:  # before its first update a core knows no offset, so its scale is of no use
                tracker.begin(range(8), rows + offset)
                tracker.bonus.moments.__init__()
            last = tracker.pay(range(8), np.zeros(8, int), rows + offset)
        paid.append(last)
    np.testing.assert_allclose(*paid, atol=2e-3)


def test_a_sum_pays_and_reports_what_its_parts_do_alone(rng):
    def parts():
        return gaex.GAEX(4, beta=2.0), gaex.SimHash(4), gaex.E3B(4, TWO)

    envs = [gaex.AddBonus(gym.make("CartPole-v1"), core) for core in (gaex.Sum(*parts(), beta=3.0), *parts())]
    for env in envs:
        env.reset(seed=0)
    actions = rng.integers(2, size=300)
    whole, *alone = (play(env, actions) for env in envs)
    np.testing.assert_allclose(whole, 3 * np.sum(alone, axis=0), atol=1e-6)
    whole, *alone = (env.step(0)[4] for env in envs)
    paid = {name: info["intrinsic_reward"] for name, info in zip(("GAEX", "SimHash", "E3B"), alone, strict=True)}
    assert whole["intrinsic_parts"] == pytest.approx(paid)


def test_a_product_multiplies_before_it_centres(rng):
    core = gaex.Product(gaex.RND(30), gaex.FirstVisit(30), beta=2.0)
    env = gaex.AddBonus(gaex.ChainMDP(30), core)
    env.reset()
    play(env, rng.integers(2, size=1000))
    env.frozen = True
    env.reset()
    state, _, _, _, new = env.step(1)
    old = env.step(0)[4]
    rnd, first = core.parts
    factors = {"RND": rnd.score(state[None])[0] + rnd.centre, "FirstVisit": 1 / first.moments.deviation}
    assert new["intrinsic_parts"] == pytest.approx(factors) and old["intrinsic_parts"]["FirstVisit"] == 0
    expected = (np.array([math.prod(factors.values()), 0]) - core.moments.mean) / core.moments.deviation
    assert [new["intrinsic_reward"], old["intrinsic_reward"]] == pytest.approx(2 * expected, rel=1e-5)


def test_parts_are_reported_in_vector_forms():
    envs = gym.make_vec("CartPole-v1", 2, "sync", max_episode_steps=1)
    envs = gaex.vector.AddBonus(envs, gaex.Sum(gaex.Constant(4, beta=1.0), gaex.Constant(4, beta=2.0)))
    envs.reset()
    assert [envs.step([0, 0])[4]["intrinsic_parts"]["Constant2"].tolist() for _ in range(2)] == [[2, 2], [0, 0]]
    venv = VecBonus(make_vec_env("CartPole-v1", 2), "constant+count")
    venv.reset()
    assert venv.step(np.zeros(2, int))[3][1]["intrinsic_parts"] == pytest.approx({"Constant": 0.25, "StateCount": 0.1})


def test_a_combination_in_a_script_resumes_bit_for_bit(tmp_path):
    flags = "--chain-length 6 --bonus RND*e3b+count --bonus-options count.beta=0.5 e3b.width=8 --log-every 1"
    whole = train(dqn_gaex_chain, tmp_path / "whole", f"{flags} --total-timesteps 840")
    train(dqn_gaex_chain, tmp_path / "parts", f"{flags} --total-timesteps 560")
    assert train(dqn_gaex_chain, tmp_path / "parts", "--resume --total-timesteps 840") == whole
    product, count = load_checkpoint(tmp_path / "whole")["parts"]["bonus"]["parts"]
    assert count["beta"] == 0.5 and product["parts"][1]["settings"]["width"] == 8


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: find_bonus("rnd*rnd"), "twice"),
        (lambda: find_bonus("rnd*pixel-e3b").reads, "different features"),
        (lambda: find_bonus("rnd+e3b").build(3, TWO, width=4), "name of its part"),
        (lambda: gaex.Sum(gaex.RND(3), gaex.RND(4)), "same features"),
        (lambda: gaex.ICM(3, TWO, pixels=True), "PixelFeatures"),
        (lambda: gaex.E3B(3, TWO, width=10**6), "width"),
    ],
)
def test_misuse_is_named(build, words):
    with pytest.raises(gaex.InputError, match=words):
        build()
