"""How far off the world model's puck is, some steps ahead, against assuming constant velocity.

Usage: dreamer_prediction.py CHECKPOINT, of a hockey run. The games are new ones, played by its policy. From
each moment the model goes on blind: it is told its own player's actions, and nothing of the opponent's.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch

from engines.checkpoints import Checkpoint
from engines.common.torch_setup import read_tensors
from engines.dreamer.learner import Dreamer
from engines.dreamer.networks import State
from engines.hockey.features import SCALES
from engines.hockey.training_env import HockeyEnvBatch
from engines.offpolicy.constants import STATE

GAMES, DECISIONS, AHEAD, SEED = 64, 200, 10, 20_000_003
STEP_SECONDS, POSITION, VELOCITY = 0.02, slice(12, 14), slice(14, 16)


@torch.no_grad()
def main(path: Path) -> None:
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    checkpoint = Checkpoint.read(path)
    config = checkpoint.config or sys.exit(f"{path} is not among a run's checkpoints")
    env = config["env"] | {"num_envs": GAMES, "opponent": "weak"}
    envs = HockeyEnvBatch(env, config["train"]["gamma"], SEED)
    learner = Dreamer(config, envs, "cpu")
    learner.restore({}, read_tensors(checkpoint.companion(STATE))["learner"], None)
    for _ in range(DECISIONS):
        learner.remember(envs.step(learner.explore(envs.inputs, envs.first)))
    inputs, actions, first = (
        torch.from_numpy(column[:, :DECISIONS]).transpose(0, 1)
        for column in (learner.replay.inputs, learner.replay.actions, learner.replay.first)
    )

    world, rssm, scales = learner.agent.world, learner.agent.world.rssm, torch.from_numpy(SCALES)
    positions, velocities = (inputs[..., part] * scales[part] for part in (POSITION, VELOCITY))
    starts = DECISIONS - AHEAD
    state = State(*(part[:starts] for part in rssm.observe(rssm.symlog(inputs), actions, first)[0]))
    same_game = torch.ones(starts, GAMES, dtype=torch.bool)
    print("decisions  game steps  moments | mean error: model  constant | median: model  constant")
    for ahead in range(1, AHEAD + 1):
        then, steps = slice(ahead, starts + ahead), ahead * env["action_repeat"]
        same_game &= ~first[then]
        memory = rssm.advance(state, actions[then])
        state = State(memory, rssm.latent.mode(rssm.prior(memory)))
        imagined = world.inputs(state)[..., POSITION] * scales[POSITION]
        extrapolated = positions[:starts] + velocities[:starts] * steps * STEP_SECONDS
        errors = [
            (guess - positions[then]).norm(dim=-1)[same_game].numpy() for guess in (imagined, extrapolated)
        ]
        figures = (f"{average(error):13.3f}" for average in (np.mean, np.median) for error in errors)
        print(f"{ahead:9} {steps:11} {len(errors[0]):8}", *figures)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
