"""PuffeRL's update on a Gymnasium rollout: timeouts bootstrap, and it can follow the PPO paper."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engines.puffer import compat

BUFFERS = ("observations", "actions", "logprobs", "rewards", "terminals", "truncations", "ratio", "values")


def update(trainer: Any, config: dict[str, Any]) -> None:
    rewards = _rewards(trainer, config)
    if config["train"].get("classic_ppo"):
        with _single_steps(trainer, _advantages(trainer, rewards)):
            trainer.train()
    else:
        trainer.rewards[:, 1:] = rewards[:, :-1]  # it files a reward under the step that follows
        trainer.train()


def _rewards(trainer: Any, config: dict[str, Any]) -> Tensor:
    """[agent, time]. A timeout ends an episode, so it is paid the value of the state that it cut short."""
    envs = trainer.vecenv
    rollout, envs.rollout = envs.rollout, []
    rewards = np.stack([step.rewards for step in rollout], 1)
    if config["vec"].get("normalize_reward"):
        rewards = rewards * envs.normaliser.reward_scale()
    else:
        rewards = (rewards * config["env"].get("reward_scale", 1.0)).clip(-1, 1)
    paid = torch.as_tensor(rewards, dtype=torch.float32, device=trainer.values.device)
    for time, step in enumerate(rollout):
        if step.truncated.any():
            values = _values(trainer, envs.normaliser.inputs(step.reached[step.truncated]))
            paid[torch.from_numpy(step.truncated), time] += config["train"]["gamma"] * values
    return paid


@torch.no_grad()
def _values(trainer: Any, inputs: NDArray[Any]) -> Tensor:
    values: Tensor = trainer.policy.forward_eval(torch.from_numpy(inputs).to(trainer.values.device), {})[1]
    return values.flatten()


def _advantages(trainer: Any, rewards: Tensor) -> Tensor:
    """GAE for every step. PuffeRL's own lacks the state after a segment, and leaves the last step at 0."""
    envs, settings = trainer.vecenv, trainer.config
    values = torch.column_stack([trainer.values, _values(trainer, envs.observations)])
    ends = torch.column_stack([trainer.terminals, torch.as_tensor(envs.terminals).to(values)])
    rewards = torch.nn.functional.pad(rewards, (1, 0))
    ones, result = torch.ones_like(values), torch.empty_like(values)
    gae = compat.advantages_in_numpy(
        values, rewards, ends, ones, result, settings["gamma"], settings["gae_lambda"], 1, 1
    )
    return gae[:, :-1]


def _single_steps(trainer: Any, advantages: Tensor) -> AbstractContextManager[None]:
    """Shows the batch to the trainer as segments of one step, whose values and advantages stay as they are.

    Left alone, it overwrites values as it learns and works advantages out again from them. Its minibatches
    are whole segments, so they hold few episodes.
    """
    values, held = trainer.values.reshape(-1, 1).clone(), advantages.reshape(-1, 1)

    def held_advantages(*_: Any) -> Tensor:
        trainer.values.copy_(values)
        return held

    changed = {name: getattr(trainer, name).flatten(0, 1).unsqueeze(1) for name in BUFFERS}
    changed |= {"segments": len(held), "minibatch_segments": trainer.minibatch_size}
    changed["stand_ins"] = {**trainer.stand_ins, "compute_puff_advantage": held_advantages}
    return compat.replacing(trainer, **changed)
