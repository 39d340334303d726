"""A run's config.json."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from gaex._core.checks import InputError
from gaex._core.state import differences
from gaex.envs.by_name import CHAIN, is_console
from gaex.envs.grids import is_grid
from gaex.runs.layout import CONFIG

CONFIG_VERSION = 8

# These say how a run is carried out, not what it is, so a resume may change them.
FREE = ("total_timesteps", "device", "threads", "run_dir", "resume", "checkpoint_minutes", "log_every", "track")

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


def _before_version_3(env_id: str) -> dict[str, Any]:
    """Those runs had the plain view. Where it is known to hide nothing, they need not differ from newer ones."""
    spec = gym.registry.get(env_id)
    built_in = spec is not None and str(spec.entry_point).startswith(("gymnasium.", "gaex."))
    hides_nothing = env_id == CHAIN or is_grid(env_id) or is_console(env_id) or (built_in and "CarRacing" not in env_id)
    return {"features": None, "plain_view": not hides_nothing}


def _before_version_4(config: Mapping[str, Any]) -> dict[str, Any]:
    """The default GAN had no episodic factor, and PPO took its rewards as they came, and grids as plain numbers."""
    bonus = config.get("bonus", "")
    default_gan = (bonus in ("gaex", "discriminator") or ":" in bonus) and config.get("recipe", "default") == "default"
    flags: dict[str, Any] = {"episodic": not default_gan}
    if "gae_lambda" in config:  # PPO, or a copy of it
        flags |= {"scale_rewards": False, "charge_deaths": False, "symbols": not is_grid(config["env_id"])}
        flags |= {"envpool": False, "view_only": False, "view_noise": 0.0, "noisy_tv": False, "reward_scale": 1.0}
    return flags


def _as_it_acted(config: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, "no" turned an option on, and the GAN's flags did not reach a user's subclass."""
    config, bonus = dict(config), config.get("bonus", "")
    if "bonus_options" in config:
        misread = re.compile(r"(?i)(\s*state[-_]action\s*=)\s*(no|off|n)\s*$")
        config["bonus_options"] = [misread.sub(r"\1true", option) for option in config["bonus_options"]]
    if "recipe" in config and ":" in bonus and not bonus.endswith(":GAEX"):
        config |= {"recipe": "default", "discriminator_every": None, "generator_every": None}
    return config


def read_config(folder: str | Path) -> dict[str, Any]:
    """The settings of a run of any version, with all of today's flags."""
    path = Path(folder) / CONFIG
    if not path.is_file():
        raise InputError(f"{folder} is not a run: it has no {CONFIG}")
    try:
        config = json.loads(path.read_bytes())
        version, env_id = config["format"], config["env_id"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or gaex did not write it ({error})") from error
    if version > CONFIG_VERSION:
        raise InputError(f"{path} has format version {version}, which needs a newer gaex")
    if version < 2:
        config = _BEFORE_VERSION_2.get(config.get("script"), {}) | config
    if version < 3:
        config = _before_version_3(env_id) | _as_it_acted(config)
    if version < 4:
        config = _before_version_4(config) | config
    if version < 5 and "gae_lambda" in config:
        config = {"patience": None, "action_repeat": 1} | config
    if version < 6 and "longest_hold" in config:  # the Atari DQN, or a copy of it
        scenes = {"scenes": 1} if config.get("network") == "tiles" else {}
        config = scenes | {"bonus_share": 0.0, "epsilon_bored": 0.0} | config
    if version < 7 and config.get("epsilon_bored"):
        config = {"reward_grace": 0} | config
    if version < 7 and "target_entropy" in config:  # SAC, or a copy of it
        config = {"action_repeat": 1} | config
    if version < 8 and "longest_hold" in config:
        config = {"clip_range": None} | config
    return config


def conflicts(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """Names the settings of both that make them different runs. It is empty if there are none."""
    wanted = json.loads(json.dumps(wanted))  # tuples become the lists that a file holds
    fixed = [name for name in wanted if name in saved and name not in ("format", "id", *FREE)]
    return "; ".join(differences({name: saved[name] for name in fixed}, {name: wanted[name] for name in fixed}))
