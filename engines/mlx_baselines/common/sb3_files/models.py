"""A model's zip: `data` is JSON with pickles in it, and each `.pth` is a file of PyTorch's."""

from __future__ import annotations

import base64
import json
import zipfile
import zlib
from collections.abc import Collection, Mapping
from typing import Any

from engines.mlx_baselines.common import archive, buffers, layers
from engines.mlx_baselines.common.archive import Unavailable
from engines.mlx_baselines.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from engines.mlx_baselines.common.sb3_files.parameters import TorchParameters
from engines.mlx_baselines.common.sb3_files.unpickling import FAULTS, describe
from engines.mlx_baselines.common.sb3_files.values import SB3, value_of
from engines.mlx_baselines.common.translation import COUNTERPARTS
from engines.mlx_baselines.her import HerReplayBuffer

SAME_NAME = (
    layers.FlattenExtractor,
    layers.NatureCNN,
    layers.CombinedExtractor,
    buffers.RolloutBuffer,
    buffers.DictRolloutBuffer,
    buffers.ReplayBuffer,
    buffers.DictReplayBuffer,
    buffers.NStepReplayBuffer,
    HerReplayBuffer,
    RMSpropTFLike,
)
CLASSES: dict[str, Any] = {f"{SB3}.{kind.__name__}": kind for kind in SAME_NAME} | {
    f"torch.{name}": name for *_, names in COUNTERPARTS.values() for name in names
}
POLICIES = {
    f"{SB3}.{name}": alias
    for alias, names in {
        "MlpPolicy": ("ActorCriticPolicy", "DQNPolicy", "SACPolicy", "TD3Policy"),
        "CnnPolicy": ("ActorCriticCnnPolicy", "CnnPolicy"),
        "MultiInputPolicy": ("MultiInputActorCriticPolicy", "MultiInputPolicy"),
    }.items()
    for name in names
}
# A setting that tells each algorithm from those after it. The first few are sb3-contrib's.
SIGNS = {
    "TRPO": "cg_max_steps",
    "TQC": "top_quantiles_to_drop_per_net",
    "QRDQN": "n_quantiles",
    "ARS": "n_delta",
    "PPO": "clip_range",
    "A2C": "vf_coef",
    "DQN": "exploration_fraction",
    "SAC": "target_entropy",
    "TD3": "policy_delay",
}
# These only feed the log or hold the episode under way, so a model is the same without them.
DISPENSABLE = ("ep_info_buffer", "ep_success_buffer", "tensorboard_log", "_last_obs", "_last_original_obs")


def is_model(file: archive.File) -> bool:
    try:
        with zipfile.ZipFile(file) as saved:
            return {"data", "policy.pth"} <= set(saved.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def read(file: archive.File, kind: str, names: Collection[str], instead: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes in `names` but not in `instead`, and `parameters`. The policy comes by its alias."""
    try:
        with zipfile.ZipFile(file) as saved:
            data = json.loads(saved.read("data"))
            _check_algorithm(file, data, kind)
            values = _values(
                file, {name: data[name] for name in data if name in names and name not in instead}
            )
            _as_arguments(values, data)
            values |= {**instead, "parameters": TorchParameters(saved)}
    except Unavailable:
        raise
    except (zipfile.BadZipFile, zlib.error, *FAULTS):
        raise ValueError(f"{file} is a damaged save of Stable-Baselines3's; name another") from None
    if missing := [name for name in ("observation_space", "action_space", "n_envs") if name not in values]:
        raise Unavailable(
            f"{file} is damaged, or was saved without {missing[0]}; pass that in custom_objects"
        )
    return values


def _check_algorithm(file: archive.File, data: Mapping[str, Any], kind: str) -> None:
    saver = next((name for name, sign in SIGNS.items() if sign in data), "another algorithm")
    # DDPG is TD3 with fixed settings, so that either can load its saves.
    if saver == "TD3" and kind != "TD3" and (data["policy_delay"], data["target_noise_clip"]) == (1, 0):
        saver = "DDPG"
    if saver != kind:
        ours = saver in ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG")
        remedy = "load it with that" if ours else "this library lacks it, so use the one that saved it"
        raise Unavailable(f"{file} was saved by {saver}, not {kind}; {remedy}")


def _values(file: archive.File, data: Mapping[str, Any]) -> dict[str, Any]:
    values, unread = {}, {}
    for name, stored in data.items():
        if not (isinstance(stored, dict) and ":serialized:" in stored):
            values[name] = stored
            continue
        try:
            described = describe(base64.b64decode(stored[":serialized:"]))
            values[name] = value_of(described, POLICIES if name == "policy_class" else CLASSES)
        except FAULTS as error:
            if name not in DISPENSABLE:
                unread[name] = error if isinstance(error, Unavailable) else "is not plain data"
    if unread:
        raise Unavailable(
            f"in {file}, {', and '.join(f'{name} {why}' for name, why in unread.items())}. Pickled code is "
            f"never run; pass {' and '.join(unread)} in custom_objects"
        )
    return values


def _as_arguments(values: dict[str, Any], data: Mapping[str, Any]) -> None:
    """Turns what any release of Stable-Baselines3 stores into our arguments."""
    for name in ("ep_info_buffer", "ep_success_buffer"):
        values[name] = values.get(name) or []
    values["stats_window_size"] = data.get("_stats_window_size", 100)
    if data.get("n_episodes_rollout", -1) > 0:
        values["train_freq"] = data["n_episodes_rollout"], "episode"
    if "vf_coef" in data and "clip_range" not in data:
        values["use_rms_prop"] = "RMSprop" in str(data.get("policy_kwargs"))  # it is not saved by itself
    for name in ("device", "sde_net_arch", "use_sde"):
        values.get("policy_kwargs", {}).pop(name, None)
    options = values.get("replay_buffer_kwargs") or {}
    for name in ("online_sampling", "max_episode_length"):
        options.pop(name, None)
    # These were chosen for the model, and must follow if its n_steps or gamma is changed.
    if values.get("replay_buffer_class") is buffers.NStepReplayBuffer:
        values["n_steps"] = options.pop("n_steps", 3)
        if options.get("gamma") == data["gamma"]:
            del options["gamma"]
        values["replay_buffer_class"] = None
    elif values.get("replay_buffer_class") in (buffers.ReplayBuffer, buffers.DictReplayBuffer):
        values["replay_buffer_class"], values["n_steps"] = None, 1
