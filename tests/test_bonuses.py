import pickle
import subprocess
import sys
import zipfile
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch

import gaex
from gaex import GAEX, RND, SimHash, StateCount
from gaex._core import storage
from gaex.bonuses.parts.network import gaussian
from gaex.bonuses.parts.scaled import ScaledBonus
from gaex.bonuses.registry import BONUSES
from gaex.features.images import from_pixels

PIXELS = 52 * 52
QUICK_HASH = {"first_training": 100, "retrain_every": 200, "updates": 1, "batch_size": 2}
OF_STEPS = [name for name, entry in BONUSES.items() if issubclass(entry.kind, ScaledBonus)]  # see test_field.py
CORES = {
    **{name: (name, {}) for name in BONUSES if name not in ("none", "scene-count", *OF_STEPS)},
    "learned-hash": ("learned-hash", QUICK_HASH),
    "paper": ("gaex", {"recipe": "paper"}),
    "paper-chain": ("gaex", {"recipe": "paper-chain"}),
    "sketch": ("simhash", {"exact_cells": 0}),
}


@pytest.fixture(params=list(CORES))
def make(request):
    name, options = CORES[request.param]
    width = PIXELS if BONUSES[name].reads == "pixels" else 6
    return lambda **more: BONUSES[name].build(width, **options | more)


def visits(core, count=400, seed=0):
    rng = np.random.default_rng(seed)
    states = from_pixels(rng.integers(256, size=(20, core.feature_dim), dtype=np.uint8))
    return states[rng.geometric(0.3, count) % 20]


def fingerprint(core):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return np.asarray(value).tobytes() if isinstance(value, np.ndarray | torch.Tensor) else value

    return plain(core.state_dict())


def test_scoring_and_frozen_observing_change_nothing(make):
    core = make()
    rows = visits(core)
    core.observe(rows)
    before, scores = fingerprint(core), core.score(rows[:9])
    core.frozen = True
    core.observe(rows)
    core.record(rows)
    assert (scores.shape, scores.dtype) == ((9,), np.float32) and np.isfinite(scores).all()
    assert fingerprint(core) == before


def test_batching_changes_nothing(make):
    whole, parts = make(), make()
    rows = visits(whole)
    whole.observe(rows)
    reused = np.empty_like(rows)
    for part in np.split(rows, [0, 1, 2, 7, 130, 131, 390]):
        reused[: len(part)] = part
        parts.record(reused[: len(part)])
    np.testing.assert_array_equal(whole.score(rows[:30]), parts.score(rows[:30]))


def test_beta_scales_the_bonus(make):
    one, three = make(beta=1.0), make(beta=3.0)
    rows = visits(one)
    for core in (one, three):
        core.observe(rows)
    np.testing.assert_allclose(three.score(rows[:9]), 3 * one.score(rows[:9]), rtol=1e-6)


def test_a_saved_or_pickled_bonus_carries_on_alike(make, tmp_path):
    core, loaded = make(), make(seed=5, beta=7.0)
    rows = visits(core, 600)
    core.observe(rows[:290])
    core.save(tmp_path / "new folder" / "bonus.gaex")
    loaded.load(tmp_path / "new folder" / "bonus.gaex")
    twins = core, loaded, pickle.loads(pickle.dumps(core))
    for twin in twins:
        twin.observe(rows[290:])
    for twin in twins[1:]:
        np.testing.assert_array_equal(twin.score(rows[:30]), core.score(rows[:30]))


def test_a_bonus_leaves_global_state_alone(make):
    torch.set_flush_denormal(False)  # the scripts turn it on
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), torch.get_num_threads()
    core = make()
    with torch.no_grad():
        core.observe(visits(core))
    assert torch.equal(torch.get_rng_state(), before[0]) and (np.random.get_state()[1] == before[1]).all()
    assert torch.get_num_threads() == before[2] and np.float32(1e-30) * np.float32(1e-10) > 0


