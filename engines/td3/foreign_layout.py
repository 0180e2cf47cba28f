"""Where another trainer's TD3 file keeps its networks, and which settings they fit. It needs no PyTorch."""

from __future__ import annotations

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from engines.checkpoints import CheckpointError

LAYOUTS = "a tuple (Q1, Q2, policy), the same under agent_state, or a dict of policy, Q1 and Q2"
# A file does not say. The course project that this layout comes from has it, beside an actor with ReLU.
CRITIC_ACTIVATION = "tanh"
HEADER_PICKLES = 3  # in PyTorch's format from before zip files

Network = dict[str, Any]


def networks_in(saved: Any) -> tuple[Network, list[Network]]:
    """The actor, and both critics or none."""
    if isinstance(saved, Mapping):
        saved = saved.get("agent_state", saved)
    if isinstance(saved, Mapping):
        saved = saved.get("Q1"), saved.get("Q2"), saved.get("policy", saved)
    twins = list(saved[:2])
    return saved[2], twins if all(isinstance(twin, Mapping) and twin for twin in twins) else []


def layers_in(network: Network) -> list[str]:
    hidden = [f"layers.{depth}" for depth in range(len(network)) if f"layers.{depth}.weight" in network]
    return [*hidden, "output_layer"]


def no_actor(path: Path) -> CheckpointError:
    return CheckpointError(
        f"{path} holds no hockey actor of layers.N and output_layer; a TD3 checkpoint is {LAYOUTS}"
    )


def require_hockey_widths(path: Path, inputs: int, outputs: int) -> None:
    if inputs not in (16, 18) or outputs < 3:
        raise CheckpointError(
            f"{path} maps {inputs} inputs to {outputs} actions, not 16 or 18 to 3 or 4; name a hockey actor"
        )


def settings_of(path: Path) -> dict[str, Any]:
    """Those of the critics only if it has any."""
    try:
        actor, twins = networks_in(_outline(path))
        observed, *hidden, outputs = _widths(actor)
    except Exception:  # a pickle can fail in any way
        raise no_actor(path) from None
    require_hockey_widths(path, observed, outputs)
    actions = 4 if observed == 18 else 3
    if outputs < actions or not hidden:
        raise CheckpointError(
            f"{path} lacks a hidden layer or an action to shoot; it can play, but not train on"
        )
    settings = {"env.keep_mode": observed == 18, "actor.hidden_size": hidden}
    if not twins:
        return settings
    fitting = observed + actions, observed + 2 * actions
    try:
        (inputs, *hidden, outputs), other = map(_widths, twins)
        fits = inputs in fitting and outputs == 1 and hidden and other == [inputs, *hidden, outputs]
    except (AttributeError, KeyError, ValueError):
        fits = False
    if not fits:
        raise CheckpointError(
            f"the critics in {path} are not twins of layers.N and output_layer, from {fitting[0]} or "
            f"{fitting[1]} inputs to one value; save the policy alone to train on with new ones"
        )
    return settings | {
        "critic.hidden_size": hidden,
        "critic.bins": 1,
        "critic.sees_both_actions": inputs == fitting[1],
    }


def _widths(network: Network) -> list[int]:
    shapes = [network[f"{layer}.weight"].shape for layer in layers_in(network)]
    return [shapes[0][1], *(outputs for outputs, _ in shapes)]


class _StandIn:
    """For whatever a pickle would build. A tensor is built from its storage, offset and shape."""

    def __init__(self, *arguments: Any) -> None:
        wraps_a_tensor = arguments and isinstance(arguments[0], _StandIn)
        self.shape = arguments[0].shape if wraps_a_tensor else arguments[2] if len(arguments) > 2 else None

    def __setstate__(self, state: Any) -> None:
        pass


class _Outliner(pickle.Unpickler):
    """It imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        return OrderedDict if (module, name) == ("collections", "OrderedDict") else _StandIn

    def persistent_load(self, storage: Any) -> None:
        return None


def _outline(path: Path) -> Any:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            member = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            return _Outliner(io.BytesIO(archive.read(member))).load()
    with path.open("rb") as file:
        return [_Outliner(file).load() for _ in range(HEADER_PICKLES + 1)][-1]
