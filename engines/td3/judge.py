"""TD3's critics as a judge of hockey positions, for a player that looks ahead."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.interfaces import Config, Floats
from engines.common.torch_setup import read_tensors
from engines.envs.hockey.rules import other_view
from engines.hockey.features import Inputs
from engines.hockey.lookahead import Judge
from engines.hockey.shaping import Shaping
from engines.offpolicy.constants import STATE
from engines.td3.networks import ActorNetwork, Critics, split


def judge_of(checkpoint: Checkpoint, config: Config) -> Judge:
    """A position is worth what the critics expect if the actor plays on from it, for both sides."""
    actor_weights, weights = split(read_tensors(checkpoint.path))
    if not weights:
        if not checkpoint.companion(STATE).exists():
            raise CheckpointError(
                f"{checkpoint.path} was saved without env.lookahead, so its critics are in "
                f"{checkpoint.companion(STATE).name}; put that file beside it, or name the run"
            )
        checkpoint.verify(STATE)
        weights = read_tensors(checkpoint.companion(STATE))["learner"]["critics"]["target"]
    actor, inputs = ActorNetwork(actor_weights), Inputs(env := config["env"])
    shaping = Shaping(env["pbrs_scale"], env["pbrs_velocity"], config["train"]["gamma"])
    with torch.random.fork_rng(devices=[]):
        critics = Critics(weights["stacks.0"].shape[1], config["critic"], stacked=True)
    critics.load_state_dict(weights)

    def act(seen: Tensor) -> Tensor:
        return actor.forward(seen, torch.zeros(0))[0]

    @torch.no_grad()
    def judge(observations: Floats) -> Floats:
        seen, both = torch.from_numpy(inputs(observations)), config["critic"]["sees_both_actions"]
        replies = [act(torch.from_numpy(inputs(other_view(observations))))] if both else []
        values = critics.values(critics(torch.cat([seen, *replies, act(seen)], 1))).mean(0).numpy()
        # Critics that learnt from shaped rewards are short of a position's value by its potential.
        return np.asarray(values + shaping.potential(observations).sum(1))

    return judge
