"""AdamW for PuffeRL. A `torch.optim.Optimizer` would spend a second importing PyTorch's compiler."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

MOMENTS = ("exp_avg", "exp_avg_sq")


class Adam:
    """Its state is laid out as that of `torch.optim.AdamW`, whose kernel it calls."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float = 0.0,
    ) -> None:
        self._parameters = list(parameters)
        self._state: dict[int, dict[str, Tensor]] = {}
        settings = {"lr": lr, "beta1": betas[0], "beta2": betas[1], "eps": eps, "weight_decay": weight_decay}
        self.param_groups: list[dict[str, Any]] = [settings]

    @torch.no_grad()
    def step(self) -> None:
        moved = {index: weights for index, weights in enumerate(self._parameters) if weights.grad is not None}
        for index in moved.keys() - self._state.keys():
            self._state[index] = {name: torch.zeros_like(moved[index]) for name in MOMENTS}
            self._state[index]["step"] = torch.zeros((), device=moved[index].device)
        first, second, steps = ([self._state[index][name] for index in moved] for name in (*MOMENTS, "step"))
        gradients: list[Any] = [weights.grad for weights in moved.values()]
        options = {"fused": True, "amsgrad": False, "maximize": False, **self.param_groups[0]}
        adamw(list(moved.values()), gradients, first, second, [], steps, **options)

    def zero_grad(self) -> None:
        for weights in self._parameters:
            weights.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"state": self._state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._state = {
            index: {name: value.to(self._parameters[index].device) for name, value in state.items()}
            for index, state in saved["state"].items()
        }


class FlatAdam(Adam):
    """Steps one tensor, of which a policy's parameters are views. It saves their moments as `Adam` would."""

    def __init__(self, flat: Tensor, views: Iterable[Tensor], **settings: Any) -> None:
        super().__init__([flat], **settings)
        self._views = list(views)
        self._state[0] = {name: torch.zeros_like(flat) for name in MOMENTS} | {"step": torch.zeros(())}

    def _parts(self) -> dict[int, dict[str, Tensor]]:
        state = self._state[0]
        return {
            index: {
                name: state[name].as_strided(view.shape, view.stride(), view.storage_offset())
                for name in MOMENTS
            }
            | {"step": state["step"]}
            for index, view in enumerate(self._views)
        }

    def state_dict(self) -> dict[str, Any]:
        parts = self._parts().items()
        return {"state": {index: {name: part[name].clone() for name in part} for index, part in parts}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        parts = self._parts()
        for index, state in saved["state"].items():
            for name, value in state.items():
                parts[index][name].copy_(value)
