"""Environments that are stepped sequentially in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from engines.mlx_baselines.common.vec_env.group import Env, EnvGroup


class DummyVecEnv(EnvGroup):
    def __init__(self, env_fns: Sequence[Callable[[], Env]]) -> None:
        self.envs = [make() for make in env_fns]
        super().__init__(len(self.envs))
        if len({id(env.unwrapped) for env in self.envs}) < self.num_envs:
            raise ValueError("two functions returned the same environment; have each make a new one")

    def _send(self, function: Callable[..., Any], arguments: dict[int, tuple[Any, ...]]) -> None:
        self._answers = [function(self.envs[index], *given) for index, given in arguments.items()]

    def _receive(self) -> list[Any]:
        return self._answers

    def close(self) -> None:
        for env in self.envs:
            env.close()
