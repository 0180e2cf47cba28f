"""The whole agent, and one update of it."""

from __future__ import annotations

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from engines.common.interfaces import Image
from engines.dreamer.behaviour import Behaviour
from engines.dreamer.networks import State
from engines.dreamer.settings import Model, Train
from engines.dreamer.world import Batch, Metrics, WorldModel

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stops glibc returning large blocks to the OS, which makes every update page-fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
        mallopt(M_MMAP_THRESHOLD, 1 << 25)


class Agent(nn.Module):
    def __init__(
        self, model: Model, input_size: int, action_size: int, discrete: bool, image: Image | None = None
    ) -> None:
        super().__init__()
        self.world = WorldModel(model, input_size, action_size, image)
        self.behaviour = Behaviour(model, self.world.rssm.sizes, action_size, discrete)


class Optimiser:
    """Adam with gradient clipping for one module. `backward` only computes that module's gradients."""

    def __init__(self, module: nn.Module, lr: float, max_norm: float) -> None:
        self.parameters, self.lr, self.max_norm = list(module.parameters()), lr, max_norm
        self.adam = torch.optim.Adam(self.parameters, lr, betas=(0.9, 0.99), fused=True)

    def backward(self, loss: Tensor, keep_graph: bool = False) -> None:
        loss.backward(inputs=self.parameters, retain_graph=keep_graph)

    def step(self, lr_scale: float) -> Tensor:
        """Returns the gradient's norm before clipping."""
        norm = nn.utils.clip_grad_norm_(self.parameters, self.max_norm)
        self.adam.param_groups[0]["lr"] = self.lr * lr_scale
        self.adam.step()
        self.adam.zero_grad()
        return norm


class Trainer:
    def __init__(self, agent: Agent, train: Train, device: str) -> None:
        keep_freed_memory()
        self.agent, self.train, self.device = agent.to(device), train, device
        self.optimisers = {
            "world": Optimiser(agent.world, train.lr_world, train.max_grad_norm),
            "actor": Optimiser(agent.behaviour.actor, train.lr_actor, train.max_grad_norm),
            "critic": Optimiser(agent.behaviour.critic, train.lr_critic, train.max_grad_norm),
        }
        # bfloat16 has float32's range, so it needs no loss scaling. Older GPUs stay in float32.
        self.mixed_precision = (
            train.mixed_precision and device == "cuda" and torch.cuda.is_bf16_supported(False)
        )

    def update(self, batch: Batch, lr_scale: float = 1.0) -> Metrics:
        """One step each for the world model, the actor and the critic. Nothing here waits for the device."""
        world, actor, critic = self.optimisers.values()
        with self._autocast():
            loss, states, metrics = self.agent.world.loss(batch, self.train)
        world.backward(loss)
        metrics["grad_norm/world"] = world.step(lr_scale)

        with self._autocast():
            actor_loss, critic_loss, imagined = self.agent.behaviour.losses(
                self.agent.world, *self._imagination_starts(states, batch), self.train
            )
        # The dynamics gradient flows through the critic, so both backward passes come before either step.
        actor.backward(actor_loss, keep_graph=self.train.actor_gradient == "dynamics")
        critic.backward(critic_loss)
        metrics["grad_norm/actor"] = actor.step(lr_scale)
        metrics["grad_norm/critic"] = critic.step(lr_scale)
        self.agent.behaviour.update_slow_critic(self.train.tau)
        return {name: value.detach() for name, value in (metrics | imagined).items()}

    def _imagination_starts(self, states: State, batch: Batch) -> tuple[State, Tensor]:
        alive = (~batch.terminal).flatten().float()
        picks = torch.randperm(len(alive), device=alive.device)[: self.train.imagine_batch_size]
        return State(*(part.flatten(0, 1)[picks] for part in states)), alive[picks]

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device, torch.bfloat16) if self.mixed_precision else nullcontext()
