"""The flags that every script has, and how a command line becomes settings."""

import ast
import dataclasses
import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import tyro

from gaex._core.checks import InputError
from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import find_bonus
from gaex.envs.by_name import standard_name
from gaex.runs.layout import CONFIG
from gaex.training.bounds import Amount, Count, CountOrZero, Fraction, check_bounds

CONFIG_VERSION = 2

# The flags that each script gained in version 2, at the values that say what a version 1 run did.
_BEFORE_VERSION_2 = {
    "dqn_gaex": {
        "action_repeat": 1,
        "network": "nature",
        "double_q": True,
        "advantage_scale": 1.0,
        "value_stretch": 0.0,
        "smooth_target": False,
        "longest_hold": 1,
        "reward_share": 0.0,
        "reward_span": 100,
        "episodic_life": True,
        "life_discount": 1.0,
        "max_frames": 108_000,
    }
}


@dataclass
class RunArgs:
    env_id: str = ""
    """the environment"""
    bonus: str = "gaex"
    """gaex, discriminator, rnd, simhash, count, pixel-simhash, bass, learned-hash, pixel-rnd, constant, none, or
    your own as module:Class"""
    beta: float | None = None
    """the scale of the bonus (None: the bonus's own)"""
    bonus_options: tuple[str, ...] = ()
    """further options of the bonus, each as name=value"""
    extrinsic_weight: Amount = 1.0
    """the weight of the environment's reward; 0 trains on the bonus alone"""
    seed: CountOrZero = 1
    """seeds the networks, the environments and the bonus"""
    total_timesteps: CountOrZero = 0
    """agent steps to train for, over all environments"""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N"""
    threads: Count | None = None
    """CPU threads for torch, and for the emulators (None: one for each core)"""
    run_dir: str | None = None
    """the run's folder (None: a new one under runs/)"""
    resume: bool = False
    """carry on the run in --run-dir; flags that you leave out keep their values"""
    checkpoint_minutes: Amount | None = None
    """minutes between checkpoints (None: 10, or more where saving would take over 2.5% of the time)"""
    log_every: Count = 10_000
    """steps between logs of the losses and the bonus"""
    track: bool = False
    """also log to Weights & Biases"""

    # These say how a run is carried out, not what it is, so a resume may change them.
    FREE: ClassVar = (
        *("total_timesteps", "device", "threads", "run_dir", "resume", "checkpoint_minutes", "log_every"),
        "track",
    )

    @classmethod
    def defaults(cls, typed: Self) -> Self:
        """The values of the flags that were left out, which may depend on those that were typed."""
        return cls()

    def check(self) -> None:
        """Raises an InputError for settings that cannot work, and gives names their one spelling."""
        check_bounds(self)
        if self.resume and self.run_dir is None:
            raise InputError("--resume needs --run-dir, the folder of the run to carry on")
        if self.run_dir is not None:
            self.run_dir = str(Path(self.run_dir).expanduser())
        self.env_id = standard_name(self.env_id)
        self.bonus = self.bonus.strip() if ":" in self.bonus else self.bonus.strip().lower().replace("_", "-")
        find_bonus(self.bonus)
        self._typed_bonus_options()

    def _typed_bonus_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {} if self.beta is None else {"beta": self.beta}
        for option in self.bonus_options:
            name, equals, text = (part.strip() for part in option.partition("="))
            if not equals:
                raise InputError(f"--bonus-options takes name=value pairs, not {option!r}")
            try:
                value = ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
            except (ValueError, SyntaxError):
                value = text
            options[name.replace("-", "_")] = value
        return options

    def gan_options(self) -> dict[str, Any]:
        """Options that go to the GAN bonuses, and to no others."""
        return {}

    def make_bonus(self, feature_dim: int) -> Bonus:
        entry = find_bonus(self.bonus)
        options = {"seed": self.seed} | (self.gan_options() if entry.core.endswith(":GAEX") else {})
        options |= {"device": self.device} if entry.takes_device else {}
        # --beta does not apply to "none", so one sweep can hold a beta and its control.
        return entry.build(feature_dim, **options | self._typed_bonus_options() if self.bonus != "none" else {})

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        known = {field.name for field in dataclasses.fields(cls)}
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in config.items()
        }
        return cls(**{name: value for name, value in values.items() if name in known})

    @classmethod
    def parse(cls, argv: Sequence[str] | None = None) -> Self:
        """Flags that were typed, over the resumed run's settings or else over `defaults`."""
        typed = tyro.cli(cls, args=argv)
        if typed.resume and typed.run_dir is not None and (Path(typed.run_dir).expanduser() / CONFIG).exists():
            config, script = read_config(Path(typed.run_dir).expanduser()), Path(inspect.getfile(cls)).stem
            if config["script"] != script:
                raise InputError(f"The run in {typed.run_dir} was made by {config['script']}, not by {script}")
            defaults = cls.from_config(config | {"device": cls.device, "threads": cls.threads})
        else:
            defaults = cls.defaults(typed)
        args = tyro.cli(cls, args=argv, default=defaults)
        args.check()
        return args


@dataclass
class ReplayArgs(RunArgs):
    learning_starts: CountOrZero = 0
    """steps before the first update"""
    recipe: Literal["default", "paper", "paper-chain"] = "default"
    """the GAN bonus's recipe"""
    discriminator_every: Count | None = None
    """steps between updates of D (None: the recipe's)"""
    generator_every: Count | None = None
    """steps between updates of G (None: the recipe's)"""

    def gan_options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("recipe", "discriminator_every", "generator_every")}
        # In Algorithm 2 the GAN starts to train when the DQN does.
        return options if self.recipe == "default" else options | {"learning_starts": self.learning_starts}


@dataclass
class GameArgs(RunArgs):
    sticky_actions: Fraction = 0.0
    """Atari: the chance that a frame repeats the previous action; 0.25 is usual, and the paper has none"""
    mario_actions: str = "simple"
    """Mario: right, simple or complex"""
    bfloat16: bool = True
    """run the convolutional network in bfloat16, where the hardware has it"""


def read_config(folder: str | Path) -> dict[str, Any]:
    path = Path(folder) / CONFIG
    if not path.is_file():
        raise InputError(f"{folder} is not a run: it has no {CONFIG}")
    try:
        config = json.loads(path.read_bytes())
        version = config["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or gaex did not write it ({error})") from error
    if version > CONFIG_VERSION:
        raise InputError(f"{path} has format version {version}, which needs a newer gaex")
    return _BEFORE_VERSION_2.get(config.get("script"), {}) | config if version < 2 else config


@contextmanager
def brief_errors() -> Iterator[None]:
    """Ends a command with one line for a fault of its input or its machine. `python -X dev` shows it all."""
    try:
        yield
    except (InputError, OSError, ImportError) as error:
        if sys.flags.dev_mode:
            raise
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


Args = TypeVar("Args", bound=RunArgs)


def launch(kind: type[Args], train: Callable[[Args], object], argv: Sequence[str] | None = None) -> None:
    with brief_errors():
        train(kind.parse(argv))