def test_bad_features_are_refused_and_change_nothing(make):
    core = make()
    rows = visits(core, 200)
    before = fingerprint(core)
    for value in (np.nan, np.inf, 1e30):
        spoilt = rows.copy()
        spoilt[150, 2] = value
        for verb in (core.observe, core.score, core.record):
            with pytest.raises(ValueError, match="Feature 2 of row 150"):
                verb(spoilt)
    for wrong in (rows[0], rows[:, 1:], np.zeros((2, 4, 84, 84))):
        with pytest.raises(ValueError, match=rf"shape \[N, {core.feature_dim}\]"):
            core.observe(wrong)
    assert fingerprint(core) == before


def test_a_wrong_saved_bonus_is_refused_and_changes_nothing(tmp_path):
    core, trained = GAEX(6), GAEX(6)
    trained.observe(visits(trained))
    before, path = fingerprint(core), tmp_path / "other.gaex"
    for other, words in ((RND(6), "is a RND"), (GAEX(7), "feature_dim is 7"), (GAEX(6, recipe="paper"), "recipe")):
        other.save(path)
        with pytest.raises(ValueError, match=rf"other\.gaex.*{words}"):
            core.load(path)
    partial = trained.state_dict()
    del partial["d_fake"]
    with pytest.raises(ValueError, match="lacks 'd_fake'"):
        core.load_state_dict(partial)
    assert fingerprint(core) == before


def test_files_hold_no_pickles_and_carry_a_version(tmp_path, monkeypatch):
    path = tmp_path / "bonus.gaex"
    with pytest.raises(ValueError, match="allow_pickle"):
        storage.save(path, "bonus", np.array([object()]))
    assert not list(tmp_path.iterdir())
    with zipfile.ZipFile(path, "w") as archive, archive.open("0.npy", "w") as member:
        np.save(member, np.array([object()]))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("gaex.json", '{"format": 1, "kind": "bonus", "state": ["array", "0.npy"]}')
    with pytest.raises(ValueError, match="allow_pickle"):
        GAEX(3).load(path)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        GAEX(3).save(path)
    with pytest.raises(ValueError, match="newer gaex"):
        GAEX(3).load(path)


def test_a_bonus_loads_in_a_new_process(tmp_path):
    core = GAEX(6)
    core.observe(visits(core))
    core.save(tmp_path / "b")
    program = f"import gaex; g = gaex.GAEX(6); g.load({str(tmp_path / 'b')!r}); print(g.score([[1] * 6]).item())"
    assert float(subprocess.check_output([sys.executable, "-c", program])) == core.score([[1] * 6]).item()


@pytest.mark.parametrize("options", [{}, {"exact_cells": 0}, {"bits": 1000, "standardize": False}])
def test_n_visits_pay_beta_over_root_n(options):
    core, state = SimHash(3, beta=0.5, **options), [[0.3, -2.0, 7.0]]
    assert core.score(state) == 0.5
    paid = [core.score_encoded(core.record(state)).item() for _ in range(2100)]
    np.testing.assert_allclose(paid, 0.5 / np.sqrt(np.arange(1, 2101)), rtol=1e-6)


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1000, 1), (-0.5, (0.3, 0.001))])
def test_simhash_gives_useful_cells_in_any_units(rng, centre, scale):
    core, states = SimHash(2, beta=1.0), centre + gaussian(rng, 20_000, 2) * scale
    core.observe(states)
    assert 100 < core.statistics()["hash_cells"] < 1000
    ray = centre + np.outer([0.1, 1, 3, 10], [1, 1]) * scale
    assert len(set(core.encode(ray).tolist())) == 4
    assert core.score(ray)[0] < core.score(ray)[-1]


