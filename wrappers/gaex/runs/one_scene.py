"""Opening a checkpoint whose lean network had one background: that is today's network with one scene."""

from typing import Any

import numpy as np

from gaex.features.scenes import Scenes

_BIAS_GAIN = 5.0  # TileTrunk's, which this file cannot import without torch
_BIAS_INDEX = 3  # among the optimiser's parameters


def has_one_background(parts: dict[str, Any]) -> bool:
    return isinstance(network := parts.get("network"), dict) and "trunk.background" in network


def with_one_scene(parts: dict[str, Any]) -> dict[str, Any]:
    networks = {name: _network(parts[name]) for name in ("network", "target")}
    if moments := parts["optimizer"]["state"].get(_BIAS_INDEX):
        moments["exp_avg"] *= _BIAS_GAIN
        moments["exp_avg_sq"] *= _BIAS_GAIN**2
    frames = (np.pad(piece.flatten(1).numpy(), ((0, 0), (0, 1))) for piece in parts["replay"]["frames"])
    return parts | networks | {"replay": parts["replay"] | {"frames": frames}}


def _network(weights: dict[str, Any]) -> dict[str, Any]:
    scenes = Scenes(1)
    scenes.backgrounds[0] = weights.pop("trunk.background").numpy().ravel()
    scenes.voters[0] = Scenes.MOST_VOTERS * scenes.backgrounds.any()  # it was blank until the first update
    weights["trunk.scenery._extra_state"] = scenes.state_dict()
    weights["trunk.hidden.weight"] = weights.pop("hidden.weight")
    weights["trunk.biases.weight"] = weights.pop("hidden.bias")[None] / _BIAS_GAIN
    return weights
