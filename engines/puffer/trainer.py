"""PufferLib's PuffeRL, set up so that every setting takes effect and the lab can watch it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from engines.common.torch_setup import set_deterministic
from engines.puffer import compat
from engines.puffer.constants import is_foreign
from engines.puffer.policy import Accelerated, is_recurrent


def make_trainer(
    config: dict[str, Any], vecenv: Any, policy: Any, device: str, beat: Callable[[], None]
) -> Any:
    pufferl, train = compat.trainer_module(), config["train"]

    class Trainer(pufferl.PuffeRL):  # type: ignore[misc, name-defined]
        """The lab shows progress and writes checkpoints itself."""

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
        # These three are supplied below.
        "optimizer": "adam" if train["optimizer"] == "adamw" else train["optimizer"],
        "precision": "float32",
        "compile": False,
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(autocast|Autocast|CUDA is not available)")
        trainer = Trainer(settings, vecenv, policy)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"heavyball.*")
    trainer.utilization.stop()
    trainer.profile = HeartbeatProfiler()
    trainer.amp_context = nullcontext()
    set_deterministic(train["torch_deterministic"])
    if train["compile"] or train["precision"] != "float32":
        trainer.policy = Accelerated(policy, train, device)
    if train["cpu_offload"]:
        trainer.observations = OffloadedObservations(trainer.observations, device)
    if train["optimizer"] != "muon":
        trainer.optimizer = _adam(policy, train)
    set_schedule(trainer, train)
    return trainer


def _adam(policy: Any, train: dict[str, Any]) -> torch.optim.Optimizer:
    # Without decay, AdamW is Adam.
    return torch.optim.AdamW(
        policy.parameters(),
        lr=train["learning_rate"],
        betas=(train["adam_beta1"], train["adam_beta2"]),
        eps=train["adam_eps"],
        weight_decay=train["weight_decay"] if train["optimizer"] == "adamw" else 0.0,
        fused=True,
    )


def set_schedule(trainer: Any, train: dict[str, Any], step: int = 0) -> None:
    """Puts the trainer at `step` of this config's schedule, whatever rate a checkpoint had reached."""
    trainer.global_step = step
    trainer.epoch = step // trainer.config["batch_size"]
    for group in trainer.optimizer.param_groups:
        group["lr"] = group["initial_lr"] = train["learning_rate"]

    def cosine(epochs: int) -> float:
        progress = min(1.0, (first_epoch + epochs) / trainer.total_epochs) if train["anneal_lr"] else 0.0
        return (1 + math.cos(math.pi * progress)) / 2

    first_epoch = trainer.epoch
    trainer.scheduler = torch.optim.lr_scheduler.LambdaLR(trainer.optimizer, cosine)


class OffloadedObservations:
    """Observations kept in main memory. PuffeRL never moves a minibatch of them back to the device."""

    def __init__(self, observations: torch.Tensor, device: str) -> None:
        self.observations = observations
        self.device = device

    def __setitem__(self, index: Any, value: torch.Tensor) -> None:
        self.observations[index] = value

    def __getitem__(self, segments: torch.Tensor) -> torch.Tensor:
        return self.observations[segments.cpu()].to(self.device)
