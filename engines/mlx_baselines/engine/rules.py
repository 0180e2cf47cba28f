"""The rules that span several keys, and what a run's metrics say about its health."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from engines.gym import spec as gym
from engines.health import Alert, History, recent_mean
from engines.mlx_baselines.common.schedules import as_schedule
from engines.mlx_baselines.engine import settings as tables
from engines.mlx_baselines.engine.settings import MlxSettings
from engines.spec import Problem

ACTIONS = {"dqn": "Discrete", "sac": "Box", "td3": "Box", "ddpg": "Box"}
HIGH_KL = 0.1
# Growth over the first loss that indicates a diverging critic rather than larger returns.
LOSS_GROWTH = 1e4


def training_problems(settings: MlxSettings) -> Iterator[Problem]:
    train, num_envs = settings.train, settings.vec.num_envs
    for name in {"lr_schedule", "clip_schedule", "ent_schedule"} & set(type(train).model_fields):
        try:
            as_schedule(getattr(train, name))
        except ValueError as error:
            yield Problem(f"train.{name}", str(error))
    if settings.policy.hidden_size is None and settings.policy.num_layers != 2:
        yield Problem("policy.num_layers", "needs policy.hidden_size; set that too")
    yield from _exploration_problems(settings)
    if isinstance(train, tables.OnPolicyTrain):
        yield from _rollout_problems(train, num_envs)
    else:
        yield from _replay_problems(train, num_envs)


def _exploration_problems(settings: MlxSettings) -> Iterator[Problem]:
    train = settings.train
    if not isinstance(train, (tables.OnPolicyTrain, tables.SacTrain)):
        return
    if train.ent_schedule != "constant":
        if getattr(train, "learn_ent_coef", False):
            yield Problem("train.ent_schedule", "the weight is learned; turn train.learn_ent_coef off")
        elif not train.ent_coef:
            yield Problem(
                "train.ent_schedule", "multiplies train.ent_coef, which is 0; raise that", "warning"
            )
    idle = {
        "train.sde_sample_freq": train.sde_sample_freq > 0,
        "train.use_sde_at_warmup": getattr(train, "use_sde_at_warmup", False),
        "policy.log_std_init": settings.algo == "sac"
        and settings.policy.model_dump()["log_std_init"] is not None,
    }
    for name in (name for name, is_set in idle.items() if is_set and not train.use_sde):
        yield Problem(name, "has no effect without gSDE; turn train.use_sde on", "warning")


def _rollout_problems(train: Any, num_envs: int) -> Iterator[Problem]:
    rollout = train.n_steps * num_envs
    source = f"a rollout is {rollout} steps (train.n_steps {train.n_steps} x vec.num_envs {num_envs})"
    if train.total_timesteps < rollout:
        yield Problem("train.total_timesteps", f"{source}; use at least that", nearest=rollout)
    batch = getattr(train, "batch_size", rollout)
    if train.normalize_advantage and min(batch, rollout) < 2:
        key = "train.n_steps" if rollout < 2 else "train.batch_size"
        yield Problem(key, "one advantage cannot be normalised; use 2 or more", nearest=2)
    elif batch > rollout:
        yield Problem("train.batch_size", f"{source}; use at most that", nearest=rollout)
    elif rollout % batch:
        even = next(size for size in range(batch, rollout + 1) if rollout % size == 0)
        message = f"{source}, which leaves a last batch of {rollout % batch}; {even} divides it"
        yield Problem("train.batch_size", message, "warning", even)


def _replay_problems(train: Any, num_envs: int) -> Iterator[Problem]:
    if train.learning_starts >= train.total_timesteps:
        message = (
            f"is not below train.total_timesteps {train.total_timesteps}, so nothing is learned; lower it"
        )
        yield Problem("train.learning_starts", message, nearest=train.total_timesteps // 10)
    if train.buffer_size < (minimum := max(train.batch_size, num_envs)):
        yield Problem(
            "train.buffer_size", f"holds less than one batch or step; use {minimum}", nearest=minimum
        )
    if train.gradient_steps == 0:
        yield Problem("train.gradient_steps", "at 0 nothing is learned; use 1 or more, or -1", nearest=1)
    if isinstance(train, tables.DqnTrain):
        if train.exploration_final_eps > (first := train.exploration_initial_eps):
            message = f"is above train.exploration_initial_eps; use at most {first}"
            yield Problem("train.exploration_final_eps", message, nearest=first)
        if train.target_update_interval > train.total_timesteps:
            yield Problem("train.target_update_interval", "the target will never move; lower it", "warning")
    if isinstance(train, tables.DdpgTrain) and not train.noise_std:
        yield Problem("train.noise_std", "at 0 the policy does not explore; 0.1 is usual", "warning", 0.1)


def environment_problems(settings: MlxSettings, found: Mapping[str, Any]) -> Iterator[Problem]:
    name = settings.env_name
    yield from gym.problems(name, found)
    if "error" in found:
        return
    if found["whole_numbers"]:
        message = f"{name} has a Box of whole numbers for actions, which MLX would not round"
        yield Problem("env_name", f"{message}; use another engine, or a MultiDiscrete")
    if ACTIONS.get(settings.algo) == "Box" and found["placeholder_bounds"]:
        yield from gym.action_problems(name, found, settings.algo, ("bounded",))
    if getattr(settings.train, "use_sde", False) and found["action_class"] != "Box":
        message = f"gSDE needs Box actions and {name} has {found['action_class']}; turn it off"
        yield Problem("train.use_sde", message, nearest=False)
    if size := getattr(settings.train, "buffer_size", 0):
        yield from gym.replay_problems(size, 2 * found["observation_bytes"] + 4 * found["action_size"] + 12)
    if (wanted := ACTIONS.get(settings.algo, found["action_class"])) != found["action_class"]:
        others = [
            algo
            for algo in tables.MODELS
            if ACTIONS.get(algo, found["action_class"]) == found["action_class"]
        ]
        message = f"{settings.algo} needs {wanted} actions and {name} has {found['action_class']}"
        yield Problem("algo", f"{message}; use {' or '.join(others)}")
    if settings.policy.name not in (fitting := found["policies"]):
        yield Problem(
            "policy.name", f"does not fit the observations of {name}; use {fitting[0]}", nearest=fitting[0]
        )
    if settings.vec.normalize_obs and not (found["scalable"] and settings.policy.name != "CnnPolicy"):
        yield Problem(
            "vec.normalize_obs", "only vectors of numbers can be normalised; turn it off", nearest=False
        )


def alerts(settings: MlxSettings, history: History) -> Iterator[Alert]:
    rates = history.get("learning_rate", ())
    # Late in a decaying schedule, small updates and low entropy are expected.
    annealed = bool(rates) and rates[-1] < settings.train.learning_rate / 2
    kl, clipped, entropy = (recent_mean(history, name) for name in ("approx_kl", "clip_fraction", "entropy"))
    if kl is not None and kl > HIGH_KL:
        remedy = "lower train.learning_rate, or set train.target_kl"
        yield Alert("large updates", f"approx_kl is {kl:.2g}, so the policy jumps", remedy)
    if clipped is not None and clipped < 1e-3 and not annealed:
        remedy = "raise train.n_epochs or train.learning_rate"
        yield Alert("clip fraction", f"clip_fraction is {clipped:.1g}, so updates are timid", remedy)
    if entropy is not None and settings.algo != "sac" and not annealed:
        first = history["entropy"][0]
        # Discrete entropy ends at 0; a Gaussian's goes on falling.
        if 0 <= entropy < 0.02 * first or entropy < -3 * abs(first) - 1:
            yield Alert(
                "entropy collapse", f"entropy fell from {first:.2g} to {entropy:.2g}", "raise train.ent_coef"
            )
    name = "loss" if settings.algo == "dqn" else "critic_loss"
    loss = recent_mean(history, name)
    if loss is not None and loss > LOSS_GROWTH * max(history[name][0], 1):
        message = f"{name} grew from {history[name][0]:.2g} to {loss:.2g}"
        yield Alert("diverging values", message, "lower train.learning_rate or train.tau")
    weight = recent_mean(history, "ent_coef")
    if weight is not None and weight > 10 * max(history["ent_coef"][0], 1):
        yield Alert("entropy weight", f"ent_coef grew to {weight:.2g}", "lower train.target_entropy")
