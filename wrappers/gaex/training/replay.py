"""A replay that stores each frame once."""

import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gaex._core.checks import InputError, require_count
from gaex._core.machine import usable_memory
from gaex._core.state import Stateful
from gaex._core.transfer import upload
from gaex.training.episodes import Episode
from gaex.training.rewards import RewardSizes

_DEVICE_HEADROOM = 3e9  # bytes left on a GPU for networks and activations
_GATHERING_THREADS, _WORTH_THREADS = 2, 2**23  # one thread cannot fill the memory's bandwidth; bytes
_DISCRETE_ACTION = np.zeros((), np.int32)
_CANDIDATES = 32  # steps scored for each one that is drawn by its bonus
_PIECE_BYTES = 2**26
_MOST_SAMPLED_STEPS = 2**26


@dataclass(frozen=True)
class Batch:
    """B windows of up to n steps each, on the training device."""

    states: torch.Tensor
    """[B, depth, ...]"""
    actions: torch.Tensor
    """[B, ...]"""
    rewards: torch.Tensor
    """[B, n], zero past a window's end."""
    lengths: torch.Tensor
    """[B]"""
    terminated: torch.Tensor
    """[B] whether a window ends in a terminal state."""
    life_lost: torch.Tensor
    """[B] whether a life was lost inside a window."""
    next_states: torch.Tensor
    """[B, depth, ...] at a window's end."""
    codes: Any
    """[M, ...] the bonus's codes for the M steps that lie inside the windows."""
    places: torch.Tensor
    """[M] where those steps lie in the flattened [B, n]."""

    @property
    def terminal_steps(self) -> torch.Tensor:
        """[B, n] whether each step arrives at a terminal state."""
        counts = torch.arange(1, self.rewards.shape[1] + 1, device=self.lengths.device)
        return (counts == self.lengths[:, None]) & self.terminated[:, None]

    def spread(self, bonuses: np.ndarray | torch.Tensor) -> torch.Tensor:
        """Lays out one bonus for each code as the rewards are: [M] to [B, n]."""
        flat = self.rewards.new_zeros(self.rewards.numel())
        return flat.scatter_(0, self.places, upload(bonuses, flat.device)).view_as(self.rewards)


