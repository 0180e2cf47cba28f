"""What the engines' suggestions share. Each goes by what an environment is like, never by its name."""

from __future__ import annotations

from typing import Any

from engines.gym.spec import Facts, steps_that_fit
from engines.host import usable_cores

# From this cost of a step, stepping takes longer than learning, and is worth a worker's round trip.
COSTLY_STEP_SECONDS = 0.001
# From this cost, each step deserves more learning, and an evaluation fewer episodes.
SLOW_STEP_SECONDS = 0.005
SHORT_EPISODE_STEPS = 500
# Where no time limit was found, an episode of a poor policy may well never end.
CUT_OFF_STEPS = 10_000
REPLAY_STEPS, REPLAY_MEMORY_SHARE = 1_000_000, 0.2


def is_slow(facts: Facts) -> bool:
    return bool(facts["step_seconds"] >= SLOW_STEP_SECONDS)


def workers(facts: Facts, copies: int) -> int:
    if facts["step_seconds"] < COSTLY_STEP_SECONDS:
        return 1
    return max(count for count in range(1, usable_cores() + 1) if copies % count == 0)


def replay_size(bytes_per_step: int) -> int:
    return min(REPLAY_STEPS, steps_that_fit(bytes_per_step, REPLAY_MEMORY_SHARE))


def evaluation(facts: Facts) -> dict[str, Any]:
    limit = facts["episode_limit"]
    episodes, final = (
        (3, 10) if is_slow(facts) else (16, 100) if 0 < (limit or 0) <= SHORT_EPISODE_STEPS else (8, 40)
    )
    values = {"eval.episodes": episodes, "eval.final_episodes": final}
    return values | {"eval.max_steps": max(limit, 100_000) if limit else CUT_OFF_STEPS}


def discount(facts: Facts, usual: float) -> float:
    """Looking further ahead than half an episode only slows learning."""
    limit = facts["episode_limit"]
    return min(usual, max(0.9, round(1 - 2 / limit, 3))) if limit else usual
