"""Small environments and bonuses whose right answers are known."""

import gymnasium as gym
import numpy as np

from gaex import Bonus


class Counter(gym.Env):
    """Shows [identity, episode, step], in one reused array. Episodes end by turns: terminated, truncated."""

    observation_space = gym.spaces.Box(0, 1e6, (3,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, identity=0):
        self.identity, self.episode, self.t = identity, 0, 0
        self.buffer = np.zeros(self.observation_space.shape, self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return self.show(), {"seed": -1 if seed is None else seed, "options": str(options)}

    def step(self, action):
        self.t += 1
        over = self.t >= 1 + (3 * self.episode + self.identity) % 7
        return self.show(), self.t, over and self.episode % 2 == 1, over and self.episode % 2 == 0, {}

    def show(self):
        self.buffer[:] = self.identity, self.episode, self.t
        return self.buffer


class PixelCounter(Counter):
    """The same, drawn in the first pixels of a frame."""

    observation_space = gym.spaces.Box(0, 255, (48, 48), np.uint8)

    def show(self):
        self.buffer[:] = (7 * self.episode + 40 * self.t) % 256
        self.buffer[0, :4] = self.identity, self.episode // 256, self.episode % 256, self.t
        return self.buffer


class Picture(gym.Env):
    """Shows the given observations, one after another."""

    action_space = gym.spaces.Discrete(1)

    def __init__(self, pictures):
        self.pictures = pictures
        self.observation_space = gym.spaces.Box(0, 255, pictures.shape[1:], pictures.dtype)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.pictures[0], {}

    def step(self, action):
        self.t += 1
        return self.pictures[self.t], 0.0, False, False, {}


class Side(gym.Env):
    """A pixel game: a block shows on the left or the right, and naming its side earns a point. Ten rounds."""

    observation_space = gym.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.deal(), {}

    def step(self, action):
        self.t += 1
        reward = float(action == self.side)
        return self.deal(), reward, self.t == 10, False, {}

    def deal(self):
        self.side, top = self.np_random.integers((2, 44))
        frame = np.zeros((84, 84), np.uint8)
        frame[top : top + 40, 42 * self.side : 42 * self.side + 42] = 255
        return frame


class Vault(gym.Env):
    """A pixel game whose only reward lies behind six doors, and shows nowhere on the screen.

    Each door opens to one action of five, and any other leads back to the start. Random play gets through in about
    one game of 6,000.
    """

    CODE, STEPS = (3, 0, 4, 1, 2, 0), 8
    observation_space = gym.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gym.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door = self.t = 0
        return self.show(), {}

    def step(self, action):
        self.t += 1
        self.door = self.door + 1 if action == self.CODE[self.door] else 0
        through = self.door == len(self.CODE)
        return self.show(), float(through), through, self.t == self.STEPS, {}

    def show(self):
        frame = np.full((84, 84), 200, np.uint8)
        top, left = (28 * part for part in divmod(self.door, 3))
        frame[top + 4 : top + 24, left + 4 : left + 24] = 30
        return frame


class DeepVault(Vault):
    """Eight doors, and one game in 130,000. A learner with a replay would make the most of one lucky game."""

    CODE, STEPS = (*Vault.CODE, 4, 1), 10


class Recorder(Bonus):
    """Keeps every row, and pays for each its sum plus a half."""

    def __init__(self, feature_dim, **options):
        super().__init__(feature_dim, **options)
        self.rows = []

    def learn(self, rows):
        self.rows += rows.tolist()

    def novelty(self, codes):
        return codes.sum(axis=1, dtype=float) + 0.5


class StepRecorder(Recorder):
    """A row is the whole step, and the sum of all that its episode has arrived at before."""

    learns_first = False

    def new_memory(self, num_envs):
        return np.zeros(num_envs)

    def encode_steps(self, steps, memory):
        self.codes = np.column_stack((steps.first, steps.before, steps.action, steps.after, memory[steps.env]))
        memory[steps.env] += steps.after.sum(axis=1)
        return self.codes

    def learn_steps(self, steps):
        self.rows += self.codes.tolist()
