"""Sums and products of bonuses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space

from gaex._core.checks import InputError
from gaex._core.state import Several
from gaex.bonuses.base import Bonus, Steps
from gaex.bonuses.parts.scaled import BETA, ScaledBonus, packed


class Combined(Bonus):
    """Shows every step to each of its `parts`, which are named after their classes."""

    saved: tuple[str, ...] = ("parts",)

    def __init__(self, *parts: Bonus, beta: float, seed: int = 0) -> None:
        if len(parts) < 2 or not all(isinstance(part, Bonus) for part in parts):
            raise TypeError(f"{type(self).__name__} takes two or more bonus cores, not {parts!r}")
        if len({part.feature_dim for part in parts}) > 1:
            raise InputError(f"The parts must read the same features, not {[part.feature_dim for part in parts]}")
        super().__init__(parts[0].feature_dim, beta=beta, seed=seed)
        self.parts, kinds = Several(parts), [type(part).__name__ for part in parts]
        self.names = [kind if kinds.count(kind) == 1 else f"{kind}{place}" for place, kind in enumerate(kinds, 1)]
        self.settings["parts"] = kinds
        self.sees_steps, self.reads = True, parts[0].reads
        self.wide = any(part.wide for part in parts)
        self.needs_transitions = any(part.needs_transitions for part in parts)
        self._latest: dict[str, np.ndarray] = {}  # for the logs

    def _each(self) -> Iterator[tuple[str, Bonus]]:
        return zip(self.names, self.parts, strict=True)

    @property
    def learns(self) -> bool:
        return not self.frozen and any(part.learns for part in self.parts)

    def check_actions(self, space: Space) -> None:
        for part in self.parts:
            part.check_actions(space)

    def new_memory(self, num_envs: int) -> dict[str, Any]:
        return {name: part.new_memory(num_envs) for name, part in self._each()}

    def begin_episodes(self, envs: np.ndarray, rows: np.ndarray, memory: dict[str, Any]) -> None:
        for name, part in self._each():
            with part._lock:
                part.begin_episodes(envs, _for(part, rows), memory[name])

    def _before_paying(self, steps: Steps, memory: dict[str, Any], teaches: bool) -> np.ndarray:
        codes = {}
        for name, part in self._each():
            with part._lock:
                codes[name] = part._before_paying(_steps_for(part, steps), memory[name], teaches and not part.frozen)
        return packed(**codes)

    def _after_paying(self, steps: Steps, codes: np.ndarray) -> None:
        self.learn_codes(codes)
        for name, part in self._each():
            if not part.frozen:
                with part._lock:
                    part._after_paying(_steps_for(part, steps), np.ascontiguousarray(codes[name]))

    def _novelties(self, codes: np.ndarray) -> Iterator[tuple[str, Bonus, np.ndarray]]:
        for name, part in self._each():
            with part._lock:
                novelty = np.asarray(part.novelty(np.ascontiguousarray(codes[name])), float)
            yield name, part, novelty

    def values_of_parts(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        """[N] for each part: its term in a sum, or its factor in a product."""
        raise NotImplementedError

    def combine(self, values: dict[str, np.ndarray]) -> np.ndarray:
        raise NotImplementedError

    def novelty(self, codes: np.ndarray) -> np.ndarray:
        return self.combine(self.values_of_parts(codes))

    def score_by_parts(self, codes: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """`score_encoded`, and `values_of_parts`."""
        self._latest = self.values_of_parts(codes)
        return self._times_beta(self.combine(self._latest), len(codes)), self._latest

    def _bonus_of(self, codes: np.ndarray) -> np.ndarray:
        return self.score_by_parts(codes)[0]

    def statistics(self) -> dict[str, float]:
        figures = {f"{name}/mean": float(values.mean()) for name, values in self._latest.items()}
        for name, part in self._each():
            figures |= {f"{name}/{figure}": value for figure, value in part.statistics().items()}
        return figures


def _for(part: Bonus, rows: Any) -> Any:
    return rows if part.wide or rows is None else rows.astype(np.float32, copy=False)


def _steps_for(part: Bonus, steps: Steps) -> Steps:
    return steps._replace(before=_for(part, steps.before), after=_for(part, steps.after))


class Sum(Combined):
    """Pays β times the sum of its parts' bonuses, each at its own β."""

    def __init__(self, *parts: Bonus, beta: float = 1.0, seed: int = 0) -> None:
        super().__init__(*parts, beta=beta, seed=seed)
        self.centred_on_recent_steps = any(part.centred_on_recent_steps for part in parts)

    def values_of_parts(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        return {name: part.beta * novelty for name, part, novelty in self._novelties(codes)}

    def combine(self, values: dict[str, np.ndarray]) -> np.ndarray:
        return np.sum(list(values.values()), axis=0)

    @property
    def centre(self) -> float:
        return sum(part.beta * part.centre for part in self.parts)


class Product(Combined, ScaledBonus):
    """Multiplies its parts as they are before centring, and pays β times the standard score of that product."""

    saved = (*Combined.saved, *ScaledBonus.saved)

    def __init__(self, *parts: Bonus, beta: float = BETA, seed: int = 0) -> None:
        super().__init__(*parts, beta=beta, seed=seed)

    def values_of_parts(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.maximum(novelty + part.centre, 0) for name, part, novelty in self._novelties(codes)}

    def signal(self, codes: np.ndarray) -> np.ndarray:
        return np.prod(list(self.values_of_parts(codes).values()), axis=0)

    def combine(self, values: dict[str, np.ndarray]) -> np.ndarray:
        return self.standard_scores(np.prod(list(values.values()), axis=0))
