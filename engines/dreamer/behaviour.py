"""The actor and the critic, and their losses on imagined rollouts."""

from __future__ import annotations

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from engines.dreamer.actors import make_actor
from engines.dreamer.maths import ReturnScale, TwoHot, lambda_returns
from engines.dreamer.networks import Head, State, stack
from engines.dreamer.settings import Model, Train
from engines.dreamer.world import Metrics, WorldModel


class Rollout(NamedTuple):
    """An imagined trajectory, as [time, batch]. `outputs` are the actor's distribution parameters."""

    states: State
    next_states: State
    outputs: Tensor
    raw_samples: Tensor


class Behaviour(nn.Module):
    def __init__(self, model: Model, sizes: tuple[int, int], action_size: int, discrete: bool) -> None:
        super().__init__()
        self.actor = make_actor(model, sizes, action_size, discrete)
        self.critic = Head(sizes, model.hidden_size, model.behaviour_layers, model.bins, gain=0)
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.two_hot = TwoHot(model.bins, model.max_return)
        self.return_scale = ReturnScale()

    def imagine(self, world: WorldModel, start: State, horizon: int, differentiable: bool) -> Rollout:
        """The actor's graph is kept as it acts, so that its loss needs no second pass."""
        states, outputs, raw_samples = [start if differentiable else world.rssm.sparse(start)], [], []
        for _ in range(horizon):
            outputs.append(self.actor.head(states[-1].detach()))
            with torch.set_grad_enabled(differentiable):
                sampled = self.actor.sample(outputs[-1])
                states.append(world.rssm.imagine(states[-1], sampled.action))
            raw_samples.append(sampled.raw_sample)
        return Rollout(stack(states[:-1]), stack(states[1:]), torch.stack(outputs), torch.stack(raw_samples))

    def losses(
        self, world: WorldModel, start: State, alive: Tensor, train: Train
    ) -> tuple[Tensor, Tensor, Metrics]:
        """The actor's loss and the critic's. `alive` is 0 for a start at which its episode had ended."""
        differentiable = train.actor_gradient == "dynamics"
        states, next_states, outputs, raw_samples = self.imagine(
            world, start, train.imagination_horizon, differentiable
        )
        logits = self.critic(states)
        with torch.set_grad_enabled(differentiable):
            rewards, continues = world.reward(next_states), world.continues(next_states)
            values, discounts = self.two_hot.mean(logits), train.gamma * continues
            last_value = self.two_hot.mean(
                self.critic(State(next_states.memory[-1:], next_states.latent[-1:]))
            )
            next_values = torch.cat([values[1:], last_value])
            returns = lambda_returns(rewards, discounts, next_values, train.return_lambda)
            advantages = (returns - values.detach()) / self.return_scale(returns)
        with torch.no_grad():
            weights = torch.cat([alive[None], discounts[:-1]]).cumprod(0)
            slow_values = self.two_hot.mean(self.slow_critic(states))
            targets = torch.stack([returns, slow_values], -1)

        log_probabilities, entropies = self.actor.log_prob_and_entropy(outputs, raw_samples)
        objective = advantages if differentiable else log_probabilities * advantages
        actor_loss = -(weights * (objective + train.entropy_scale * entropies)).mean()
        critic_loss = (weights * self.two_hot.loss(logits, targets)).mean()
        with torch.no_grad():
            metrics = {
                "behavior/actor_loss": actor_loss,
                "behavior/critic_loss": critic_loss,
                "behavior/entropy": entropies.mean(),
                "behavior/randomness": self.actor.randomness(entropies.mean()),
                "behavior/advantage": advantages.mean(),
                "behavior/advantage_std": advantages.std(correction=0),
                "behavior/value": values[0].mean(),
                "imagine/reward_mean": rewards.mean(),
                "imagine/reward_std": rewards.std(correction=0),
                "imagine/continue_probability": continues.mean(),
            }
        return actor_loss, critic_loss, metrics

    @torch.no_grad()
    def update_slow_critic(self, tau: float) -> None:
        for slow, fast in zip(self.slow_critic.parameters(), self.critic.parameters(), strict=True):
            slow.lerp_(fast, tau)
