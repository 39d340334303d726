"""The field's bonuses beside rllte's, with the same inputs, networks and training. docs/performance.md installs it.

PYTHONPATH=rllte python benchmarks/peer_bonuses.py
"""

from typing import Any, Literal

import gymnasium as gym
import numpy as np
import torch
import tyro

import gaex
from timing import Work, machine, race

ENVS, STEPS, BATCH, HIDDEN, STORED = 64, 16, 256, 256, 1000
ACTIONS: gym.Space = gym.spaces.Discrete(7)
SHAPES = {"features": (148,), "pixels": (1, 52, 52)}


class RE3(gaex.RE3):
    CAPACITY = STORED


class Disagreement(gaex.Disagreement):
    SHARE = 0.2  # rllte gives each batch to one model of the five


# Ours, rllte's name, the width that rllte has by default, and its options. It has no NovelD.
PAIRS: dict[str, tuple[Any, str, int, dict[str, Any]]] = {
    "ICM": (gaex.ICM, "ICM", 128, {}),
    "E3B": (gaex.E3B, "E3B", 128, {}),
    "RIDE": (gaex.RIDE, "RIDE", 128, {}),
    "NGU": (gaex.NGU, "NGU", 32, {}),
    "NGUEpisodic": (gaex.NGUEpisodic, "PseudoCounts", 32, {}),
    "RE3": (RE3, "RE3", 128, {"storage_size": STORED, "k": 3}),
    "Disagreement": (Disagreement, "Disagreement", 128, {"ensemble_size": 5}),
}


class Spaces(gym.vector.VectorEnv):
    """All that rllte reads of an environment."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.num_envs, self.single_action_space = ENVS, ACTIONS
        self.single_observation_space = gym.spaces.Box(-1, 1, shape)


def contenders(name: str, shape: tuple[int, ...]) -> dict[str, Work]:
    """Each scores a rollout and trains on all of it, in batches of 256. Episodes last 256 steps."""
    from rllte.xplore import reward

    kind, their_name, width, options = PAIRS[name]
    rng = np.random.default_rng(0)
    states = rng.uniform(-1, 1, (STEPS + 1, ENVS, *shape)).astype(np.float32)
    actions, rows = rng.integers(7, size=(STEPS, ENVS)), states.reshape(STEPS + 1, ENVS, -1)
    ended = np.zeros((STEPS, ENVS), bool)
    turns = {"ours": 0, "theirs": 0}

    def ends(side: str) -> np.ndarray:
        turns[side] += 1
        ended[-1] = np.arange(ENVS) % 16 == turns[side] % 16
        return ended

    peer = getattr(reward, their_name)(Spaces(shape), latent_dim=width, obs_norm_type="none", **options)
    peer.mrs = 5.0  # its NGU reads this, and forgets to store it
    sizes = {"width": width, "hidden": HIDDEN, "train_every": BATCH, "batch_size": BATCH}
    tracker = gaex.Tracker(kind(rows.shape[2], ACTIONS, pixels=len(shape) > 1, device="cpu", **sizes), ENVS, ACTIONS)
    envs = np.arange(ENVS)
    tracker.begin(envs, rows[0])

    def theirs() -> int:
        nothing = np.zeros((STEPS, ENVS), np.float32)
        arrays = states[:-1], actions, nothing, ends("theirs").astype(np.float32), nothing, states[1:]
        names = "observations", "actions", "rewards", "terminateds", "truncateds", "next_observations"
        samples = dict(zip(names, map(torch.as_tensor, arrays), strict=True))
        for step in range(STEPS):
            peer.watch(*(column[step] for column in samples.values()))
        return peer.compute(samples).numel()

    def ours() -> int:
        for step, last in enumerate(ends("ours")):
            tracker.pay(envs, actions[step], rows[step + 1])
            tracker.begin(envs[last], rows[0, last])
        return ENVS * STEPS

    # Until its store is full, either side's RE3 has fewer states to search.
    for _ in range(STORED // STEPS + 1 if name == "RE3" else 0):
        theirs(), ours()
    return {"rllte": theirs, "gaex": ours}


def main(
    inputs: tuple[Literal["features", "pixels"], ...] = ("features", "pixels"), seconds: float = 0.5, rounds: int = 5
) -> None:
    """Prints samples a second on one thread, and the ratio to rllte: the median, with quartiles."""
    print(machine())
    torch.set_num_threads(1)
    for kind in inputs:
        for name in PAIRS:
            race(f"{name} on {kind}", contenders(name, SHAPES[kind]), seconds, rounds)


if __name__ == "__main__":
    tyro.cli(main)
