"""Playing whole episodes under a fixed policy, for DQN on vector observations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import gymnasium as gym
import numpy as np

from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus
from gaex.envs.chain import ChainMDP
from gaex.features.flattening import Flattener
from gaex.training.replay import Replay
from gaex.wrappers.visits import with_actions

Policy = Callable[[np.ndarray], np.ndarray]  # states to greedy actions


@dataclass(frozen=True)
class Episode:
    states: np.ndarray  # [T + 1, ...]
    actions: np.ndarray  # [T]
    rewards: np.ndarray  # [T]
    terminated: bool
    cells: np.ndarray  # [T, 3], or empty

    def store(self, replay: Replay, codes: np.ndarray) -> None:
        env = np.zeros(len(self.actions), int)
        terminated = np.arange(len(env)) == (len(env) - 1 if self.terminated else -1)
        replay.start(env[:1], self.states[:1])
        replay.add(env, self.actions, self.rewards, terminated, self.states[1:], codes)


class EnvPlayer:
    """Plays any environment with discrete actions. A state is its flattened observation."""

    def __init__(self, env: gym.Env) -> None:
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise InputError(f"DQN needs discrete actions, not {env.action_space}. Use ppo_gaex.py.")
        self.env, self.action_count = env, int(env.action_space.n)
        self.flatten = Flattener(env.observation_space)
        self.example_state = np.zeros(self.flatten.width, np.float32)

    def play(self, policy: Policy, epsilon: float, count: int, rng: np.random.Generator) -> list[Episode]:
        return [self._play_one(policy, epsilon, rng) for _ in range(count)]

    def _play_one(self, policy: Policy, epsilon: float, rng: np.random.Generator) -> Episode:
        # A seed from the run's generator makes the episode after a resume the same one.
        states = [self.flatten(self.env.reset(seed=int(rng.integers(2**31)))[0]).copy()]
        actions, rewards, cells = [], [], []
        terminated = truncated = False
        while not (terminated or truncated):
            actions.append(int(rng.integers(self.action_count) if rng.random() < epsilon else policy(states[-1])[0]))
            observation, reward, terminated, truncated, info = self.env.step(actions[-1])
            states.append(self.flatten(observation).copy())
            rewards.append(reward)
            cells += [info["cell"]] if "cell" in info else []
        return Episode(np.concatenate(states), np.array(actions), np.array(rewards), terminated, np.array(cells))

    def example_code(self, bonus: Bonus) -> np.ndarray:
        return np.zeros(bonus.feature_dim + bonus.state_action, np.float32)

    def record(self, bonus: Bonus, episode: Episode) -> np.ndarray:
        """Shows the episode to the bonus, and returns what `score` needs of each step."""
        states = episode.states
        rows = with_actions(states[:-1], episode.actions) if bonus.state_action else states[1:]
        bonus.observe(rows)
        return rows

    def score(self, bonus: Bonus, codes: Any) -> np.ndarray:
        return bonus.score(codes)


class ChainPlayer(EnvPlayer):
    """Plays the chain from its tables. A state is its number, and one pass over all gives the whole policy."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.chain = chain = cast(ChainMDP, env.unwrapped)
        self.example_state = np.zeros((), np.int64)
        self._successors = chain.successors.tolist()

    def play(self, policy: Policy, epsilon: float, count: int, rng: np.random.Generator) -> list[Episode]:
        greedy = policy(np.arange(self.chain.n)).tolist()
        return [self._walk(greedy, epsilon, rng) for _ in range(count)]

    def _walk(self, greedy: list[int], epsilon: float, rng: np.random.Generator) -> Episode:
        horizon, successors = self.chain.horizon, self._successors
        forced = np.where(rng.random(horizon) < epsilon, rng.integers(2, size=horizon), -1)
        path = [state := self.chain.START]
        for action in forced.tolist():
            path.append(state := successors[state][greedy[state] if action < 0 else action])
        states = np.array(path)
        actions = np.where(forced < 0, np.array(greedy)[states[:-1]], forced)
        return Episode(states, actions, self.chain.rewards[states[:-1], actions], False, self.chain.cells(states[1:]))

    def example_code(self, bonus: Bonus) -> np.ndarray:
        return self.example_state

    def _features(self, bonus: Bonus, codes: np.ndarray) -> np.ndarray:
        if bonus.state_action:
            return with_actions(self.chain.one_hot(codes // 2), codes % 2)
        return self.chain.one_hot(codes)

    def record(self, bonus: Bonus, episode: Episode) -> np.ndarray:
        codes = 2 * episode.states[:-1] + episode.actions if bonus.state_action else episode.states[1:]
        bonus.observe(self._features(bonus, codes))
        return codes

    def score(self, bonus: Bonus, codes: Any) -> np.ndarray:
        distinct, places = np.unique(codes, return_inverse=True)
        return bonus.score(self._features(bonus, distinct))[places]


def make_player(env: gym.Env) -> EnvPlayer:
    """The chain's tables stand in for `step` only where no wrapper or subclass could change what it does."""
    inner = env.env if type(env) is gym.wrappers.RecordEpisodeStatistics else env
    return ChainPlayer(env) if type(inner) is ChainMDP else EnvPlayer(env)
