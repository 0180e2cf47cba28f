"""Shared by the spec and the jobs: kinds of environment, and how they are vectorised."""

from __future__ import annotations

MIN_STEPS, MAX_STEPS = 1_000, 1_000_000_000
MAX_EVAL_AGENTS = 1024
DRONE_PP = "puffer_drone_pp"


def is_foreign(env_name: str) -> bool:
    """Whether the environment belongs to a full PufferLib, which then supplies its policy and defaults."""
    return env_name.startswith("puffer_") and ":" not in env_name


def backend_for(backend: str, num_workers: int) -> str:
    if backend != "auto":
        return backend
    return "Serial" if num_workers == 1 else "Multiprocessing"


def envs_per_batch(requested: int | None, backend: str, num_envs: int, num_workers: int) -> int:
    """Half of the workers step while the policy acts for the other half, where they split evenly."""
    if requested is not None:
        return requested
    double_buffered = backend_for(backend, num_workers) == "Multiprocessing" and num_workers % 2 == 0
    return num_envs // 2 if double_buffered else num_envs
