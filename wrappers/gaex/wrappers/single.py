"""Features and bonuses for a single environment."""

from copy import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import RecordConstructorArgs

from gaex.bonuses.base import Bonus
from gaex.bonuses.registry import BONUSES
from gaex.features.extractors import AbstractExtractor, BassExtractor, Extractor, PixelExtractor
from gaex.wrappers.visits import Payer, Visits, with_actions


def declared(env: gym.Env, name: str) -> Any:
    """An attribute of the environment or of one of its wrappers, or None."""
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("This is a vector environment: use the wrapper of the same name in gaex.vector")
    if not isinstance(env, gym.Env):
        raise TypeError(f"A Gymnasium environment is needed, not {env!r}")
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


class _Features(gym.Wrapper, RecordConstructorArgs):
    extractor: type[Extractor]

    def __init__(self, env: gym.Env, *, key: str | None = None, axes: str | None = None) -> None:
        RecordConstructorArgs.__init__(self, key=key, axes=axes)
        stack_size = declared(env, "stack_size")
        self._use(env, self.extractor(env.observation_space, key, axes, stack_size))

    def _use(self, env: gym.Env, extract: Extractor) -> None:
        gym.Wrapper.__init__(self, env)
        self._extract, self.feature_dim = extract, extract.width

    def _described(self, observation: Any, info: dict) -> dict:
        return {**info, "features": self._extract(self._extract.images(observation)[None], info)[0]}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._described(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._described(observation, info)


class AbstractState(_Features):
    """Adds the 148 features of the GAEX paper as `info["features"]`, and leaves the observation alone.

    Images may be grey or RGB, with channels first or last. Motion needs a stack, such as `FrameStack` makes.

    Args:
        key: the entry of a Dict observation that holds the image, if it has several.
        axes: the image's axes in order, from (d)epth, (h)eight, (w)idth and (c)olour. It is needed only where
            the shape misleads, as when an environment of its own accord gives three grey frames, "dhw".
    """

    extractor = AbstractExtractor


class PixelFeatures(_Features):
    """Adds the newest frame, at 52×52 and scaled to [-1, 1], as `info["features"]`."""

    extractor = PixelExtractor


class BassFeatures(_Features):
    """Adds the binned mean colour of each square cell of the screen as `info["features"]`."""

    def __init__(
        self, env: gym.Env, *, cell: int = 20, bins: int = 20, key: str | None = None, axes: str | None = None
    ) -> None:
        RecordConstructorArgs.__init__(self, cell=cell, bins=bins, key=key, axes=axes)
        screen_shape = declared(env, "screen_shape")
        self._use(env, BassExtractor(env.observation_space, screen_shape, cell, bins, key, axes))


FEATURES = {"state": AbstractState, "pixels": PixelFeatures, "bass": BassFeatures}


def visits_of(env: gym.Env) -> Visits:
    feature_dim = declared(env, "feature_dim")
    return Visits(env.observation_space, feature_dim)


class AddBonus(Payer, gym.Wrapper, RecordConstructorArgs):
    """Shows each state arrived at to a bonus core, `env.bonus`, and adds its score to the reward.

    The reward is `extrinsic_weight * info["extrinsic_reward"] + info["intrinsic_reward"]`.

    Args:
        frozen: pay the bonus here without teaching it, while other environments may go on teaching it.
    """

    def __init__(self, env: gym.Env, core: Bonus, *, extrinsic_weight: float = 1.0, frozen: bool = False) -> None:
        RecordConstructorArgs.__init__(
            self, core=core, extrinsic_weight=extrinsic_weight, frozen=frozen, _disable_deepcopy=True
        )
        self._take(core, extrinsic_weight, frozen, visits_of(env), env.action_space)
        gym.Wrapper.__init__(self, env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """While the bonus learns, the same seed and actions need not earn the same rewards."""
        spec = super().spec
        if spec is not None and not (self.frozen or self.bonus.frozen):
            spec = copy(spec)
            spec.nondeterministic = True
        return spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self.bonus.state_action:
            self._before = np.array(self._visits(observation, info))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        row = self._visits(observation, info)
        if self.bonus.state_action:
            row, self._before = with_actions(self._before, action), np.array(row)
        info = dict(info)
        return (observation, self._pay(float(reward), self._earn(row).item(), info), terminated, truncated, info)


class _NamedBonus(AddBonus):
    name: str

    def __init__(self, env: gym.Env, *, extrinsic_weight: float = 1.0, frozen: bool = False, **options: Any) -> None:
        RecordConstructorArgs.__init__(self, extrinsic_weight=extrinsic_weight, frozen=frozen, **options)
        core = BONUSES[self.name].build(visits_of(env).width, **options)
        super().__init__(env, core, extrinsic_weight=extrinsic_weight, frozen=frozen)


class GAEXBonus(_NamedBonus):
    """`AddBonus` with a new `GAEX`, which takes any further options."""

    name = "gaex"


class RNDBonus(_NamedBonus):
    """`AddBonus` with a new `RND`, which takes any further options."""

    name = "rnd"


class SimHashBonus(_NamedBonus):
    """`AddBonus` with a new `SimHash`, which takes any further options."""

    name = "simhash"


class StateCountBonus(_NamedBonus):
    """`AddBonus` with a new `StateCount`, which takes any further options."""

    name = "count"


class LearnedHashBonus(_NamedBonus):
    """`AddBonus` with a new `LearnedHash`, which takes any further options. It goes around `PixelFeatures`."""

    name = "learned-hash"


class PixelRNDBonus(_NamedBonus):
    """`AddBonus` with a new `PixelRND`, which takes any further options. It goes around `PixelFeatures`."""

    name = "pixel-rnd"


class ConstantBonus(_NamedBonus):
    """`AddBonus` with a new `Constant`, the control."""

    name = "constant"
