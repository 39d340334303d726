"""What each wrapper, core and kernel costs on this machine.

python benchmarks/throughput.py --env-id Venture --json cost.json --plot cost.png
python benchmarks/throughput.py --parts kernels cores import
"""

import dataclasses
import itertools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
import tyro

import gaex
from gaex._core.checks import require_count
from gaex._core.commands import brief_errors
from gaex.envs.atari import rom_name
from gaex.envs.by_name import is_atari, make_gym
from gaex.envs.mario import is_mario
from gaex.features.flattening import has_image
from timing import Result, Work, machine, race, summarize

BONUSES = ("GAEXBonus", "RNDBonus", "SimHashBonus")
ACTIONS: gym.Space = gym.spaces.Discrete(6)
Part = Literal["single", "vector", "sb3", "kernels", "tiles", "cores", "rllte", "import"]
Race = tuple[str, dict[str, Work]]


def random_actions(space: gym.Space) -> Iterator[Any]:
    space.seed(0)
    return itertools.cycle([space.sample() for _ in range(1000)])


def stepping(env: Any, steps: int = 20) -> Work:
    actions = random_actions(env.action_space)
    env.reset(seed=0)
    num_envs = getattr(env, "num_envs", 0)

    def work() -> int:
        for action in itertools.islice(actions, 1 if num_envs else steps):
            outcome = env.step(action)
            if not num_envs and (outcome[2] or outcome[3]):
                env.reset()
        return num_envs or steps

    return work


def wrapped(module: Any, make: Callable[[], Any], images: bool) -> dict[str, Any]:
    """The bare environment, and a new one under each wrapper."""
    features = module.AbstractState if images else lambda env: env
    envs = {"bare": make()} | ({"AbstractState": features(make())} if images else {})
    envs |= {name: getattr(module, name)(features(make())) for name in BONUSES}
    envs["GAEXBonus, episodic=False"] = module.GAEXBonus(features(make()), episodic=False)
    return envs | {"GAEXBonus, recipe='paper'": module.GAEXBonus(features(make()), recipe="paper")}


def single_maker(env_id: str) -> Callable[[], gym.Env]:
    if is_mario(env_id):
        return lambda: gaex.make_mario(env_id)
    return lambda: gaex.make_atari(env_id) if is_atari(env_id) else make_gym(env_id)


def gymnasium_atari(env_id: str) -> gym.Env:
    from ale_py import AtariEnv

    game = AtariEnv(rom_name(env_id), frameskip=1, repeat_action_probability=0)
    game.spec = gym.envs.registration.EnvSpec("NoFrameskip-v0", "ale_py:AtariEnv")
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(game), 4)


def bare_nes() -> Work:
    """The emulator alone, four frames to a step."""
    from gym_super_mario_bros import SuperMarioBrosEnv

    nes, actions = SuperMarioBrosEnv(), random_actions(gym.spaces.Discrete(7))
    buttons = gaex.make_mario().unwrapped.buttons  # type: ignore[attr-defined]

    def work() -> int:
        held = buttons[next(actions)]
        for _ in range(4):
            if nes.done:
                nes.reset()
            nes.step(held)
        return 1

    return work


def single_race(env_id: str, stack: ExitStack) -> Race:
    make, peers = single_maker(env_id), {}
    if is_mario(env_id):
        peers["the emulator alone"] = bare_nes()
    elif is_atari(env_id):
        peers["Gymnasium's preprocessing and stack"] = stepping(gymnasium_atari(env_id))
    envs = wrapped(gaex, make, has_image(make().observation_space))
    return f"{env_id}, one environment", peers | {
        name: stepping(stack.enter_context(closing(env))) for name, env in envs.items()
    }


def vector_race(env_id: str, num_envs: int, stack: ExitStack) -> Race:
    if is_mario(env_id) or is_atari(env_id):
        games = (gaex.vector.make_mario if is_mario(env_id) else gaex.vector.make_atari)(env_id, num_envs)
    else:
        games = gym.vector.SyncVectorEnv([single_maker(env_id)] * num_envs, autoreset_mode="SameStep")
    # All contenders step the same games, so that none meets cheaper levels or a warmer cache.
    envs = wrapped(gaex.vector, lambda: games, has_image(stack.enter_context(closing(games)).single_observation_space))
    peers = {"the emulator alone, on one core": bare_nes()} if is_mario(env_id) else {}
    return f"{env_id}, {num_envs} environments", peers | {name: stepping(env) for name, env in envs.items()}


