"""The arrays of a module or an optimiser, under the names that Stable-Baselines3 gives them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from engines.mlx_baselines.common.arrays import to_numpy
from engines.mlx_baselines.common.backend import mx, nn, tree_map
from engines.mlx_baselines.common.refusals import ParameterMismatch


def _slots(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each array's name, container and key. The items of a Sequential go by their number alone."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, mx.array):
            yield f"{prefix}{key}", tree, key
        elif isinstance(value, (dict, list)):
            yield from _slots(value, prefix if key == "layers" else f"{prefix}{key}.")


def named_arrays(tree: Any) -> dict[str, mx.array]:
    """Copies, which cost nothing until they are read."""
    return {name: mx.array(holder[key]) for name, holder, key in _slots(tree)}


def assign(tree: Any, values: Mapping[str, Any], strict: bool = True) -> None:
    """Replaces arrays in place, where compiled updates look for them. On a mismatch, nothing changes."""
    slots = {name: (holder, key) for name, holder, key in _slots(tree)}
    if strict and (mismatched := sorted(set(slots) ^ set(values))):
        raise ParameterMismatch(
            f"the parameters do not fit this model: only one of them has {', '.join(mismatched[:4])}; "
            "build the model with the same policy_kwargs"
        )
    changes = []
    for name in slots.keys() & values.keys():
        holder, key = slots[name]
        value = values[name]
        array = mx.array(value if isinstance(value, mx.array) else to_numpy(value), dtype=holder[key].dtype)
        if array.shape != holder[key].shape:
            raise ParameterMismatch(
                f"the parameters do not fit this model: {name} has shape {array.shape}, not "
                f"{holder[key].shape}; build the model with the same spaces and policy_kwargs"
            )
        changes.append((holder, key, array))
    for holder, key, array in changes:
        holder[key] = array


def follow(target: nn.Module, source: nn.Module, tau: float | mx.array) -> None:
    """Polyak update: moves a target network the fraction `tau` of the way to its source."""
    pairs = target.parameters(), source.parameters()
    target.update(tree_map(lambda old, new: (1 - tau) * old + tau * new, *pairs))
