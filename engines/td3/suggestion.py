"""TD3's settings for an environment that comes with no config."""

from __future__ import annotations

from typing import Any

from engines.gym import suggestions
from engines.gym.spec import Facts
from engines.spec import Suggestion

COPIES = 16
MAX_WARMUP_STEPS, WARMUP_EPISODES = 10_000, 16


def suggest(facts: Facts) -> Suggestion:
    limit = facts["episode_limit"] or suggestions.CUT_OFF_STEPS
    values: dict[str, Any] = {
        "train.total_timesteps": 320_000,
        "train.gamma": suggestions.discount(facts, 0.99),
        "train.warmup_steps": min(MAX_WARMUP_STEPS, max(1_000, WARMUP_EPISODES * limit)),
    }
    if limit > suggestions.SHORT_EPISODE_STEPS and not facts["terminates"]:
        # With no fall to see coming, as in running on all fours, a short horizon learns sooner.
        values |= {"train.gamma": 0.98, "train.n_step": 1, "train.tau": 0.02, "train.lr_critic": 2e-3}
    if facts["terminates"] and facts["times_out"]:
        # An end that random play often misses may be a goal, which the warm-up has to find.
        values["train.warmup_hold"] = 64
    if suggestions.is_slow(facts):
        values |= {
            "train.total_timesteps": 50_000,
            "train.steps_per_update": 1.0,
            "train.warmup_steps": 1_000,
        }
        values |= {"eval.interval": 2_000}
    values |= {"env.num_envs": COPIES, "vec.num_workers": suggestions.workers(facts, COPIES)}
    rank = 0 if facts["image"] else 4
    reason = "TD3 gets the most from each step where actions are bounded numbers"
    return Suggestion("td3_pendulum", values | suggestions.evaluation(facts), reason, rank)