def sb3_race(env_id: str, num_envs: int, stack: ExitStack) -> Race:
    from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

    from gaex.sb3 import VecBonus

    make = single_maker(env_id)
    features: Any = gaex.AbstractState if has_image(make().observation_space) else lambda env: env

    def stepping_sb3(venv: Any) -> Work:
        actions = random_actions(gym.vector.utils.batch_space(venv.action_space, num_envs))
        stack.enter_context(closing(venv)).reset()
        return lambda: len(venv.step(next(actions))[1])

    contenders = {"bare": stepping_sb3(VecMonitor(DummyVecEnv([make] * num_envs)))}
    for name in ("gaex", "simhash"):
        venv = DummyVecEnv([lambda: features(make())] * num_envs)
        contenders[f"VecBonus, {name}"] = stepping_sb3(VecBonus(venv, name))
    return f"{env_id}, Stable-Baselines3's DummyVecEnv of {num_envs}", contenders


def played(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Stacks and RGB screens from random play."""
    env = gaex.make_atari("SpaceInvaders", screen=True)
    env.reset(seed=0)
    steps = [env.step(action) for action in itertools.islice(random_actions(env.action_space), count)]
    return np.stack([step[0] for step in steps]), np.stack([step[4]["screen"] for step in steps])


def batches(function: Callable[[Any], Any], inputs: Any, size: int) -> Work:
    parts = np.split(inputs, len(inputs) // size)

    def work() -> int:
        for part in parts:
            function(part)
        return len(inputs)

    return work


def observe_and_score(core: Any) -> Callable[[np.ndarray], Any]:
    return lambda features: (core.observe(features), core.score(features))


def kernel_races() -> Iterator[Race]:
    import references

    stacks, screens = played(256)
    features = gaex.abstract_state(stacks)
    for size in (1, 256):
        plain = gaex.SimHash(148, bits=128, standardize=False)
        hashes = observe_and_score(references.SimHash(148, 128)), observe_and_score(plain)
        pairs: list[tuple[str, np.ndarray, Any, Any]] = [
            ("abstract_state", stacks, references.abstract_state, gaex.abstract_state),
            ("BASS", screens, references.bass, gaex.bass_features),
            ("SimHash, observe and score", features, *hashes),
        ]
        for title, inputs, theirs, ours in pairs:
            yield (
                f"{title}, batch {size}",
                {"NumPy": batches(theirs, inputs, size), "gaex": batches(ours, inputs, size)},
            )


def tile_races() -> Iterator[Race]:
    import torch

    from gaex.training.tiles import TileTrunk

    torch.set_num_threads(1)
    trunk = TileTrunk(4, 256, 256, bfloat16=False)
    stacks = torch.as_tensor(np.stack([trunk.prepare(stack) for stack in played(256)[0]]))
    ways = {"torch, on all squares": trunk.on_all_squares, "gaex": trunk.on_changed_squares}
    yield (
        "The lean trunk, acting on 32",
        {name: batches(torch.no_grad()(way), stacks, 32) for name, way in ways.items()},
    )
    yield (
        "The lean trunk and its gradient, batch 128",
        {name: batches(partial(_with_gradient, way), stacks, 128) for name, way in ways.items()},
    )


def _with_gradient(forward: Callable[[Any], Any], stacks: Any) -> None:
    forward(stacks).sum().backward()


def paying(core: gaex.Bonus, states: np.ndarray, size: int, read: Callable[[Any], Any] = np.asarray) -> Work:
    """`size` environments go round the states, each from a place of its own, in episodes of one lap."""
    tracker, envs, actions = gaex.Tracker(core, size, ACTIONS), np.arange(size), np.zeros(size, int)
    two_laps, places = np.concatenate((states, states)), itertools.cycle(range(len(states)))

    def work() -> int:
        for place in itertools.islice(places, len(states) // size):
            rows = read(two_laps[place : place + size])
            if place == 0:
                tracker.begin(envs, rows)
            tracker.pay(envs, actions, rows)
        return len(states)

    return work


class ForgetfulHash(gaex.LearnedHash):
    """The same few frames come round again here, and `LearnedHash` would look their cells up."""

    def cells(self, states: np.ndarray) -> np.ndarray:
        self._known.clear()
        return super().cells(states)


def core_races() -> Iterator[Race]:
    stacks, _ = played(256)
    kinds = gaex.abstract_state(stacks), gaex.pixel_features(stacks), gaex.tile_features(stacks)
    features = {rows.shape[1]: rows for rows in kinds}
    unlike_frames = np.random.default_rng(0).integers(256, size=(256, 42**2)).astype(np.float32)
    field = gaex.ICM, gaex.E3B, gaex.NovelD, gaex.RIDE, gaex.NGU, gaex.NGUEpisodic, gaex.RE3, gaex.Disagreement
    for size in (1, 256):
        cores: dict[str, gaex.Bonus] = {
            "GAEX": gaex.GAEX(148),
            "GAEX, episodic=False": gaex.GAEX(148, episodic=False),
            "GAEX, recipe='paper'": gaex.GAEX(148, recipe="paper"),
            "RND": gaex.RND(148),
            **{kind.__name__: kind(148, ACTIONS) for kind in field},
            "SimHash": gaex.SimHash(148),
            "SimHash on pixels, 256 bits": gaex.SimHash(52**2, bits=256, standardize=False),
            "PixelRND": gaex.PixelRND(52**2),
            "LearnedHash on new frames, between its trainings": ForgetfulHash(52**2, first_training=10**9),
            "SceneCount": gaex.SceneCount(42**2),
        }
        contenders = {name: paying(core, features[core.feature_dim], size) for name, core in cores.items()}
        contenders["SceneCount, with all its scenes in use"] = paying(gaex.SceneCount(42**2), unlike_frames, size)
        yield f"Cores, paying and training, batch {size}", contenders


def rllte_races() -> Iterator[Race]:
    """Both sides get stacks, and train as well as score. docs/performance.md says how to install rllte."""
    import torch
    from rllte.xplore.reward import RND

    theirs = RND(gaex.vector.make_atari("SpaceInvaders", 16), obs_norm_type="none")  # its faster setting
    stacks = played(256)[0]
    rollout, zeros = torch.as_tensor(stacks).float().unflatten(0, (16, 16)), torch.zeros(16, 16)
    samples = dict.fromkeys(("actions", "rewards", "terminateds", "truncateds"), zeros)
    samples |= {"observations": rollout, "next_observations": rollout}
    contenders = {
        "rllte's RND": lambda: theirs.compute(samples).numel(),
        "abstract_state and GAEX": paying(gaex.GAEX(148), stacks, 256, gaex.abstract_state),
    }
    yield "From stacks to bonuses, with training, batch 256", contenders


def import_results(rounds: int) -> list[Result]:
    program = "from time import time as t; a = t(); import gymnasium; b = t(); import gaex; print(b - a, t() - b)"
    seconds = np.array([subprocess.check_output([sys.executable, "-c", program]).split() for _ in range(rounds)], float)
    return summarize("Importing", {"gymnasium": list(1 / seconds[:, 0]), "gaex, after it": list(1 / seconds[:, 1])})


def draw(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = [list(members) for _, members in itertools.groupby(results, lambda result: result.group)]
    figure = Figure((8, 0.3 * len(results) + 0.9 * len(groups)), layout="constrained")
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=[len(group) for group in groups])[:, 0]
    for axes, group in zip(panels, groups, strict=True):
        spread = np.array([(result.ratio - result.low, result.high - result.ratio) for result in group]).T
        axes.barh([result.name for result in group], [result.ratio for result in group], xerr=spread)
        axes.set(title=group[0].group, xlabel="speed, relative to the first", ylim=(len(group) - 0.5, -0.5))
    figure.savefig(path)


def main(
    env_id: str = "Venture",
    parts: tuple[Part, ...] = ("single", "vector"),
    num_envs: tuple[int, ...] = (16,),
    seconds: float = 0.3,
    rounds: int = 9,
    json_file: Annotated[Path | None, tyro.conf.arg(name="json")] = None,
    plot: Path | None = None,
) -> None:
    """Prints each contender's speed, and its ratio to the first of its group: the median, with quartiles.

    Args:
        env_id: an Atari game, SuperMarioBros, or a Gymnasium id.
        parts: what to time.
        num_envs: the sizes of the vector environments.
        seconds: each contender's time in a round.
        rounds: interleaved rounds.
        json_file: write the figures here.
        plot: draw them into this picture.
    """
    require_count("--rounds", rounds)
    print(machine())
    results = []
    races: dict[str, Callable[[ExitStack], Any]] = {
        "single": lambda stack: [single_race(env_id, stack)],
        "vector": lambda stack: (vector_race(env_id, count, stack) for count in num_envs),
        "sb3": lambda stack: (sb3_race(env_id, count, stack) for count in num_envs),
        "kernels": lambda stack: kernel_races(),
        "tiles": lambda stack: tile_races(),
        "cores": lambda stack: core_races(),
        "rllte": lambda stack: rllte_races(),
    }
    for part in parts:
        if part == "import":
            results += import_results(rounds)
            continue
        with ExitStack() as stack:
            for group, contenders in races[part](stack):
                results += race(group, contenders, seconds, rounds)
    if json_file:
        figures = {"machine": machine(), "results": [dataclasses.asdict(result) for result in results]}
        json_file.write_text(json.dumps(figures, indent=2))
    if plot:
        draw(results, plot)


if __name__ == "__main__":
    with brief_errors():
        tyro.cli(main)
