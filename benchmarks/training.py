"""Training speed with the bonus on, beside Stable-Baselines3 with none, in alternating runs.

python benchmarks/training.py --races lean hashes paper fast ppo sac chain

Each contender runs in a process of its own, and is timed only once its updates have begun.
"""

import contextlib
import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, Literal, get_args

import torch
import tyro

import gaex
from gaex.envs.by_name import is_atari
from gaex.experiments.scripts import find_script
from gaex.training.run import Run
from throughput import stepping
from timing import machine, rate_of, summarize

Race = Literal["lean", "hashes", "paper", "fast", "ppo", "sac", "chain"]
BUFFER, LEARNING_STARTS = 50_000, 2048
_LEARNED_HASH = "learned-hash --bonus-options first_training=4000 updates=1"
HASHES = {
    "pixel-simhash": "pixel-simhash",
    "bass": "bass",
    "learned-hash, between its trainings": _LEARNED_HASH,
    # As many updates for each row as by default, but spread out, so that a few seconds hold their share.
    "learned-hash, with its trainings": f"{_LEARNED_HASH} retrain_every=600",
}


class Stopwatch:
    """Steps per second between two moments at which whole rounds of work have been done."""

    def __init__(self, warm_up: int, seconds: float) -> None:
        self.warm_up, self.seconds = warm_up, seconds
        self.start: tuple[float, int] | None = None
        self.rate = 0.0

    def running(self, step: int) -> bool:
        if self.start is None:
            self.start = (time.perf_counter(), step) if step >= self.warm_up else None
        elif (elapsed := time.perf_counter() - self.start[0]) >= self.seconds:
            self.rate = (step - self.start[1]) / elapsed
        return not self.rate


def ours(script: str, flags: str, watch: Stopwatch) -> float:
    class TimedRun(Run):
        def continues(self) -> bool:
            return watch.running(self.step) and super().continues()

    module: Any = find_script(script)
    module.Run = TimedRun
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        module.train(module.Args.parse([*flags.split(), "--total-timesteps", str(10**12), "--run-dir", folder]))
    return watch.rate


def timed_learning(model: Any, watch: Stopwatch) -> float:
    from stable_baselines3.common.callbacks import BaseCallback

    class Timer(BaseCallback):
        def _on_rollout_start(self) -> None:
            watch.running(self.model.num_timesteps)

        def _on_step(self) -> bool:
            return not watch.rate

    model.learn(10**12, callback=Timer())
    model.env.close()
    return watch.rate


def sb3_envs(env_id: str, num_envs: int, processes: bool) -> Any:
    import ale_py  # noqa: F401  (registers the games)
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

    if not is_atari(env_id):
        return make_vec_env(env_id, num_envs)
    options: Any = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    options = options if processes else {"vec_env_cls": DummyVecEnv}
    return VecFrameStack(make_atari_env(f"{env_id}NoFrameskip-v4", num_envs, **options), 4)


