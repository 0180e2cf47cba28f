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
from engines.mlx_baselines.common.sb3_files import models as sb3
from engines.mlx_baselines.common.sb3_files.parameters import TorchParameters
from engines.mlx_baselines.common.schedules import as_schedule, as_text
from engines.mlx_baselines.her import GoalSelectionStrategy

if TYPE_CHECKING:
    from engines.mlx_baselines.common.base_class import BaseAlgorithm, EnvChoice

IDENTITY = ("policy_class", "observation_space", "action_space", "n_envs", "env_id", "_env_options")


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
    episode = {name: getattr(model, name, None) for name in model.episode if name not in left_out}
    values |= episode if archive.can_hold(episode) else {}
    options = values.get("replay_buffer_kwargs") or {}
    if isinstance(strategy := options.get("goal_selection_strategy"), GoalSelectionStrategy):
        values["replay_buffer_kwargs"] = options | {"goal_selection_strategy": strategy.name}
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
    known = {*vars(model), *IDENTITY, *model.progress, *model.episode, "lr_schedule"} - {"env"}
    if unknown := set(arguments) - known:
        raise TypeError(f"{_kind(model)} has no argument {', '.join(sorted(unknown))}; leave it out")
    # Scripts pass one table of stand-ins for pickled objects, whichever algorithm they load.
    overrides = {name: value for name, value in custom_objects.items() if name in known} | dict(arguments)
    # They pass both of these, since Stable-Baselines3 pickles both.
    if "lr_schedule" in overrides:
        overrides.setdefault("learning_rate", overrides.pop("lr_schedule"))
    values = _read(file, model, overrides)
    parameters = values.pop("parameters")
    if isinstance(values.get("learning_rate"), str):
        values["learning_rate"] = as_schedule(values["learning_rate"])
    carried = values.pop("normaliser", None)
    model.normaliser = SavedNormaliser(**carried) if carried else SavedNormaliser.beside(file)
    if isinstance(alias := values.get("policy_class"), str):
        values["policy_class"] = model.policy_aliases[alias]
    vars(model).update(values)
    if env is not None:
        model._adopt(model._fitting(as_vec_env(env)))
    if model.n_envs != values["n_envs"] or any(values.get(name) is None for name in model.episode):
        model._last_obs = None
    model._setup_model()
    take(model, _named_for(model, parameters))
    if model.use_sde:
        model.policy.reset_noise()


def take(model: BaseAlgorithm[Any], parameters: dict[str, Any]) -> None:
    """Loads the parts that both model and save have. SAC's learned entropy weight may be in only one."""
    model.set_parameters({name: parameters.get(name, own) for name, own in model.get_parameters().items()})


def read_state(file: archive.File, model: BaseAlgorithm[Any]) -> dict[str, Any]:
    """A save's `parameters` and progress, for a model that has its own arguments."""
    values = _read(file, model, dict.fromkeys((*model._arguments(), *IDENTITY)))
    return values | {"parameters": _named_for(model, values["parameters"])}


def _read(file: archive.File, model: BaseAlgorithm[Any], instead: Mapping[str, Any]) -> dict[str, Any]:
    file = archive.to_read(file, ".zip")
    if not sb3.is_model(file):
        return archive.read(file, _kind(model), instead=instead)
    settings = {name for name in vars(model) if not name.startswith("_")} - {
        "env",
        "device",
        "logger",
        "normaliser",
    }
    return sb3.read(file, _kind(model), {*settings, *IDENTITY, *model.progress, *model.episode}, instead)


def _named_for(model: BaseAlgorithm[Any], parameters: Any) -> dict[str, Any]:
    return parameters.named_for(model) if isinstance(parameters, TorchParameters) else dict(parameters)


def _kind(model: BaseAlgorithm[Any]) -> str:
    """The name of our algorithm, of which a script's own may be a subclass."""
    return next(kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith(archive.OURS))
