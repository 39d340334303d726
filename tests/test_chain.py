import itertools

import numpy as np
import pytest

from gaex import ChainMDP
from gaex.training.episodes import ChainPlayer


def total(chain, actions):
    chain.reset()
    steps = [chain.step(action) for action in actions]
    assert [step[2:4] for step in steps] == [(False, False)] * (len(steps) - 1) + [(False, True)]
    return sum(step[1] for step in steps)


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_best_return_is_exactly_10(shuffled):
    chain = ChainMDP(3, shuffled)
    assert max(total(chain, actions) for actions in itertools.product((0, 1), repeat=11)) == 10


def test_right_earns_10_and_left_a_little():
    assert total(ChainMDP(200), [1] * 208) == 10
    assert total(ChainMDP(200), [0] * 208) == pytest.approx(0.207)


def test_shuffling_is_seeded_and_differs_by_state():
    first, again, other = (ChainMDP(50, True, seed) for seed in (1, 1, 2))
    first.reset(seed=9)
    assert first.right.tolist() == again.right.tolist() != other.right.tolist()
    assert 15 < first.right.sum() < 35
    assert total(first, [*first.right[1:], *[first.right[-1]] * 9]) == 10


def test_playing_from_tables_equals_stepping(rng):
    chain = ChainMDP(6, True)
    for episode in ChainPlayer(chain).play(lambda states: chain.right[states], 0.5, 20, rng, 99, None):
        chain.reset()
        steps = [chain.step(action) for action in episode.actions]
        assert [np.argmax(step[0]) for step in steps] == episode.states[1:].tolist()
        assert [step[1] for step in steps] == episode.rewards.tolist() and steps[-1][3]


def test_bad_input():
    for length in (2, 2.5, 10**6):
        with pytest.raises(ValueError, match="chain length"):
            ChainMDP(length)
    with pytest.raises(ValueError, match="from 0 to 1"):
        ChainMDP().step(2)
