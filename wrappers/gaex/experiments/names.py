"""What a report calls a run's task and its method."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from gaex.envs.by_name import CHAIN
from gaex.runs.config import FREE

Config = dict[str, Any]

# These make another task, whose scores cannot be set beside the plain one's. Their values here change nothing.
_VARIANTS = {"sticky_actions": 0, "view_noise": 0, "noisy_tv": False, "reward_scale": 1}
_OF_THE_TASK = ("env_id", "chain_length", "shuffle_actions", *_VARIANTS)
_FAMILY = ("script", "preset")  # each explains many other differences, so only those left within it are named


def task_name(config: Config) -> str:
    if config["env_id"] == CHAIN:
        return f"{'Shuffled chain' if config['shuffle_actions'] else 'Chain'}, N={config['chain_length']}"
    changes = [f"{name}={config[name]}" for name, plain in _VARIANTS.items() if config.get(name, plain) != plain]
    return ", ".join((config["env_id"], *changes))


def settings_of(config: Config) -> Config:
    """Those that make a method."""
    ignored = {"format", "id", "seed", *_OF_THE_TASK, *FREE}
    return {name: value for name, value in config.items() if name not in ignored}


def _varies_on_a_task(name: str, configs: Sequence[Config]) -> bool:
    pairs = {(task_name(config), json.dumps(config.get(name))) for config in configs}
    return len(pairs) > len({task for task, _ in pairs})


def _unsaid(name: str, configs: Sequence[Config]) -> list[Any]:
    """The values that go without saying: the one that most have, or else the unset ones."""
    value, count = Counter(json.dumps(config.get(name)) for config in configs).most_common(1)[0]
    return [json.loads(value)] if 2 * count > len(configs) else [None, []]


def method_names(configs: Sequence[Config]) -> list[str]:
    """For each, its bonus and the settings that tell it from others on any one task."""
    families = defaultdict(list)
    for config in configs:
        families[tuple(map(config.get, _FAMILY))].append(config)
    unsaid = {}
    for family, members in families.items():
        names = dict.fromkeys(name for config in members for name in settings_of(config) if name != "bonus")
        unsaid[family] = {name: _unsaid(name, members) for name in names if _varies_on_a_task(name, members)}
    mixed = [name for name in _FAMILY if _varies_on_a_task(name, configs)]

    def name_of(config: Config) -> str:
        usual = unsaid[tuple(map(config.get, _FAMILY))]
        own = [f"{name}={config.get(name)}" for name in usual if config.get(name) not in usual[name]]
        return ", ".join((str(config["bonus"]), *(str(config[name]) for name in mixed if name in config), *own))

    return [name_of(config) for config in configs]
