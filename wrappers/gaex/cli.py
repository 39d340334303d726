"""The `gaex` command. Each subcommand imports only what it needs."""

import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

from gaex._core.checks import InputError
from gaex._core.commands import FLAG_RULES, brief_errors
from gaex.experiments.scripts import SCRIPTS, find_script
from gaex.runs.layout import EPISODES

if TYPE_CHECKING:
    from gaex.experiments.plan import Plan


def train(script: str, /) -> None:
    """Train an agent: gaex train SCRIPT [the script's flags].

    Args:
        script: dqn_gaex, dqn_gaex_chain, ppo_gaex, sac_gaex, or the path of your own.
    """
    raise InputError(f"Name the script first, as one of: {', '.join(SCRIPTS)}")


def evaluate(
    run: Path,
    /,
    episodes: int = 30,
    seed: int = 0,
    epsilon: float | None = None,
    video: bool = False,
    script: str | None = None,
    max_steps: int | None = None,
) -> None:
    """Score a run's last checkpoint on whole games, with fresh seeds and the bonus frozen.

    Args:
        run: the run's folder.
        episodes: games to play.
        seed: picks the games.
        epsilon: the chance of a random action (None: 0.01 on Atari and Mario, and 0 elsewhere).
        video: film the first game, with its bonus, into the run's folder.
        script: the path of the script, if the run was made with one of your own.
        max_steps: cut a game after this many steps (None: 10,000 if the environment has no limit of its own).
    """
    from gaex.experiments.evaluate import evaluate
    from gaex.experiments.intervals import FEWEST_SAMPLES, mean_with_interval

    names = (run / f"evaluation-{number}.mp4" for number in range(1, sys.maxsize))
    film = next(name for name in names if not name.exists()) if video else None
    scores = evaluate(run, episodes, seed, epsilon, film, script, max_steps)
    about = f"Mean score over {episodes} games" if episodes > 1 else "Score"
    about += ", with its 95% interval" if episodes >= FEWEST_SAMPLES else ""
    print(f"{about}: {mean_with_interval(scores)}")
    if film:
        print(f"Film: {film}")


def report(runs: list[Path], /, out: Path | None = None) -> None:
    """Draw and tabulate runs, finished or not.

    Args:
        runs: run folders, or folders that hold runs.
        out: the folder for the page, tables and figures (None: report, inside the first of RUNS).
    """
    from gaex.experiments.report import report

    if not runs:
        raise InputError("Name at least one run folder")
    out = out or runs[0] / "report"
    print(report(runs, out))
    print(f"\nReport: {out / 'report.html'}")


def sweep(
    file: Path,
    /,
    address: str | None = None,
    out: Path | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
    flags: tuple[str, ...] = (),
    dry_run: bool = False,
) -> None:
    """Run a grid of runs, skipping those that are finished, and end with the report.

    Args:
        file: the sweep's TOML file.
        address: a running Ray cluster's address (None: run on this machine, without Ray).
        out: the folder for the runs, in place of the file's.
        cpus: CPUs for each run, in place of the file's.
        gpus: the share of a GPU for each run, in place of the file's.
        flags: lines that override the file's flags, such as "seed=[1, 2]".
        dry_run: check the file and list its runs.
    """
    from gaex.experiments.plan import read_plan

    _carry_out(read_plan(file, out, _flags_from(flags), cpus, gpus), address, dry_run)


def compare(
    env_id: str,
    bonuses: tuple[str, ...] = ("gaex", "constant", "none"),
    seeds: tuple[int, ...] = (1, 2, 3),
    total_timesteps: int | None = None,
    envpool: bool = False,
    flags: tuple[str, ...] = (),
    script: str | None = None,
    out: Path | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
    dry_run: bool = False,
) -> None:
    """Train with each bonus over some seeds, and end with the table and the report. Run it again to carry on.

    Args:
        env_id: the environment.
        bonuses: values of the scripts' --bonus.
        seeds: each bonus gets a run for each.
        total_timesteps: agent steps in a run (None: the script's own).
        envpool: MiniGrid: play EnvPool's faster version.
        flags: the script's other flags, as TOML lines such as "num_envs=8".
        script: the learner (None: DQN on Atari, Mario and the chain, and PPO elsewhere).
        out: the folder for the runs (None: runs/compare- and the environment's name).
        cpus: CPUs for each run (None: 1).
        gpus: the share of a GPU for each run (None: no GPU).
        dry_run: check the settings and list the runs.
    """
    from gaex.experiments.compare import comparison

    settings = _flags_from(flags)
    settings |= {} if total_timesteps is None else {"total_timesteps": total_timesteps}
    settings |= {"envpool": True} if envpool else {}
    plan = comparison(env_id, bonuses, seeds, settings, script=script, out=out, cpus=cpus, gpus=gpus)
    _carry_out(plan, None, dry_run)


def novelty(
    env_ids: tuple[str, ...] = ("Venture", "MontezumaRevenge"),
    bonuses: tuple[str, ...] = ("gaex", "paper", "rnd", "simhash"),
    steps: tuple[int, ...] = (120_000, 1_000_000),
    scored: int = 40_000,
    seeds: tuple[int, ...] = (11, 12, 13),
    play_seed: int = 1,
    cache: Path = Path("runs/play"),
    pictures: Path | None = None,
) -> None:
    """Measure, on random play, how well each bonus ranks states by rarity, and how it treats an unseen room.

    Args:
        env_ids: Atari games with a known RAM map, SuperMarioBros, MiniGrid ids, or Chain-N.
        bonuses: values of --bonus that score lone states, or paper or plain-simhash for the published ones.
        steps: how many steps a bonus has learned from when it is tested. The first is also the held-out test's.
        scored: the steps after those, which it is tested on.
        seeds: of the bonuses. The figures are means over these.
        play_seed: of the random play, which all bonuses share.
        cache: where the play is kept, since it takes minutes.
        pictures: a folder for maps of each bonus.
    """
    from gaex.experiments.novelty import measure

    print(measure(env_ids, bonuses, steps, scored, seeds, play_seed, cache, pictures))


def _flags_from(lines: Sequence[str]) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(lines))
    except ValueError as error:
        raise InputError(f"--flags takes TOML lines, such as seed=[1,2] or 'env_id=\"Pong\"': {error}") from error


def _carry_out(plan: Plan, address: str | None, dry_run: bool) -> None:
    from gaex.experiments.sweep import sweep

    if dry_run:
        for job in plan.jobs:
            print(job.folder, "(finished)" * job.is_finished())
        return
    failures = sweep(plan, address)
    if logged := [job.folder for job in plan.jobs if (job.folder / EPISODES).exists()]:
        report(logged, plan.out / "report")
    if failures:
        sys.exit(f"error: {len(failures)} of {len(plan.jobs)} runs failed:\n" + "\n".join(failures))


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    with brief_errors():
        if len(words) > 1 and words[0] == "train" and not words[1].startswith("-"):
            from gaex.training import launch

            script = find_script(words[1])
            launch(script.Args, script.train, words[2:])
        else:
            commands = {command.__name__: command for command in (train, compare, evaluate, report, sweep, novelty)}
            tyro.extras.subcommand_cli_from_dict(commands, prog="gaex", args=words, registry=FLAG_RULES)
