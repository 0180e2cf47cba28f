"""PufferLib's PuffeRL, set up so that every setting takes effect and the lab can watch it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from types import ModuleType
from typing import Any

import torch

from engines.common.torch_setup import has_kernels, set_deterministic
from engines.puffer import compat
from engines.puffer.adam import Adam, FlatAdam
from engines.puffer.constants import is_foreign
from engines.puffer.policy import Accelerated, MlpPolicy, is_perceptron, is_recurrent


def make_trainer(
    config: dict[str, Any], vecenv: Any, policy: Any, device: str, beat: Callable[[], None]
) -> Any:
    pufferl, train = compat.trainer_module(), config["train"]

    class Trainer(pufferl.PuffeRL):  # type: ignore[misc, name-defined]
        """The lab shows progress and writes checkpoints itself."""

        stand_ins: Mapping[str, Any] = {}
        """For names in PuffeRL's module."""

        def evaluate(self) -> Any:
            with compat.replacing(pufferl, **self.stand_ins):
                return super().evaluate()

        def train(self) -> None:
            with compat.replacing(pufferl, **self.stand_ins):
                super().train()

        def print_dashboard(self, *_: object, **__: object) -> None:
            pass

        def save_checkpoint(self) -> None:
            pass

    class HeartbeatProfiler(pufferl.Profile):  # type: ignore[misc, name-defined]
        """PuffeRL calls its profiler at every stage, so a long epoch still has a heartbeat."""

        def __call__(self, *_: object, **__: object) -> None:
            beat()

    defaults = compat.default_arguments(config["env_name"])["train"] if is_foreign(config["env_name"]) else {}
    batch_size = vecenv.num_agents * train["bptt_horizon"]
    settings = {
        **defaults,
        **train,
        "env": config["env_name"],
        "device": device,
        "batch_size": batch_size,
        "minibatch_size": train["minibatch_size"] or batch_size,
        "max_minibatch_size": train["max_minibatch_size"] or batch_size,
        "use_rnn": is_recurrent(config),
        "total_timesteps": math.ceil(train["total_timesteps"] / batch_size) * batch_size,
        # These four are supplied below, or by `set_learning_rate`.
        "anneal_lr": False,
        "optimizer": "adam" if train["optimizer"] == "adamw" else train["optimizer"],
        "precision": "float32",
        "compile": False,
    }
    with warnings.catch_warnings(), compat.replacing(pufferl, torch=_without_optimisers()):
        warnings.filterwarnings("ignore", message=".*(autocast|Autocast|CUDA is not available)")
        trainer = Trainer(settings, vecenv, policy)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"heavyball.*")
    trainer.utilization.stop()
    trainer.profile = HeartbeatProfiler()
    trainer.amp_context = nullcontext()
    set_deterministic(train["torch_deterministic"])
    if train["optimizer"] != "muon":
        trainer.optimizer = Adam(policy.parameters(), **_adam_settings(train))
    if train["compile"] or train["precision"] != "float32":
        trainer.policy = Accelerated(policy, train, device)
    # Muon needs each matrix of weights apart.
    elif is_perceptron(policy) and train["optimizer"] != "muon" and has_kernels(train, device):
        _use_kernels(trainer, policy, train)
    if train["cpu_offload"] or device == "cpu":
        trainer.observations = ObservationsOnCpu(trainer.observations, device)
    return trainer


def _use_kernels(trainer: Any, policy: MlpPolicy, train: dict[str, Any]) -> None:
    from engines.puffer import compiled

    trainer.policy = compiled.CompiledPolicy(policy)
    trainer.optimizer = FlatAdam(trainer.policy.flat, policy.parameters(), **_adam_settings(train))
    trainer.stand_ins = compiled.stand_ins()


def _adam_settings(train: dict[str, Any]) -> dict[str, Any]:
    return {
        "lr": train["learning_rate"],
        "betas": (train["adam_beta1"], train["adam_beta2"]),
        "eps": train["adam_eps"],
        "weight_decay": train["weight_decay"] if train["optimizer"] == "adamw" else 0.0,
    }


def _without_optimisers() -> ModuleType:
    """`torch` for PuffeRL's constructor, whose Adam and scheduler are replaced here and slow to load."""
    names = "optim.Adam", "optim.lr_scheduler.CosineAnnealingLR"
    return compat.altered(torch, dict.fromkeys(names, lambda *_, **__: None))


def set_learning_rate(trainer: Any, train: dict[str, Any], total_steps: float) -> float:
    """For the next batch, from this config's schedule, whatever rate a checkpoint had reached."""
    trainer.total_epochs = (
        -(-total_steps // trainer.config["batch_size"]) if total_steps < math.inf else math.inf
    )
    start, progress = steady_share(train), min(1.0, trainer.epoch / trainer.total_epochs)
    annealed = (progress - start) / (1 - start) if progress > start else 0.0
    rate: float = train["learning_rate"] * (1 + math.cos(math.pi * annealed)) / 2
    for group in trainer.optimizer.param_groups:
        group["lr"] = rate
    return rate


def steady_share(train: dict[str, Any]) -> float:
    """The share of a run before its learning rate starts to fall."""
    return float(train.get("anneal_start", 0.0)) if train["anneal_lr"] else 1.0


class ObservationsOnCpu:
    """PuffeRL never moves a minibatch of them to the device, and its indexing copies number by number."""

    def __init__(self, observations: torch.Tensor, device: str) -> None:
        self.observations = observations
        self.device = device

    def __setitem__(self, index: Any, value: torch.Tensor) -> None:
        self.observations[index] = value

    def __getitem__(self, segments: torch.Tensor) -> torch.Tensor:
        return self.observations.index_select(0, segments.cpu()).to(self.device)

    def flatten(self, start: int, end: int) -> ObservationsOnCpu:
        return ObservationsOnCpu(self.observations.flatten(start, end), self.device)

    def unsqueeze(self, axis: int) -> ObservationsOnCpu:
        return ObservationsOnCpu(self.observations.unsqueeze(axis), self.device)
