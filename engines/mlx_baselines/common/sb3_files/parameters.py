"""PyTorch's weights and optimiser state, read without PyTorch and renamed for our model."""

from __future__ import annotations

import io
import zipfile
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.mlx_baselines.common.archive import Unavailable
from engines.mlx_baselines.common.layers import NatureCNN
from engines.mlx_baselines.common.refusals import ParameterMismatch
from engines.mlx_baselines.common.sb3_files.unpickling import describe
from engines.mlx_baselines.common.sb3_files.values import value_of

if TYPE_CHECKING:
    from engines.mlx_baselines.common.base_class import BaseAlgorithm

STORAGES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Byte": "u1",
    "Bool": "?",
}
MOMENTS = {"exp_avg": "m", "exp_avg_sq": "v", "square_avg": "v", "momentum_buffer": "v"}


class TorchParameters:
    def __init__(self, saved: zipfile.ZipFile) -> None:
        self._files = {
            name.removesuffix(".pth"): _read_tensors(saved.read(name))
            for name in saved.namelist()
            if name.endswith(".pth")
        }

    def named_for(self, model: BaseAlgorithm[Any]) -> dict[str, Any]:
        """As the model's `get_parameters` would give them. Every saved weight must find its place."""
        own = model.get_parameters()
        weights = self._weights(own["policy"])
        if any(isinstance(part, NatureCNN) and not part._channels_first for part in model.policy.modules()):
            raise ParameterMismatch("the saved CNN takes channels first; give the observation_space so")
        parameters = {"policy": weights}
        variables = self._files.get("pytorch_variables") or self._files.get("tensors", {})  # its earlier name
        if "entropy" in own and (learned := variables.get("log_ent_coef")) is not None:
            parameters["entropy"] = {"log_ent_coef": learned}
        for part in own.keys() & self._files.keys() - {"policy"}:
            network = (
                "q_net."
                if "q_net" in model.policy
                else part.removeprefix("policy.").removesuffix("optimizer")
            )
            names = [name.removeprefix(network) for name in weights if name.startswith(network)]
            parameters[part] = _optimiser_state(self._files[part], own[part], names or ["log_ent_coef"])
        return own | parameters

    def _weights(self, own: dict[str, Any]) -> dict[str, Any]:
        saved = {name.removeprefix("_orig_mod."): value for name, value in self._files["policy"].items()}
        if any(".shared_net." in name for name in saved):
            raise ParameterMismatch(
                "the saved actor and critic share hidden layers, which ended with Stable-Baselines3 1.8; "
                "play it with an earlier release"
            )
        # PPO and A2C list an extractor once more for each network that uses it.
        return {
            name: _channels_last(value)
            for name, value in saved.items()
            if not name.endswith("num_batches_tracked")
            and (
                name in own
                or not (name.startswith(("pi_", "vf_")) and np.array_equal(value, saved.get(name[3:], ())))
            )
        }


def _optimiser_state(saved: dict[str, Any], own: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """PyTorch numbers an optimiser's weights in the order of the module's own."""
    numbers = [number for group in saved["param_groups"] for number in group["params"]]
    names = [name for name in names if not name.endswith(("running_mean", "running_var"))]
    if len(numbers) < len(names):  # a critic leaves a shared extractor to the actor
        names = [name for name in names if not name.startswith("features_extractor.")]
    state = dict(own)
    # Before 2.4, DQN's also listed the target's weights, after these.
    for number, name in zip(numbers, names, strict=False):
        for key, value in saved["state"].get(number, {}).items():
            if key == "step":
                state["step"] = np.array(int(value))
            elif (slot := f"{name}.{MOMENTS.get(key)}") in state and value is not None:
                state[slot] = _channels_last(value)
    return state


def _channels_last(weights: Any) -> Any:
    """A convolution's input channels come second in PyTorch, and last in MLX."""
    return np.ascontiguousarray(np.moveaxis(weights, 1, -1)) if np.ndim(weights) > 2 else weights


def _dtype(storage: Any) -> Any:
    if (dtype := STORAGES.get(storage.name.removesuffix("Storage"))) is None:
        raise Unavailable(f"the weights are in a {storage.name}; save them as float32")
    return np.dtype(dtype)


def _describe_zip(content: bytes) -> Any:
    """One pickle, and a member for the data of each tensor."""
    with zipfile.ZipFile(io.BytesIO(content)) as saved:
        folder = saved.namelist()[0].partition("/")[0]

        def storage(reference: tuple[Any, ...]) -> Any:
            _, kind, key, *_ = reference
            return np.frombuffer(saved.read(f"{folder}/data/{key}"), _dtype(kind))

        return describe(saved.read(f"{folder}/data.pkl"), storage)


def _describe_stream(content: bytes) -> Any:
    """Before PyTorch 1.6: three pickles of header, the main one, one that lists the data, and then that."""
    stream, storages = io.BytesIO(content), dict[str, Any]()

    def storage(reference: tuple[Any, ...]) -> Any:
        _, kind, key, _, count, *_ = reference
        return storages.setdefault(key, np.zeros(min(count, len(content)), _dtype(kind)))

    *_, described, keys = (describe(stream, storage) for _ in range(5))
    if set(keys) != set(storages):
        raise ValueError("the data of some tensors is missing")
    for key in keys:
        count, empty = int.from_bytes(stream.read(8), "little"), storages[key]
        empty[:] = np.frombuffer(stream.read(empty.nbytes), empty.dtype, count)
    return described


def _read_tensors(content: bytes) -> Any:
    """What `torch.save` wrote."""
    described = _describe_zip(content) if content.startswith(b"PK") else _describe_stream(content)
    try:
        return value_of(described)
    except Unavailable as error:
        raise Unavailable(
            f"a file of weights {error}, and pickled code is never run; name another save"
        ) from None
