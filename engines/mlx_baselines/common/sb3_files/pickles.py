"""The `.pkl` files of Stable-Baselines3's `VecNormalize` and replay buffers."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gymnasium import spaces

from engines.mlx_baselines.common import archive
from engines.mlx_baselines.common.sb3_files.unpickling import FAULTS, describe
from engines.mlx_baselines.common.sb3_files.values import SB3, value_of

NORMALISER = ("training", "norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon", "ret_rms")
STORES = ("observations", "actions", "rewards", "dones")


def read_normaliser(file: archive.File) -> dict[str, Any] | None:
    """As `VecNormalize.save` writes it. None if the file is no pickle."""
    return _attributes(file, "VecNormalize", (*NORMALISER, "observation_space"), ("obs_rms", "norm_obs_keys"))


def read_replay(file: archive.File) -> dict[str, Any] | None:
    """As `ReplayBuffer.contents` gives it. None if the file is no pickle."""
    needed = (*STORES, "pos", "full", "observation_space", "action_space")
    saved = _attributes(
        archive.to_read(file, ".pkl"), "ReplayBuffer", needed, ("next_observations", "timeouts")
    )
    if saved is None:
        return None
    contents = {name: value for name, value in saved.items() if value is not None}
    contents.setdefault("timeouts", 0 * saved["dones"])
    for name in {"observations", "next_observations"} & set(contents):
        contents[name] = _in_shape(contents[name], saved["observation_space"])
    # Of the stores, `refill` goes by the length of this one.
    return contents | {"rewards": saved["rewards"][: None if saved["full"] else saved["pos"]]}


def _in_shape(store: Any, space: Any) -> Any:
    """Stable-Baselines3 gives a Discrete observation an axis of its own."""
    if isinstance(space, spaces.Dict):
        return {key: _in_shape(store[key], part) for key, part in space.items()}
    return store.reshape(*store.shape[:2], *space.shape)


def _attributes(
    file: archive.File, kind: str, needed: Iterable[str], optional: Iterable[str]
) -> dict[str, Any] | None:
    with Path(file).open("rb") if isinstance(file, (str, os.PathLike)) else nullcontext(file) as opened:
        opened.seek(0)
        if opened.read(1) != pickle.PROTO:
            return None
        opened.seek(0)
        try:
            saved = describe(opened)
            if saved.module.startswith(SB3) and saved.name.endswith(kind):
                state = {name: saved.state[name] for name in needed} | {
                    name: saved.state.get(name) for name in optional
                }
                return dict(value_of(state))
        except archive.Unavailable as error:
            raise archive.Unavailable(
                f"{file} {error}, and pickled code is never run; save it without"
            ) from None
        except FAULTS:
            pass
    raise ValueError(f"{file} is damaged, or is no pickle of Stable-Baselines3's own {kind}; name another")
