"""What a saved model holds: arguments, spaces, progress, weights and optimiser state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.mlx_baselines.common import archive
from engines.mlx_baselines.common.env_util import as_vec_env
from engines.mlx_baselines.common.noise import VectorizedActionNoise
from engines.mlx_baselines.common.refusals import SCHEDULED
from engines.mlx_baselines.common.saved_normaliser import SavedNormaliser
from engines.mlx_baselines.common.schedules import as_schedule, as_text

if TYPE_CHECKING:
    from engines.mlx_baselines.common.base_class import BaseAlgorithm, EnvChoice

IDENTITY = ("policy_class", "observation_space", "action_space", "n_envs", "env_id")


def save(
    model: BaseAlgorithm[Any], file: archive.File, exclude: Iterable[str], include: Iterable[str]
) -> None:
    include = list(include)
    # A subclass's own settings would otherwise load as their defaults.
    simple: dict[str, Any] = {
        name: value
        for name, value in vars(model).items()
        if isinstance(value, (int, float, str, np.number, np.bool_)) and not name.startswith("_")
    }
    left_out = {*exclude, "device"}
    values = {name: value for name, value in (simple | model._arguments()).items() if name not in left_out}
    values |= {name: getattr(model, name) for name in (*IDENTITY, *model.progress, *include)}
    for name in SCHEDULED:
        if callable(values.get(name)):
            values[name] = as_text(values[name])
    if isinstance(values.get("action_noise"), VectorizedActionNoise):
        values["action_noise"] = values["action_noise"].base_noise
    values["ep_info_buffer"] = [{key: episode[key] for key in "rl"} for episode in model.ep_info_buffer]
    if model.normaliser:
        values["normaliser"] = vars(model.normaliser)
    for name in include:
        if not archive.can_hold(values[name]):
            raise ValueError(f"{name} is not plain data, so it cannot be included; save it by itself")
    archive.write(file, _kind(model), values | {"parameters": model.get_parameters()}, ".zip")


def restore(
    model: BaseAlgorithm[Any],
    file: archive.File,
    env: EnvChoice,
    custom_objects: Mapping[str, Any],
    arguments: Mapping[str, Any],
) -> None:
    """Sets up a model that was constructed without a policy."""
    known = {*vars(model), *IDENTITY, *model.progress} - {"env"}
    # Scripts pass one table of stand-ins for pickled schedules, whichever algorithm they load.
    unused = {*SCHEDULED, "exploration_schedule"} - known
    overrides = {name: value for name, value in custom_objects.items() if name not in unused} | dict(
        arguments
    )
    # Scripts pass both, since Stable-Baselines3 pickles both.
    if "lr_schedule" in overrides:
        overrides.setdefault("learning_rate", overrides.pop("lr_schedule"))
    if unknown := set(overrides) - known:
        raise TypeError(f"{_kind(model)} has no argument {', '.join(sorted(unknown))}; leave it out")
    values = archive.read(file, _kind(model), ".zip", overrides)
    parameters = values.pop("parameters")
    if isinstance(values.get("learning_rate"), str):
        values["learning_rate"] = as_schedule(values["learning_rate"])
    carried = values.pop("normaliser", None)
    model.normaliser = SavedNormaliser(**carried) if carried else SavedNormaliser.beside(file)
    vars(model).update(values)
    if env is not None:
        model._adopt(model._fitting(as_vec_env(env)))
    model._setup_model()
    take(model, parameters)


def take(model: BaseAlgorithm[Any], parameters: dict[str, Any]) -> None:
    """Loads the parts that both model and save have. SAC's learned entropy weight may be in only one."""
    model.set_parameters({name: parameters.get(name, own) for name, own in model.get_parameters().items()})


def read_state(file: archive.File, model: BaseAlgorithm[Any]) -> dict[str, Any]:
    """A save's `parameters` and progress, for a model that has its own arguments."""
    return archive.read(file, _kind(model), ".zip", dict.fromkeys((*model._arguments(), *IDENTITY)))


def _kind(model: BaseAlgorithm[Any]) -> str:
    """The name of our algorithm, of which a script's own may be a subclass."""
    return next(kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith(archive.OURS))