def test_state_action_counts_tell_actions_apart():
    for core in (SimHash(2, beta=1.0, state_action=True), StateCount(2, beta=1.0, state_action=True)):
        core.observe([[1, 0.0, 0]] * 3 + [[1, -0.0, 0], [1, 0, 1]])
        assert core.score([[1, 0, 0], [1, 0, 1]]).tolist() == [0.5, 1]


def test_the_paper_recipe_is_table_3():
    core = GAEX(148, recipe="paper")
    d, g = core.recipe.discriminator, core.recipe.generator
    assert (d.sizes, g.sizes) == ((148, 148, 74, 74, 1), (128, 296, 148, 148, 148))
    assert (d.rate, g.rate, d.slope, core.beta) == (5e-6, 5e-6, 0.2, 30)
    rows = visits(core, 1050)
    core.observe(rows)
    assert (d.steps, g.steps) == (10, 10)
    np.testing.assert_allclose(core.score(rows), 30 * (1 - 1 / (1 + np.exp(-d(rows)[:, 0]))) ** 2, rtol=1e-5)


def test_update_rates_are_separate():
    core = GAEX(4, discriminator_every=20, generator_every=50, learning_starts=101)
    core.observe(visits(core, 1000))
    assert (core.recipe.discriminator.steps, core.recipe.generator.steps) == (45, 18)
    alone = GAEX(4, generator=False)
    alone.observe(visits(alone, 256))
    assert (alone.recipe.discriminator.steps, alone.recipe.generator.steps) == (2, 0)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_the_gan_descends_the_gan_loss(recipe, rng, monkeypatch):
    """The hand-written gradients against torch's."""
    core = GAEX(5, recipe=recipe)
    network, real, fake = core.recipe.discriminator, gaussian(rng, 8, 5), gaussian(rng, 8, 5)
    weights, fakes = (torch.tensor(network.parameters, requires_grad=True), torch.tensor(fake, requires_grad=True))

    def d(states):
        with monkeypatch.context() as patch:
            patch.setattr(network, "parameters", weights)
            outputs = network(states)
        return outputs.sigmoid()[:, 0] if recipe == "paper" else 1 / (1 + outputs.square().sum(1))

    (by_fakes,) = torch.autograd.grad(-d(fakes).log().mean(), fakes)
    (by_weights,) = torch.autograd.grad(-(d(torch.tensor(real)).log() + (1 - d(fakes)).log()).mean(), weights)
    np.testing.assert_allclose(core._fooling_gradient(fake), by_fakes, atol=1e-6)
    core._train_discriminator(real, fake)
    np.testing.assert_allclose(network.mean / (1 - network.beta1), by_weights, atol=1e-5)


@pytest.mark.parametrize("name", ["gaex", "paper", "rnd"])
def test_scoring_tensors_agrees_and_never_reads_the_device(name):
    core = BONUSES[CORES[name][0]].build(6, **CORES[name][1])
    rows = visits(core, 2000)
    core.observe(rows)
    np.testing.assert_allclose(core.score_encoded(torch.tensor(rows)), core.score(rows), rtol=1e-4, atol=1e-5)
    assert core.score_encoded(torch.tensor(rows, device="meta")).shape == (2000,)


@pytest.mark.parametrize("kind", [GAEX, partial(GAEX, episodic=False), RND])
def test_rare_states_pay_more_and_the_bonus_is_centred_and_fades(kind, rng):
    core, states = kind(30), np.eye(30, dtype=np.float32)
    spreads = []
    for count in (5_000, 100_000):
        walk = np.minimum(rng.geometric(0.35, count) - 1, 28)
        # The common level jitters from one update to the next.
        levels = [core.score_encoded(core.record(states[part])).mean() for part in np.split(walk, 40)]
        paid = core.score(states)
        assert paid[:3].max() < paid[15:].min()
        assert abs(np.mean(levels[20:])) < 0.5 * paid[walk].std()
        if kind is not GAEX:  # whose centre rests on half as many states
            assert abs(paid[walk].mean()) < 0.5 * paid[walk].std()
        spreads.append(paid[walk].std())
    assert spreads[1] < spreads[0] / 2
    core.observe(states[np.full(5000, 29)])
    assert core.score(states)[29] < paid[29] / 3


