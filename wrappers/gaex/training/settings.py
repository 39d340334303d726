"""The flags that every script has, and how a command line becomes settings."""

import dataclasses
import inspect
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tyro
from gymnasium import Space

from gaex._core.checks import InputError
from gaex._core.commands import FLAG_RULES
from gaex._core.values import converted, from_text
from gaex.bonuses.base import Bonus
from gaex.bonuses.gan import GAEX
from gaex.bonuses.registry import find_bonus, standard_bonus
from gaex.envs.by_name import is_atari, is_console, standard_name
from gaex.envs.grids import Variant, is_grid
from gaex.envs.mario import is_mario
from gaex.envs.vector.grids import require_pooled
from gaex.runs.config import read_config
from gaex.runs.layout import CONFIG
from gaex.training.bounds import Amount, Count, CountOrZero, Fraction, Within, check_bounds

_CONTROLS = ("none", "constant")  # one sweep can hold a bonus's flags and its controls


@dataclass
class RunArgs:
    """The flags of every script. A script's `Args` is a dataclass that extends this."""

    env_id: str = ""
    """the environment"""
    bonus: str = "gaex"
    """gaex, discriminator, rnd, icm, e3b, noveld, ride, ngu, ngu-episodic, re3, disagreement, simhash or count; the
    controls none, constant, first-visit and episodic; on images also scene-count, bass, learned-hash, and pixel- before
    rnd, simhash or any from icm to disagreement; your own as module:Class; or several joined by
    + and *"""
    beta: float | None = None
    """the scale of the bonus (None: the bonus's own)"""
    bonus_options: tuple[str, ...] = ()
    """further options of the bonus, each as name=value"""
    episodic: bool = True
    """the default GAN bonus is multiplied by how new a state is in its episode"""
    features: str | None = None
    """what counts as new: the key of an entry in the observation or the info (None: the whole observation)"""
    plain_view: bool = False
    """read images in grey, and of a Dict observation only its image, or without one, only its numbers"""
    extrinsic_weight: Amount = 1.0
    """the weight of the environment's reward; 0 trains on the bonus alone"""
    seed: CountOrZero = 1
    """seeds the networks, the environments and the bonus"""
    total_timesteps: CountOrZero = 0
    """agent steps to train for, over all environments"""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps"""
    threads: Annotated[int, Within(1, 1024)] | None = None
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
        self.bonus = standard_bonus(self.bonus)
        self._typed_bonus_options()
        if not self._stored_config():
            self._refuse_idle_flags()

    def idle_flags(self) -> dict[str, str]:
        """The flags that would change nothing in this run, each with what it is for. Setting one is refused."""
        idle = {"plain_view": "Gymnasium ids"} if is_console(self.env_id) else {}
        return idle if self._takes_gan_flags() else idle | {"episodic": "the GAN bonuses"}

    def _takes_gan_flags(self) -> bool:
        return issubclass(find_bonus(self.bonus).kind, GAEX) or self.bonus in _CONTROLS

    def _refuse_idle_flags(self) -> None:
        usual = self.defaults(self)
        for name, purpose in self.idle_flags().items():
            if getattr(self, name) not in (getattr(usual, name), getattr(type(self), name)):
                raise InputError(f"--{name.replace('_', '-')} is for {purpose}, and would do nothing in this run")

    def _stored_config(self) -> dict[str, Any] | None:
        """That of the run which these settings resume."""
        folder = Path(self.run_dir or "").expanduser()
        return read_config(folder) if self.resume and self.run_dir is not None and (folder / CONFIG).exists() else None

    def _typed_bonus_options(self) -> dict[str, Any]:
        hints = typing.get_type_hints(find_bonus(self.bonus).kind.__init__)
        options: dict[str, Any] = {} if self.beta is None else {"beta": self.beta}
        for option in self.bonus_options:
            name, equals, text = (part.strip() for part in option.partition("="))
            if not equals:
                raise InputError(f"--bonus-options takes name=value pairs, not {option!r}")
            name = name.replace("-", "_")
            options[name] = converted(f"The bonus's option {name}", from_text(text), hints.get(name))
        return options

    def gan_options(self) -> dict[str, Any]:
        """Options that go to the GAN bonuses, and to no others."""
        return {} if self.episodic else {"episodic": False}

    def make_bonus(self, feature_dim: int, action_space: Space) -> Bonus:
        """The core that the flags ask for."""
        entry = find_bonus(self.bonus)
        if self.bonus == "none":  # --beta does not apply, so one sweep can hold a beta and its control
            return entry.build(feature_dim)
        options: dict[str, Any] = {"seed": self.seed}
        options |= self.gan_options() if issubclass(entry.kind, GAEX) else {}
        options |= {"device": self.device} if entry.takes("device") else {}
        return entry.build(feature_dim, action_space, **options | self._typed_bonus_options())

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
        typed = tyro.cli(cls, args=argv, registry=FLAG_RULES)
        config, script = typed._stored_config(), Path(inspect.getfile(cls)).stem
        if config is None:
            defaults = cls.defaults(typed)
        elif config["script"] != script:
            raise InputError(f"The run in {typed.run_dir} was made by {config['script']}, not by {script}")
        else:
            defaults = cls.from_config(config | {"device": cls.device, "threads": cls.threads})
        args = tyro.cli(cls, args=argv, default=defaults, registry=FLAG_RULES)
        args.check()
        return args


@dataclass
class ReplayArgs(RunArgs):
    """The flags of the scripts that score the bonus at replay time."""

    learning_starts: CountOrZero = 0
    """steps before the first update"""
    recipe: Literal["default", "paper", "paper-chain"] = "default"
    """the GAN bonus's recipe"""
    discriminator_every: Count | None = None
    """steps between updates of D (None: the recipe's)"""
    generator_every: Count | None = None
    """steps between updates of G (None: the recipe's)"""

    def gan_options(self) -> dict[str, Any]:
        rates = {"discriminator_every": self.discriminator_every, "generator_every": self.generator_every}
        options = super().gan_options() | {name: every for name, every in rates.items() if every is not None}
        if self.recipe != "default":
            # In Algorithm 2 the GAN starts to train when the DQN does.
            options |= {"recipe": self.recipe, "learning_starts": self.learning_starts}
        return options

    def idle_flags(self) -> dict[str, str]:
        idle = super().idle_flags()
        if not self._takes_gan_flags():
            idle |= dict.fromkeys(("recipe", "discriminator_every", "generator_every"), "the GAN bonuses")
        return idle


