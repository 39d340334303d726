"""The sweep that compares some bonuses on one environment."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gaex._core.checks import InputError
from gaex.envs.by_name import CHAIN, is_console, standard_name
from gaex.experiments.plan import Plan, make_plan


def comparison(
    env_id: str, bonuses: Sequence[str], seeds: Sequence[int], flags: Mapping[str, Any], **keys: Any
) -> Plan:
    """`keys` are those of a sweep file, where None leaves the choice open."""
    env_id = standard_name(env_id)
    grid = {"env_id": env_id, "seed": list(seeds), "bonus": list(bonuses)}
    if doubled := [name for name in flags if name.lstrip("-").replace("-", "_") in grid]:
        raise InputError(f"--flags cannot set {doubled[0]}. Use --env-id, --seeds and --bonuses.")
    usual = {
        "script": "dqn_gaex_chain" if env_id == CHAIN else "dqn_gaex" if is_console(env_id) else "ppo_gaex",
        "out": Path("runs", "compare-" + re.sub(r"[^\w.-]", "-", env_id)),
    }
    given = {key: value for key, value in keys.items() if value is not None}
    return make_plan(usual | given | {"flags": grid}, Path(), flags)
