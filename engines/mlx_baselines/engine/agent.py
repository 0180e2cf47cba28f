"""A model as an `Agent`, for scoring, watching and exporting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.interfaces import Actions, Config, Floats
from engines.mlx_baselines.common.preprocessing import as_batch
from engines.mlx_baselines.common.vec_env.base_vec_env import stack
from engines.mlx_baselines.engine.building import algorithm
from engines.mlx_baselines.engine.constants import NORMALISER


class MlxAgent:
    state_size = 0

    def __init__(self, model: Any, observation_space: Any = None) -> None:
        """`observation_space` is the environment's, where a normaliser shows the model another."""
        self.model, self.action_space = model, model.action_space
        saved = model.normaliser and model.normaliser.observation_space
        self.observation_space = next(
            space for space in (observation_space, saved, model.observation_space) if space is not None
        )

    def decide(
        self, observations: Sequence[Any], state: Floats, deterministic: bool
    ) -> tuple[Actions, Floats]:
        batch = stack(observations, self.observation_space)
        return self.model.predict(batch, deterministic=deterministic)[0], state

    def graph(self) -> Any:
        from engines.mlx_baselines.engine.graph import ModelGraph

        return ModelGraph(self)


def load_agent(checkpoint: Checkpoint, config: Config, env: Any = None) -> MlxAgent:
    no_replay = {"buffer_size": 1} if "buffer_size" in config["train"] else {}
    with as_checkpoint_errors(checkpoint):
        model = algorithm(config).load(checkpoint.path, seed=None, **no_replay)
        if config["vec"]["normalize_obs"] and model.normaliser is None:
            raise ValueError(f"it was trained on normalised observations; bring its {NORMALISER} beside it")
        if env is None:
            return MlxAgent(model)
        # Environment arguments may change the observation bounds, so only the shapes must match.
        as_batch(env.observation_space.sample(), model.observation_space)
        if env.action_space != model.action_space:
            raise ValueError(f"its actions are {model.action_space}, not {env.action_space}; name another")
    return MlxAgent(model, env.observation_space)


@contextmanager
def as_checkpoint_errors(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CheckpointError(f"cannot use {checkpoint.path}: {error}") from None
