"""The `gaex` command. Each subcommand imports only what it needs."""

import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

import tyro

from gaex._core.checks import InputError
from gaex._core.commands import FLAG_RULES, brief_errors
from gaex.experiments.scripts import SCRIPTS, find_script
from gaex.runs.layout import EPISODES


def train(script: str, /) -> None:
    """Train an agent: gaex train SCRIPT [the script's flags].

    Args:
        script: dqn_gaex, dqn_gaex_chain, ppo_gaex, or the path of your own.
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
    from gaex.experiments.intervals import mean_with_interval

    names = (run / f"evaluation-{number}.mp4" for number in range(1, sys.maxsize))
    film = next(name for name in names if not name.exists()) if video else None
    scores = evaluate(run, episodes, seed, epsilon, film, script, max_steps)
    about = f"Mean score over {episodes} games, with its 95% interval" if episodes > 1 else "Score"
    print(f"{about}: {mean_with_interval(scores)}")
    if film:
        print(f"Film: {film}")


def report(runs: list[Path], /, out: Path | None = None) -> None:
    """Draw and tabulate runs, finished or not.

    Args:
        runs: run folders, or folders that hold runs.
        out: the folder for the pictures and the page (None: report, inside the first of RUNS).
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
    from gaex.experiments.sweep import sweep

    try:
        overrides = tomllib.loads("\n".join(flags))
    except ValueError as error:
        raise InputError(f"--flags takes TOML lines, such as seed=[1,2] or 'env_id=\"Pong\"': {error}") from error
    plan = read_plan(file, out, overrides, cpus, gpus)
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
            commands = {command.__name__: command for command in (train, evaluate, report, sweep)}
            tyro.extras.subcommand_cli_from_dict(commands, prog="gaex", args=words, registry=FLAG_RULES)
