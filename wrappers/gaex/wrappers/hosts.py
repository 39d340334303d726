"""What a wrapper can see of the code around it.

A wrapper has no link to the vector environment, counter or learner that holds it. But those are on the call stack
while it is built or reset, which is enough to share a core, or to refuse a setup that would lose the bonus.
"""

import sys
from types import FrameType
from typing import Any

from gaex._core.checks import InputError

_SB3_WORKER = "stable_baselines3.common.vec_env.subproc_vec_env"
PRIVATE_COPIES = (
    "Each worker process would teach a private copy of the bonus. Put one bonus around the vector environment: "
    "gaex.vector.GAEXBonus(envs) or the like, or gaex.sb3.VecBonus(venv) for Stable-Baselines3."
)


class Callers:
    """The functions that are running now, by their qualified names."""

    def __init__(self) -> None:
        self._frames: dict[str, FrameType] = {}
        self._resetting: list[Any] = []
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            self._frames.setdefault(frame.f_code.co_qualname, frame)
            if frame.f_code.co_name == "reset":
                self._resetting.append(frame.f_locals.get("self"))
            frame = frame.f_back

    def include(self, *names: str) -> bool:
        return any(name in self._frames for name in names)

    def variable(self, function: str, name: str = "self") -> Any:
        """A local variable of that function, or None if it is not running."""
        return self._frames[function].f_locals.get(name) if function in self._frames else None

    def resetting(self, kind: type) -> Any:
        """The nearest wrapper of this kind that is being reset, or None."""
        for wrapper in self._resetting:
            if isinstance(wrapper, kind):
                return wrapper
        return None

    @property
    def in_sb3_worker(self) -> bool:
        return "_worker" in self._frames and self._frames["_worker"].f_globals["__name__"] == _SB3_WORKER

    @property
    def in_worker(self) -> bool:
        return self.in_sb3_worker or self.include("_async_worker")

    @property
    def under_sb3(self) -> bool:
        return self.in_sb3_worker or self.include("DummyVecEnv.reset", "DummyVecEnv.step_wait")

    @property
    def building_workers(self) -> bool:
        """Whether the environment that is being built is one of several, each in a process of its own."""
        return self.in_sb3_worker or len(self.variable("AsyncVectorEnv.__init__", "env_fns") or ()) > 1

    @property
    def vector_being_built(self) -> Any:
        """The vector environment in this process for which an environment is being built, or None."""
        return self.variable("SyncVectorEnv.__init__") or self.variable("DummyVecEnv.__init__")


def refuse_hosts_that_lose_the_bonus() -> None:
    """Call it during a reset."""
    if "stable_baselines3" not in sys.modules:
        return
    callers = Callers()
    if callers.include("ARS.learn"):
        raise InputError(
            "ARS learns from the logged score of each game, which has no bonus in it. Use a learner that reads "
            "the reward of each step, such as PPO, TRPO or SAC."
        )
    atari_wrappers = sys.modules.get("stable_baselines3.common.atari_wrappers")
    if atari_wrappers is not None and callers.resetting(atari_wrappers.ClipRewardEnv) is not None:
        raise InputError(
            "ClipRewardEnv, which is part of AtariWrapper, would turn every bonus into 1 or -1. Put the bonus outside "
            "it, as in VecBonus(VecFrameStack(make_atari_env(...), 4))."
        )
