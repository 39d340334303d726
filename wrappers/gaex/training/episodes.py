"""Playing whole episodes under a fixed policy, for DQN on vector observations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import gymnasium as gym
import numpy as np

from gaex._core.checks import InputError
from gaex.envs.chain import ChainMDP
from gaex.training.actions import legal_actions
from gaex.training.inputs import FlatInputs
from gaex.wrappers.features import reader_of

Policy = Callable[[np.ndarray], np.ndarray]  # states to greedy actions


@dataclass(frozen=True)
class Episode:
    """T steps from a reset."""

    states: np.ndarray
    """[T + 1, ...] as the network takes them."""
    marks: np.ndarray
    """[T + 1, ...] from which `Player.features` gives what the bonus sees."""
    actions: np.ndarray
    """[T] counted from 0."""
    rewards: np.ndarray
    terminated: bool
    cut: bool
    """Whether the player stopped it, and not the environment."""
    cells: np.ndarray
    """[T, 3] places for the coverage map, or empty."""


class Player:
    """Plays any environment with discrete actions. A state is its flattened observation. `make_player` gives one."""

    def __init__(self, env: gym.Env) -> None:
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise InputError(f"DQN needs discrete actions, not {env.action_space}. Use ppo_gaex.py.")
        self.env, self.action_count = env, int(env.action_space.n)
        self.states, self._reader = FlatInputs(env.observation_space), reader_of(env)
        self.state_dim, self.feature_dim = self.states.width, self._reader.width
        self.example_state = np.zeros(self.state_dim, np.float32)
        self.example_mark = np.zeros(
            self.feature_dim, self._reader.flatten.dtype if self._reader.flatten else np.float64
        )
        self._has_time_limit = env.spec is not None and env.spec.max_episode_steps is not None

    def features(self, marks: np.ndarray) -> np.ndarray:
        return marks

    def play(
        self,
        policy: Policy,
        epsilon: float,
        count: int,
        rng: np.random.Generator,
        longest: int,
        must_stop: Callable[[int], bool],
    ) -> Iterator[Episode]:
        """Plays `count` episodes, ε-greedily.

        Args:
            longest: an episode is cut after this many steps.
            must_stop: is told an episode's steps so far, and may cut it, if the environment has no time limit.
        """
        for _ in range(count):
            # A seed from the run's generator makes the episode after a resume the same one.
            observation, info = self.env.reset(seed=int(rng.integers(2**31)))
            states, marks = [self.states(observation)], [self._reader.read(observation, info).copy()]
            actions, rewards, cells = [], [], []
            terminated = truncated = cut = False
            while not (terminated or truncated or cut):
                action = rng.integers(self.action_count, size=1) if rng.random() < epsilon else policy(states[-1])
                observation, reward, terminated, truncated, info = self.env.step(
                    legal_actions(self.env.action_space, action).item()
                )
                states.append(self.states(observation))
                marks.append(self._reader.read(observation, info).copy())
                actions.append(action.item())
                rewards.append(float(reward))
                cells += [info["cell"]] if "cell" in info else []
                cut = len(actions) >= longest or (not self._has_time_limit and must_stop(len(actions)))
            yield Episode(
                states=np.concatenate(states),
                marks=np.concatenate(marks),
                actions=np.array(actions),
                rewards=np.array(rewards),
                terminated=terminated,
                cut=not (terminated or truncated),
                cells=np.array(cells),
            )


class ChainPlayer(Player):
    """Plays the chain from its tables. A state is its number, and one pass over all gives the whole policy."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.chain = cast(ChainMDP, env.unwrapped)
        self.example_state = self.example_mark = np.zeros((), np.int64)
        self._successors = self.chain.successors.tolist()

    def features(self, marks: np.ndarray) -> np.ndarray:
        return self.chain.one_hot(marks)

    def play(
        self,
        policy: Policy,
        epsilon: float,
        count: int,
        rng: np.random.Generator,
        longest: int,
        must_stop: Callable[[int], bool],
    ) -> Iterator[Episode]:
        greedy = policy(np.arange(self.chain.n)).tolist()
        return (self._walk(greedy, epsilon, rng) for _ in range(count))

    def _walk(self, greedy: list[int], epsilon: float, rng: np.random.Generator) -> Episode:
        chain, successors = self.chain, self._successors
        forced = np.where(rng.random(chain.horizon) < epsilon, rng.integers(2, size=chain.horizon), -1)
        state = chain.START
        path = [state]
        for action in forced.tolist():
            state = successors[state][greedy[state] if action < 0 else action]
            path.append(state)
        states = np.array(path)
        actions = np.where(forced < 0, np.array(greedy)[states[:-1]], forced)
        rewards = chain.rewards[states[:-1], actions]
        return Episode(states, states, actions, rewards, terminated=False, cut=False, cells=chain.cells(states[1:]))


def make_player(env: gym.Env) -> Player:
    """The chain's tables stand in for `step` only where no wrapper or subclass could change what it does."""
    inner = env.env if type(env) is gym.wrappers.RecordEpisodeStatistics else env
    return ChainPlayer(env) if type(inner) is ChainMDP else Player(env)