@dataclass
class GameArgs(RunArgs):
    """The flags of the scripts that play Atari and Mario."""

    sticky_actions: Fraction = 0.0
    """Atari: the chance that a frame repeats the previous action; 0.25 is usual, and the paper has none"""
    mario_actions: str = "simple"
    """Mario: right, simple or complex"""
    bfloat16: bool = True
    """run the convolutional network in bfloat16, where the hardware has it"""

    def idle_flags(self) -> dict[str, str]:
        idle = super().idle_flags()
        idle |= {} if is_atari(self.env_id) else {"sticky_actions": "Atari"}
        idle |= {} if is_mario(self.env_id) else {"mario_actions": "Mario"}
        return idle


@dataclass
class GridArgs(GameArgs):
    """The flags of the scripts that also play MiniGrid."""

    envpool: bool = False
    """MiniGrid: play EnvPool's version in C++, which is many times faster"""
    symbols: bool = True
    """MiniGrid: the policy reads each tile as a symbol, and not as three numbers"""
    view_only: bool = False
    """MiniGrid: leave out the compass"""
    view_noise: Amount = 0.0
    """MiniGrid: the deviation of Gaussian noise on every number of the view"""
    noisy_tv: bool = False
    """MiniGrid: the action "done" fills the view's far row with random tiles"""
    reward_scale: Amount = 1.0
    """MiniGrid: multiplies the task's reward, and so its score"""

    def check(self) -> None:
        super().check()
        if self.envpool:
            require_pooled(self.env_id)

    def idle_flags(self) -> dict[str, str]:
        of_grids = ("envpool", "symbols", "view_only", "view_noise", "noisy_tv", "reward_scale")
        idle = super().idle_flags() | ({} if is_grid(self.env_id) else dict.fromkeys(of_grids, "MiniGrid"))
        return idle | ({"plain_view": "environments outside EnvPool"} if self.envpool else {})

    def variant(self) -> Variant:
        return Variant(self.view_only, self.view_noise, self.noisy_tv, self.reward_scale)
