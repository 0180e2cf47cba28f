"""The peers' side of learners.py, which runs this under their own interpreter. Each gives one number."""

from __future__ import annotations

import statistics
import sys
import time
from typing import Any

import gymnasium

ENV, SOLVED = "Pendulum-v1", -200
WARMUP_STEPS, BATCH, UPDATES_IN_A_CALL = 1024, 256, 32
EVALUATION_STEPS = 250


def sbx_updates_per_second(width: int, copies: int, updates: int) -> float:
    """Its fastest mode makes many updates in one compiled call. There is one for each step."""
    import sbx
    from stable_baselines3.common.env_util import make_vec_env

    model = sbx.TD3(
        "MlpPolicy",
        make_vec_env(ENV, copies),
        batch_size=BATCH,
        learning_starts=WARMUP_STEPS,
        train_freq=UPDATES_IN_A_CALL // copies,
        gradient_steps=UPDATES_IN_A_CALL,
        policy_kwargs={"net_arch": [width, width]},
    )
    model.learn(WARMUP_STEPS + 4 * UPDATES_IN_A_CALL)  # compiles
    before, started = model._n_updates, time.perf_counter()
    model.learn(updates, reset_num_timesteps=False)
    model.predict(model.observation_space.sample())  # waits for the last call
    return float((model._n_updates - before) / (time.perf_counter() - started))


def rltools_seconds_to_solve(seed: int, *episode_seeds: int) -> float:
    """Its SAC as its README starts it, with no evaluation on the clock. Infinite if it never gets there."""
    import rltools

    def make() -> Any:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(ENV), -1, 1)
        env.reset(seed=seed)
        return env

    def episode(env: Any, number: int) -> float:
        (observation, _), total, over = env.reset(seed=number), 0.0, False
        while not over:
            observation, reward, _, over, _ = env.step(state.action(observation))
            total += reward
        return total

    state, env = rltools.SAC(make, enable_evaluation=False).State(seed), make()
    seconds, finished = 0.0, False
    while not finished:
        started = time.perf_counter()
        finished = any(state.step() for _ in range(EVALUATION_STEPS))
        seconds += time.perf_counter() - started
        if statistics.fmean(episode(env, number) for number in episode_seeds) >= SOLVED:
            return seconds
    return float("inf")


if __name__ == "__main__":
    print("result", globals()[sys.argv[1]](*map(int, sys.argv[2:])))