def frames(places):
    images = np.full((len(places), 52, 52), -1, np.float32)
    for image, place in zip(images, places, strict=True):
        image[20:32, 10 * place : 10 * place + 12] = 1
    return images.reshape(len(places), -1)


def test_pixel_rnd_pays_for_an_unseen_frame(rng):
    core = gaex.PixelRND(PIXELS, train_every=16)
    core.observe(frames(rng.integers(3, size=800)))
    paid = core.score(frames(range(5)))
    assert paid[4] > paid[:3].max() + 0.1


@pytest.mark.parametrize("saved_in_bfloat16", [False, True])
def test_a_saved_learned_hash_keeps_its_precision_on_other_hardware(rng, monkeypatch, saved_in_bfloat16):
    images = rng.uniform(-1, 1, (40, PIXELS)).astype(np.float32)
    core = gaex.LearnedHash(PIXELS, bfloat16=saved_in_bfloat16)
    state = core.state_dict()
    state["settings"] = {name: value for name, value in state["settings"].items() if value is not None}
    monkeypatch.setattr("gaex.bonuses.learned_hash.fast_bfloat16", lambda device: not saved_in_bfloat16)
    loaded = gaex.LearnedHash(PIXELS)
    assert (loaded.encode(images) != core.encode(images)).any()
    loaded.load_state_dict(state)
    assert (loaded.encode(images) == core.encode(images)).all()
    with pytest.raises(gaex.InputError, match="bfloat16"):
        gaex.LearnedHash(PIXELS, bfloat16=not saved_in_bfloat16).load_state_dict(state)


def test_the_learned_hash_embeds_a_frame_once_for_each_set_of_weights(monkeypatch):
    core = gaex.LearnedHash(PIXELS, first_training=8, updates=3, batch_size=4)
    untrained, embedded, code = deepcopy(core.state_dict()), [], core.autoencoder.code
    monkeypatch.setattr(core.autoencoder, "code", lambda images, _: embedded.append(len(images)) or code(images, False))
    before = core.encode(frames([0, 1, 0]))
    assert core.encode(frames([1, 2, 0]))[[2, 0, 2]].tolist() == before.tolist()
    assert embedded == [2, 1]
    core.observe(frames([0, 1, 2, 3] * 2))
    assert (core.encode(frames([0, 1, 0])) != before).all()
    core.load_state_dict(untrained)
    assert core.encode(frames([0, 1, 0])).tolist() == before.tolist()


def test_the_learned_hash_learns_and_tells_frames_apart(rng):
    core = gaex.LearnedHash(PIXELS, beta=1.0, first_training=40, retrain_every=40, updates=20, batch_size=4)
    losses = []
    for _ in range(2):
        core.observe(frames(rng.integers(4, size=40)))
        losses.append(core.statistics()["autoencoder_loss"])
    assert losses[1] < losses[0] < 0.9 * PIXELS * np.log(64)
    assert len(set(core.encode(frames(range(4))).tolist())) == 4
    before = core.score(frames([0])) ** -2
    core.observe(frames([0] * 9))
    assert core.score(frames([0])) ** -2 >= before + 8 - 1e-3


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: GAEX(0), "feature_dim"),
        (lambda: GAEX(10**6), "feature_dim"),
        (lambda: GAEX(3, beta=float("inf")), "beta"),
        (lambda: GAEX(3, generator_every=0), "generator_every"),
        (lambda: SimHash(3, bits=0), "bits"),
        (lambda: SimHash(3, bits=10**10), "bits"),
        (lambda: RND(3, seed=-1), "seed"),
    ],
)
def test_bad_options(build, words):
    with pytest.raises(ValueError, match=words):
        build()
