"""Finding, in a replay, the best of the games that have just ended."""

from typing import NamedTuple

import numpy as np

from gaex.training.collector import Outcome
from gaex.training.replay import Replay


class Game(NamedTuple):
    score: float
    origins: np.ndarray
    """[2, steps] where its steps lie in the replay, newest first."""


class BestGames:
    """Make it once the replay holds the first frames."""

    def __init__(self, replay: Replay) -> None:
        self._replay, self._began = replay, replay.written - 1

    def ended_by(self, outcome: Outcome) -> Game | None:
        """The best game that this step ended. Call it for every step, once that is stored."""
        final = outcome.info.get("final_info", {})
        envs = np.flatnonzero(final.get("_episode", ())).tolist()
        if not envs:
            return None
        score, env = max((final["episode"]["r"][env], env) for env in envs)
        origins = self._replay.since(env, int(self._began[env]))
        self._began[envs] = self._replay.written[envs] - 1
        return Game(score, origins)
