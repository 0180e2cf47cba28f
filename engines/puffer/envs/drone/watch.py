"""The drone environment's `watch` job."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from engines.checkpoints import Checkpoint
from engines.common.playback import PlayEpisode, show
from engines.envs.drone.scene import arena_scene
from engines.puffer.environments import make_native
from engines.puffer.policy import MeanActions, load_weights, make_policy, read_weights
from engines.runtime import Job, use_threads
from engines.util.scenes import Scene


def watch(job: Job) -> None:
    use_threads(1)
    config, seeds = job.config, itertools.count(job.arguments["seed"])
    env = make_native(config, {**config["env"], **config["eval"]["env"], "num_envs": 1})

    def load(checkpoint: Checkpoint) -> PlayEpisode:
        network, outcomes = make_policy(config, env, "cpu"), []
        load_weights(network, read_weights(checkpoint.path), checkpoint.path)
        policy, drones = MeanActions(network), np.arange(env.num_agents)

        def episode() -> Iterator[Scene]:
            """Until every drone has finished once."""
            env.reset(seed=next(seeds))
            unfinished = np.ones(env.num_agents, bool)
            while unfinished.any():
                env.step(policy.act(env.observations, drones, env.terminals))
                outcomes.extend(env.outcomes[env.terminals, env.outcome_names.index("success_rate")])
                unfinished &= ~env.terminals
                yield arena_scene(env.arenas[0], f"delivered {int(sum(outcomes))} of {len(outcomes)}")

        return episode

    show(job, load)