class Replay(Stateful):
    """A ring of states for each environment. A slot holds one frame, and the step that arrived at it.

    An episode's first state takes a slot of its own, which no stack or window crosses. Frames live on the
    training device if they fit there. The small arrays stay on the host, so sampling never waits for a GPU.

    Args:
        frame, code: examples that give the shape and dtype of a frame and of the bonus's code for a step.
        action: an example of an action, for those that are not one whole number.
        codes_on_device: keep codes with the frames and sample them as tensors, not as NumPy arrays.
        upgrade_codes: turns the codes that an earlier version stored into today's.
    """

    saved = ("written", "starts", "actions", "rewards", "terminated", "life_lost", "reward_sizes")

    def __init__(
        self,
        capacity: int,
        num_envs: int,
        frame: np.ndarray,
        code: np.ndarray,
        *,
        depth: int,
        max_steps: int,
        device: torch.device,
        codes_on_device: bool = False,
        action: np.ndarray = _DISCRETE_ACTION,
        upgrade_codes: Callable[[Any], Any] = np.asarray,
    ) -> None:
        require_count("num_envs", num_envs)
        require_count("buffer_size", capacity, num_envs * (depth + require_count("n_step", max_steps) + 2))
        self.slots, self.depth, self.max_steps = capacity // num_envs, depth, max_steps
        size = self.slots * num_envs
        self.nbytes = size * (frame.nbytes + code.nbytes + action.nbytes + 7)
        self.device, self.home = device, _home(self.nbytes, capacity, device)
        self.frames = self._allocate(size, frame)
        self.codes: Any = self._allocate(size, code) if codes_on_device else np.zeros((size, *code.shape), code.dtype)
        self.written = np.zeros(num_envs, np.int64)
        self.starts, self.terminated, self.life_lost = (np.zeros(size, bool) for _ in range(3))
        self.actions, self.rewards = np.zeros((size, *action.shape), action.dtype), np.zeros(size, np.float32)
        self._rewarded, self._list_rewards_at = np.zeros(0, np.int64), 0
        self.reward_sizes = RewardSizes()
        self._upgrade_codes = upgrade_codes

    def _allocate(self, size: int, example: np.ndarray) -> torch.Tensor:
        return torch.empty((size, *example.shape), dtype=torch.as_tensor(example).dtype, device=self.home)

    def _index(self, envs: np.ndarray, times: np.ndarray) -> np.ndarray:
        return envs * self.slots + times % self.slots

    def _write(self, store: Any, index: np.ndarray, values: np.ndarray) -> None:
        if isinstance(store, np.ndarray):
            store[index] = values
        else:
            store.index_copy_(0, upload(index, self.home), upload(np.ascontiguousarray(values), self.home))

    def _read(self, store: Any, index: np.ndarray) -> Any:
        if isinstance(store, np.ndarray):
            return store.take(index, axis=0)
        places = upload(index.ravel(), self.home)
        if self.home.type == self.device.type:
            rows = store.index_select(0, places)
        else:
            rows = _gather_on_host(store, places, pinned=self.device.type == "cuda")
        return upload(rows, self.device).unflatten(0, index.shape)

    def _append(self, envs: np.ndarray, frames: np.ndarray, starts: bool) -> np.ndarray:
        earlier_rows_of_its_env = np.arange(len(envs)) - np.searchsorted(envs, envs)
        index = self._index(envs, self.written[envs] + earlier_rows_of_its_env)
        self._write(self.frames, index, frames)
        self.starts[index] = starts
        self.written += np.bincount(envs, minlength=len(self.written))
        return index

    def start(self, envs: np.ndarray, frames: np.ndarray) -> None:
        """Begins an episode in each of `envs`. One that had not terminated counts as truncated."""
        if len(envs):
            self._append(envs, frames, True)

    def add(
        self,
        envs: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        frames: np.ndarray,
        codes: np.ndarray,
        life_lost: np.ndarray | bool = False,
    ) -> None:
        """Adds steps, with the frames that they arrived at. `envs` is sorted, and repeats for a sequence."""
        if len(envs) >= self.slots and np.bincount(envs).max() >= self.slots:
            raise InputError(f"An episode of {len(envs)} steps does not fit the replay: raise --buffer-size")
        index = self._append(envs, frames, False)
        self.actions[index], self.rewards[index], self.terminated[index] = actions, rewards, terminated
        self.life_lost[index] = life_lost
        self.reward_sizes.include(rewards)
        self._write(self.codes, index, codes)

    def add_episode(self, episode: Episode, codes: np.ndarray) -> None:
        """Adds a whole episode to the first environment's ring."""
        env = np.zeros(len(episode.actions), int)
        terminated = np.zeros(len(env), bool)
        terminated[-1] = episode.terminated
        self.start(env[:1], episode.states[:1])
        self.add(env, episode.actions, episode.rewards, terminated, episode.states[1:], codes)

    def _oldest(self) -> np.ndarray:
        """The first time in each ring whose whole stack is still there."""
        return np.where(self.written > self.slots, self.written - self.slots + self.depth - 1, 0)

    def uniform(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[2, count] origins, each an environment and a time, drawn evenly from all stored steps."""
        oldest = self._oldest()
        ends = np.cumsum(np.maximum(self.written - 1 - oldest, 0))
        if not ends[-1]:
            raise InputError("The replay holds no steps yet")
        origins = np.empty((2, 0), np.int64)
        while origins.shape[1] < count:
            draws = rng.integers(ends[-1], size=count + 8)
            envs = np.searchsorted(ends, draws, side="right")
            origins = np.hstack((origins, self._acted_in(envs, self.written[envs] - 1 - (ends[envs] - draws))))
        return origins[:, :count]

    def before_rewards(self, most: int, span: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `most` origins, and no more than there are rewards, each within `span` steps before a reward."""
        if (written := int(self.written.sum())) >= self._list_rewards_at:
            # The search reads every slot, so it waits until a thousandth of them are new.
            self._rewarded = np.flatnonzero((self.rewards > 0) & ~self.starts)
            self._list_rewards_at = written + len(self.rewards) // 1000
        count = min(most, len(self._rewarded))
        envs, slots = np.divmod(self._rewarded[rng.integers(len(self._rewarded), size=count)], self.slots)
        newest = self.written[envs] - 1
        return self._before(envs, newest - (newest - slots) % self.slots, span, rng)

    def before_bonuses(self, most: int, span: int, score: Callable[[Any], Any], rng: np.random.Generator) -> np.ndarray:
        """Up to `most` origins, each within `span` steps before a step that is drawn by the square of its bonus.

        Args:
            score: gives the bonuses of codes. Steps whose bonus is 0 or less are never drawn.
        """
        envs, times = self.uniform(_CANDIDATES * most, rng)
        bonuses = score(self._read(self.codes, self._index(envs, times + 1))) if most else ()
        weights = np.maximum(torch.as_tensor(bonuses).numpy(force=True), 0, dtype=float) ** 2
        if not weights.any():
            return np.empty((2, 0), np.int64)
        drawn = rng.choice(len(weights), most, p=weights / weights.sum())
        return self._before(envs[drawn], times[drawn] + 1, span, rng)

    def _before(self, envs: np.ndarray, arrivals: np.ndarray, span: int, rng: np.random.Generator) -> np.ndarray:
        times = arrivals - rng.integers(1, span + 1, len(envs))
        stored = times >= self._oldest()[envs]
        return self._acted_in(envs[stored], times[stored])

    def since(self, env: int, time: int) -> np.ndarray:
        """The origins of one environment's stored steps from `time` on, newest first."""
        times = np.arange(self.written[env] - 2, max(time, self._oldest()[env]) - 1, -1)
        return self._acted_in(np.full_like(times, env), times)

    def _acted_in(self, envs: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.stack((envs, times))[:, ~self.starts[self._index(envs, times + 1)]]

    def _stacks(self, envs: np.ndarray, times: np.ndarray) -> torch.Tensor:
        index = np.empty((len(envs), self.depth), np.int64)
        for position in reversed(range(self.depth)):
            index[:, position] = self._index(envs, times)
            times = times - ~self.starts[index[:, position]]
        return self._read(self.frames, index)

    def batch(self, origins: np.ndarray, steps: int | np.ndarray) -> Batch:
        """The windows of `steps` steps from each origin, cut short at an episode's end or the newest step."""
        envs, times = origins
        require_count("--batch-size times --n-step", len(envs) * self.max_steps, 0, _MOST_SAMPLED_STEPS)
        ahead = np.arange(1, self.max_steps + 1)
        window = self._index(envs[:, None], times[:, None] + ahead)
        reach = np.minimum(steps, self.written[envs] - 1 - times)
        inside = np.logical_and.accumulate((ahead <= reach[:, None]) & ~self.starts[window], axis=1)
        lengths, actions = inside.sum(axis=1), self.actions[window[:, 0]]
        return Batch(
            states=self._stacks(envs, times),
            actions=upload(actions.astype(np.int64) if actions.dtype.kind in "iu" else actions, self.device),
            rewards=upload(np.where(inside, self.rewards[window], np.float32(0)), self.device),
            lengths=upload(lengths, self.device),
            terminated=upload(self.terminated[self._index(envs, times + lengths)], self.device),
            life_lost=upload((inside & self.life_lost[window]).any(axis=1), self.device),
            next_states=self._stacks(envs, times + lengths),
            codes=self._read(self.codes, window[inside]),
            places=upload(np.flatnonzero(inside), self.device),
        )

    def _pieces(self, store: Any) -> Iterator[Any]:
        """Views of the filled slots, small enough to copy off a GPU one at a time."""
        rows = max(1, _PIECE_BYTES // max(1, store[:1].nbytes))
        for env, written in enumerate(self.written):
            filled = store[env * self.slots :][: min(written, self.slots)]
            yield from (filled[first : first + rows] for first in range(0, len(filled), rows))

    def state_dict(self) -> dict[str, Any]:
        """Frames and codes are iterators over the live storage: use them before the next step is added."""
        return super().state_dict() | {"frames": self._pieces(self.frames), "codes": self._pieces(self.codes)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        # Version 1 has no lost lives, as each of them ended an episode.
        # Where the sizes of rewards were not saved, they are taken from the stored rewards.
        earlier = {"life_lost": np.zeros_like(self.life_lost), "reward_sizes": RewardSizes().state_dict()}
        super().load_state_dict({**earlier, **state})
        self.reward_sizes.include(self.rewards)
        for store, pieces in ((self.frames, state["frames"]), (self.codes, map(self._upgrade_codes, state["codes"]))):
            for piece, stored in zip(self._pieces(store), pieces, strict=True):
                piece[:] = torch.as_tensor(stored) if isinstance(piece, torch.Tensor) else np.asarray(stored)


def _gather_on_host(store: torch.Tensor, places: torch.Tensor, pinned: bool) -> torch.Tensor:
    """Straight into the memory that a GPU copies from, and not on torch's threads, which spin against the emulators."""
    rows = torch.empty((len(places), *store.shape[1:]), dtype=store.dtype, pin_memory=pinned)
    if rows.nbytes < _WORTH_THREADS:
        return torch.index_select(store, 0, places, out=rows)
    shares = zip(places.chunk(_GATHERING_THREADS), rows.chunk(_GATHERING_THREADS), strict=True)
    with ThreadPoolExecutor(_GATHERING_THREADS) as threads:
        list(threads.map(lambda share: torch.index_select(store, 0, share[0], out=share[1]), shares))
    return rows


def _home(nbytes: int, capacity: int, device: torch.device) -> torch.device:
    if device.type == "cuda" and nbytes + _DEVICE_HEADROOM <= torch.cuda.mem_get_info(device)[0]:
        return device
    if nbytes > (free := usable_memory()):
        raise InputError(
            f"A replay of {capacity:,} steps needs {nbytes / 1e9:.1f} GB, and {free / 1e9:.1f} GB of memory is "
            f"free. Lower --buffer-size to {int(0.8 * capacity * free / nbytes):,} or less."
        )
    if device.type == "cuda":
        print(
            f"The replay's {nbytes / 1e9:.1f} GB do not fit the GPU, so it stays in host memory, which is slower. "
            "A smaller --buffer-size may fit.",
            file=sys.stderr,
        )
    return torch.device("cpu")