def sb3_dqn(env_id: str, num_envs: int, watch: Stopwatch) -> float:
    """Batch 32 every 4 steps, as in the paper preset."""
    from stable_baselines3 import DQN

    schedule: Any = {"train_freq": max(1, 4 // num_envs), "gradient_steps": max(1, num_envs // 4)}
    envs = sb3_envs(env_id, num_envs, processes=num_envs > 4)
    model = DQN("CnnPolicy", envs, buffer_size=BUFFER, learning_starts=LEARNING_STARTS, batch_size=32, **schedule)
    return timed_learning(model, watch)


def sb3_chain(length: int, num_envs: int, watch: Stopwatch) -> float:
    """Table 2: batch 300 every two episodes."""
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_vec_env

    table_2: Any = {"buffer_size": 10_000, "learning_starts": 10_000, "batch_size": 300, "n_steps": 10}
    table_2 |= {"train_freq": 2 * (length + 8) // num_envs, "policy_kwargs": {"net_arch": [64, 128, 256, 128]}}
    torch.set_num_threads(1)
    envs = make_vec_env(partial(gaex.ChainMDP, length), num_envs)
    return timed_learning(DQN("MlpPolicy", envs, device="cpu", **table_2), watch)


def sb3_ppo(env_id: str, watch: Stopwatch) -> float:
    from stable_baselines3 import PPO

    args, pixels = find_script("ppo_gaex").Args.parse(["--env-id", env_id]), is_atari(env_id)
    same: Any = {"n_steps": args.num_steps, "n_epochs": args.epochs, "ent_coef": args.entropy_weight}
    same["batch_size"] = args.num_envs * args.num_steps // args.minibatches
    if not pixels:
        torch.set_num_threads(1)
    envs = sb3_envs(env_id, args.num_envs, processes=True)
    return timed_learning(PPO("CnnPolicy" if pixels else "MlpPolicy", envs, **same), watch)


def sb3_sac(env_id: str, threads: int, watch: Stopwatch) -> float:
    """Its defaults are ours, but for the steps before the first update."""
    from stable_baselines3 import SAC

    torch.set_num_threads(threads)
    return timed_learning(SAC("MlpPolicy", env_id, learning_starts=1000), watch)


def emulators(flags: str, watch: Stopwatch) -> float:
    """The games of a DQN run, under random actions, on all cores."""
    args = find_script("dqn_gaex").Args.parse(flags.split())
    work = stepping(
        gaex.vector.make_atari(args.env_id, args.num_envs, frame_skip=4 * args.action_repeat, **args.rules())
    )
    rate_of(work, 1)
    return args.action_repeat * rate_of(work, watch.seconds)


def main(
    races: tuple[Race, ...] = get_args(Race),
    env_id: str = "Venture",
    peer_envs: tuple[int, ...] = (1, 4, 16),
    seconds: float = 10,
    rounds: int = 3,
) -> None:
    """Prints agent steps per second, and the ratio to the fastest peer: the median, with quartiles.

    Args:
        races: which trainers to time.
        env_id: the Atari game.
        peer_envs: the numbers of environments that Stable-Baselines3's DQN tries.
        seconds: each run's timed part.
        rounds: alternations.
    """
    dqn = f"--env-id {env_id} --buffer-size {BUFFER} --learning-starts {LEARNING_STARTS}"
    Contenders = dict[str, Callable[[Stopwatch], float]]
    groups: dict[str, list[tuple[str, int, Contenders, Contenders]]] = {
        "lean": [
            (
                f"DQN on {env_id}, with the default flags",
                20_000,
                {
                    f"{count} emulators alone": partial(emulators, f"--env-id {env_id} --num-envs {count}")
                    for count in (32, 256)
                },
                {"dqn_gaex.py": partial(ours, "dqn_gaex", f"--env-id {env_id}")},
            )
        ],
        "hashes": [
            (
                f"DQN on {env_id}, with the count paper's hashes",
                11_000,  # after the first update, and the autoencoder's first training
                {"the default bonus": partial(ours, "dqn_gaex", f"--env-id {env_id}")},
                {
                    name: partial(ours, "dqn_gaex", f"--env-id {env_id} --bonus {flags}")
                    for name, flags in HASHES.items()
                },
            )
        ],
        "paper": [
            (
                f"DQN on {env_id}, batch 32 every 4 steps",
                LEARNING_STARTS + 256,
                {f"Stable-Baselines3, {count} envs": partial(sb3_dqn, env_id, count) for count in peer_envs},
                {"dqn_gaex.py --preset paper": partial(ours, "dqn_gaex", f"{dqn} --preset paper")},
            )
        ],
        "fast": [
            (
                f"DQN on {env_id}, batch 512 every 64 steps",
                LEARNING_STARTS + 1280,
                {"256 emulators alone": partial(emulators, f"{dqn} --preset fast")},
                {"dqn_gaex.py --preset fast": partial(ours, "dqn_gaex", f"{dqn} --preset fast")},
            )
        ],
        "ppo": [
            (
                f"PPO on {task}",
                2048,
                {"Stable-Baselines3": partial(sb3_ppo, task)},
                {"ppo_gaex.py": partial(ours, "ppo_gaex", f"--env-id {task}")},
            )
            for task in ("CartPole-v1", env_id)
        ],
        "sac": [
            (
                f"SAC on {task}",
                1050,
                {f"Stable-Baselines3, {count} threads": partial(sb3_sac, task, count) for count in (1, 2)},
                {"sac_gaex.py": partial(ours, "sac_gaex", f"--env-id {task}")},
            )
            for task in ("Pendulum-v1", "Hopper-v5")
        ],
        "chain": [
            (
                "DQN on the chain, N=1000, the paper's settings",
                15_000,
                {f"Stable-Baselines3, {count} envs": partial(sb3_chain, 1000, count) for count in (2, 16)},
                {"dqn_gaex_chain.py": partial(ours, "dqn_gaex_chain", "--preset paper --chain-length 1000")},
            )
        ],
    }
    print(machine(), torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU", sep=", ")
    for title, warm_up, peers, own in (group for name in races for group in groups[name]):
        rates: dict[str, list[float]] = {name: [] for name in peers | own}
        for _ in range(rounds):
            for name, contender in (peers | own).items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    rates[name].append(process.submit(contender, Stopwatch(warm_up, seconds)).result())
        best = max(peers, key=lambda name: sum(rates[name]))
        summarize(title, {best: rates[best]} | rates)


if __name__ == "__main__":
    tyro.cli(main)
