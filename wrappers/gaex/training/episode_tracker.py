"""Showing whole episodes to a bonus."""

import numpy as np

from gaex.bonuses.base import Bonus
from gaex.bonuses.counts import CellCount, with_actions
from gaex.bonuses.gan import GAEX
from gaex.bonuses.tracker import ONLY_ENV, Tracker
from gaex.training.actions import legal_actions
from gaex.training.episodes import Episode, Player


class EpisodeTracker:
    """A `Tracker` for a `Player`'s episodes.

    Under a bonus of the state alone, a step's code is the mark of the state arrived at. On the chain that is one
    number, and each distinct state of a batch is scored once. Under the default `GAEX`, the episodic factor
    follows the mark.
    """

    def __init__(self, bonus: Bonus, player: Player) -> None:
        self._bonus, self._player = bonus, player
        self._tracker = Tracker(bonus, 1, player.env.action_space)
        self._has_factors = type(bonus) is GAEX and bonus.episodic

    def example_code(self) -> np.ndarray:
        """An array with the shape and dtype of one step's code."""
        mark = self._player.example_mark
        if not self._tracker.whole_steps:
            return mark
        if self._has_factors:
            return np.append(mark, np.float32(0))
        return self._tracker.example_code(self._player.features(mark[None]).dtype.type)

    def record(self, episode: Episode) -> np.ndarray:
        """Shows the episode to the bonus, and returns a code for each step."""
        features = self._player.features(episode.marks)
        if not self._tracker.whole_steps:
            self._bonus.observe(features[1:])
            return episode.marks[1:]
        self._tracker.begin(ONLY_ENV, features[:1])
        if self._has_factors:
            codes = self._tracker.record(np.zeros(len(episode.actions), int), episode.actions, features[1:])
            return np.column_stack((episode.marks[1:], codes[:, -1]))
        actions = legal_actions(self._player.env.action_space, episode.actions)
        steps = zip(actions, features[1:], strict=True)
        return np.concatenate([self._tracker.record(ONLY_ENV, action, arrived[None]) for action, arrived in steps])

    def score(self, codes: np.ndarray) -> np.ndarray:
        """The bonus of each code, as the core stands now."""
        if self._has_factors:
            marks, centre = codes[:, :-1], self._bonus.beta * self._bonus.centre
            if self._player.example_mark.ndim == 0:
                marks = marks[:, 0].astype(int)
            return (codes[:, -1] * (self._score_states(marks) + centre) - centre).astype(np.float32)
        return self._bonus.score_encoded(codes) if self._tracker.whole_steps else self._score_states(codes)

    def _score_states(self, marks: np.ndarray) -> np.ndarray:
        if marks.ndim > 1:
            return self._bonus.score(marks)
        distinct, places = np.unique(marks, return_inverse=True)
        return self._bonus.score(self._player.features(distinct))[places]

    def upgrade(self, codes: np.ndarray) -> np.ndarray:
        """Stored codes as today's. For state-action counts, version 1 kept the pairs themselves and not their keys."""
        if not (isinstance(self._bonus, CellCount) and self._bonus.state_action) or codes.dtype == np.uint64:
            return codes
        pairs = codes if codes.ndim > 1 else with_actions(self._player.features(codes // 2), codes % 2)
        return self._bonus.encode(pairs)
