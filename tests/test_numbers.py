"""Bonuses stay useful on awkward numbers."""

import numpy as np
import pytest

from gaex import GAEX, RND, SimHash, StateCount


def paid(core, rows, batch=64):
    return np.concatenate([core.score_encoded(core.record(part)) for part in np.split(rows, len(rows) // batch)])


@pytest.mark.parametrize("kind", [GAEX, RND])
def test_the_first_steps_pay_no_more_than_later_ones(kind, rng):
    bonuses = paid(kind(4), rng.standard_normal((1024, 4), np.float32), batch=1)
    assert np.abs(bonuses[:127]).max() <= np.abs(bonuses[127:]).max() < 0.7 and bonuses[127:].std() > 0.01


@pytest.mark.parametrize("kind", [GAEX, RND])
def test_a_constant_observation_pays_nothing_and_a_change_pays(kind):
    core = kind(4)
    assert np.abs(paid(core, np.full((32_000, 4), 3, np.float32))).max() < 1e-3
    assert core.score([[3, 3, 3, 4]]) > 0.1


@pytest.mark.parametrize("kind", [GAEX, RND, SimHash, StateCount])
@pytest.mark.parametrize(("offset", "step"), [(np.float64(1e7), 0.1), (np.int64(2**32), 1), (np.int32(2**30), 1)])
def test_large_offsets_do_not_merge_states(kind, offset, step, rng):
    core = kind(1, beta=1.0)
    core.observe(offset + step * rng.integers(2, size=(4096, 1), dtype=np.int32))
    seen, also_seen, unseen = core.score(offset + step * np.int32([[0], [1], [4]]))
    assert unseen > max(seen, also_seen) + 0.05


@pytest.mark.parametrize("kind", [GAEX, RND, SimHash])
@pytest.mark.parametrize("when", [0, 50, 500, 3000])
@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_one_outlier_does_not_blind_a_bonus(kind, when, outlier, rng):
    rows = rng.standard_normal((20_480, 2), np.float32)
    leads = []
    for value in (0, outlier):
        core, rows[when, 0] = kind(2, beta=1.0), value
        core.observe(rows)
        usual, far = core.score([[0, 0], [5, 0]])
        leads.append(far - usual)
    assert leads[1] > 0.4 * leads[0] > 0


def test_simhash_has_no_cliff_in_its_width(rng):
    rows = 100 + rng.standard_normal((1024, 3)) @ rng.standard_normal((3, 200))
    means = [paid(SimHash(width), rows[:, :width]).mean() for width in (31, 32, 33, 34, 200)]
    assert max(means) < 1.5 * min(means)


def test_update_rates_change_nothing_else(rng):
    rows = np.arange(1200, dtype=np.float32)[:, None]
    core = GAEX(1, discriminator_every=100)
    core.observe(rows)
    standardize = core.recipe.standardize
    assert standardize.count == 1200 and standardize.mean == pytest.approx(rows.mean())
    new_halves = np.concatenate([core.new_and_old()[:32, 0] for _ in range(50)])
    assert set(new_halves.ravel()) == set(range(1200 - 128, 1200))


@pytest.mark.parametrize("build", [lambda: StateCount(1, state_action="no"), lambda: GAEX(1, generator="off")])
def test_a_word_is_not_a_truth_value(build):
    with pytest.raises(ValueError, match="True or False"):
        build()
