"""An environment's spaces as JSON, so that a policy file plays where the environment is not installed."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from engines.checkpoints import Checkpoint
from engines.common.policy_files import spaces_of
from engines.gym.actions import Actions
from engines.gym.observations import Observations

SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def save(observations: Observations, actions: Actions) -> dict[str, Any]:
    return {
        "observations": _to_json(observations.space),
        "actions": _to_json(actions.space),
        "scaled": actions.scaled,
    }


def load(saved: dict[str, Any]) -> tuple[Observations, Actions]:
    """Raises LookupError for a space that cannot be rebuilt."""
    return Observations(_from_json(saved["observations"])), Actions(
        _from_json(saved["actions"]), saved["scaled"]
    )


def actions_of(checkpoint: Checkpoint, space: spaces.Space[Any]) -> Actions:
    """Scaled as the checkpoint was trained. One that holds no spaces was scaled to any finite bounds."""
    finite = isinstance(space, spaces.Box) and space.is_bounded()
    return Actions(space, finite and (spaces_of(checkpoint) or {}).get("scaled", True))


def _to_json(space: Any) -> dict[str, Any]:
    """A space of any other kind keeps only its name, and cannot be rebuilt."""
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [[name, _to_json(part)] for name, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [_to_json(part) for part in space]}
    if isinstance(space, spaces.Box):
        bounds = {"low": _compact(space.low), "high": _compact(space.high)}
        return {"kind": "Box", "shape": list(map(int, space.shape)), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        choices = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"kind": "MultiDiscrete", "dtype": str(space.dtype), **choices}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "n": list(map(int, space.shape))}
    return {"kind": type(space).__name__}


def _from_json(saved: dict[str, Any]) -> spaces.Space[Any]:
    arguments = dict(saved)
    kind = arguments.pop("kind")
    if kind == "Dict":
        return spaces.Dict([(name, _from_json(part)) for name, part in saved["parts"]])
    if kind == "Tuple":
        return spaces.Tuple([_from_json(part) for part in saved["parts"]])
    if kind == "Box":
        low, high = (
            np.full(saved["shape"], np.array(saved[name], saved["dtype"])) for name in ("low", "high")
        )
        return spaces.Box(low, high, dtype=saved["dtype"])
    return {simple.__name__: simple for simple in SIMPLE}[kind](**arguments)


def _compact(bounds: Any) -> Any:
    """One number where all are equal, as for an image."""
    return bounds.flat[0].item() if np.all(bounds == bounds.flat[0]) else bounds.tolist()
