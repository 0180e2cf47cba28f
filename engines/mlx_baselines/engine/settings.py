"""The MLX engine's settings. Each algorithm's `train` has Stable-Baselines3's names and defaults."""

from __future__ import annotations

from typing import Any, Literal

from engines.gym.settings import Making, Normalising, Ranking, max_steps, num_workers
from engines.mlx_baselines.engine.constants import MAX_STEPS
from engines.settings import (
    MAX_SEED,
    Device,
    OpenTable,
    Settings,
    Table,
    hold_steps,
    interval_growth,
    setting,
    table,
    threads,
)

SCHEDULE = "constant, linear, cosine, exponential:1,END or piecewise:FRACTION=FACTOR,..."


def _learning_rate(default: float) -> Any:
    return setting(default, "Optimiser step size", 1e-7, 1, search=(default / 10, default * 30), log=True)


def _batch(default: int) -> Any:
    return setting(default, "Steps in each gradient step", 1, 1_000_000, tunable=True)


def _tau(default: float) -> Any:
    return setting(default, "How far a target network moves when it does", 1e-6, 1, tunable=True)


def _train_freq(default: int) -> Any:
    return setting(default, "Steps of each environment between rounds of updates", 1, 1_000_000, tunable=True)


def _n_steps(default: int) -> Any:
    return setting(default, "Steps of each environment in a rollout", 1, 1_000_000, tunable=True)


def _use_sde() -> Any:
    return setting(False, "Explore with gSDE: smooth noise that depends on the state. For Box actions")


def _sde_sample_freq() -> Any:
    return setting(-1, "Steps between gSDE's draws; -1 is once a rollout", -1, 1_000_000, tunable=True)


def _ent_schedule() -> Any:
    return setting("constant", f"Multiplies ent_coef: {SCHEDULE}", tunable=True)


class Train(Table):
    total_timesteps: int = setting(100_000, "Steps over all environments", 1, MAX_STEPS, tunable=True)
    seed: int = setting(42, "Seeds weights, actions and environments", 0, MAX_SEED, tunable=True)
    device: Device = setting("auto", "Where updates run; mps is Metal", tunable=True)
    threads: int = threads()
    lr_schedule: str = setting("constant", f"Multiplies learning_rate: {SCHEDULE}", tunable=True)
    hold_steps: int = hold_steps()
    gamma: float = setting(0.99, "Discount per step", 0, 1, search=(0.95, 0.999))


class OnPolicyTrain(Train):
    ent_coef: float = setting(0.0, "Weight of the entropy bonus", 0, 1, search=(0, 0.02))
    ent_schedule: str = _ent_schedule()
    use_sde: bool = _use_sde()
    sde_sample_freq: int = _sde_sample_freq()
    vf_coef: float = setting(0.5, "Weight of the value loss", 0, 10, search=(0.1, 1))
    max_grad_norm: float = setting(0.5, "Gradients are scaled down to this norm", 1e-6, 1e6, tunable=True)


class PpoTrain(OnPolicyTrain):
    learning_rate: float = _learning_rate(3e-4)
    n_steps: int = _n_steps(2048)
    batch_size: int = _batch(64)
    n_epochs: int = setting(10, "Passes over each rollout", 1, 100, search=(3, 20))
    gae_lambda: float = setting(0.95, "Bias against variance in advantages", 0, 1, search=(0.8, 0.99))
    clip_range: float = setting(0.2, "How far the policy may move in one rollout", 1e-6, 1, search=(0.1, 0.4))
    clip_schedule: str = setting("constant", f"Multiplies clip_range: {SCHEDULE}", tunable=True)
    clip_range_vf: float | None = setting(None, "How far a value may move in one rollout", 1e-6, tunable=True)
    normalize_advantage: bool = setting(True, "Standardise each batch's advantages", tunable=True)
    target_kl: float | None = setting(
        None, "End a rollout's updates at 1.5 times this KL", 1e-6, tunable=True
    )


class A2cTrain(OnPolicyTrain):
    learning_rate: float = _learning_rate(7e-4)
    n_steps: int = _n_steps(5)
    gae_lambda: float = setting(1.0, "Bias against variance in advantages", 0, 1, search=(0.9, 1))
    normalize_advantage: bool = setting(False, "Standardise each rollout's advantages", tunable=True)
    rms_prop_eps: float = setting(1e-5, "Guards RMSprop's division", 1e-12, 1, tunable=True)


class OffPolicyTrain(Train):
    buffer_size: int = setting(1_000_000, "Steps that the replay holds", 1, 1_000_000_000, tunable=True)
    learning_starts: int = setting(100, "Random steps before the first update", 0, MAX_STEPS, tunable=True)
    n_steps: int = setting(1, "Steps of reward in each target", 1, 1_000, tunable=True)
    gradient_steps: int = setting(
        1, "Updates in each round; -1 is one for each step", -1, 100_000, tunable=True
    )


class DqnTrain(OffPolicyTrain):
    learning_rate: float = _learning_rate(1e-4)
    batch_size: int = _batch(32)
    tau: float = _tau(1.0)
    train_freq: int = _train_freq(4)
    target_update_interval: int = setting(10_000, "Steps between moves of the target", 1, tunable=True)
    exploration_fraction: float = setting(
        0.1, "Share of training in which epsilon falls", 0, 1, search=(0.05, 0.5)
    )
    exploration_initial_eps: float = setting(1.0, "Chance of a random action at first", 0, 1, tunable=True)
    exploration_final_eps: float = setting(0.05, "That chance in the end", 0, 1, search=(0.01, 0.1))
    max_grad_norm: float = setting(10.0, "Gradients are scaled down to this norm", 1e-6, 1e6, tunable=True)


class ContinuousTrain(OffPolicyTrain):
    batch_size: int = _batch(256)
    tau: float = setting(0.005, "How far the targets move each time", 1e-6, 1, search=(0.002, 0.05), log=True)
    train_freq: int = _train_freq(1)
    noise_type: Literal["normal", "ornstein-uhlenbeck"] = setting("normal", "Of action noise", tunable=True)
    noise_std: float = setting(
        0.0, "Spread of the noise on actions, whose range is -1 to 1", 0, 2, tunable=True
    )


class SacTrain(ContinuousTrain):
    learning_rate: float = _learning_rate(3e-4)
    ent_coef: float = setting(1.0, "Weight of the entropy bonus, or its first value", 1e-8, 100, tunable=True)
    learn_ent_coef: bool = setting(True, "Adjust that weight to hold target_entropy", tunable=True)
    ent_schedule: str = _ent_schedule()
    use_sde: bool = _use_sde()
    sde_sample_freq: int = _sde_sample_freq()
    use_sde_at_warmup: bool = setting(False, "Use gSDE in place of the first random steps", tunable=True)
    target_entropy: float | None = setting(None, "Unset is minus the action's size", tunable=True)
    target_update_interval: int = setting(1, "A round's updates between moves of the target", 1, tunable=True)


class DdpgTrain(ContinuousTrain):
    learning_rate: float = _learning_rate(1e-3)


class Td3Train(DdpgTrain):
    policy_delay: int = setting(2, "Critic updates for each of the actor", 1, 100, tunable=True)
    target_policy_noise: float = setting(0.2, "Smooths the target's actions", 0, 2, search=(0.1, 0.4))
    target_noise_clip: float = setting(0.5, "Bounds that noise", 0, 2, tunable=True)


class Policy(Table):
    """What is unset is the algorithm's default."""

    name: Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"] = setting(
        "MlpPolicy", "For vectors, images or dictionaries"
    )
    hidden_size: int | None = setting(None, "Units in each hidden layer", 1, 8192)
    num_layers: int = setting(2, "Hidden layers of hidden_size", 1, 16)
    activation: Literal["tanh", "relu", "elu", "gelu", "silu"] | None = setting(None, "Of hidden layers")
    optimizer: Literal["adam", "adamw", "rmsprop", "sgd"] | None = setting(None, "The optimiser")


class GaussianPolicy(Policy):
    log_std_init: float | None = setting(
        None, "Log of the first spread of a Gaussian policy, or of gSDE", -20, 5
    )


class Vec(Normalising):
    num_envs: int = setting(1, "Copies of the environment", 1, 4096, tunable=True)
    num_workers: int = num_workers()


class Evaluation(Table):
    interval: int = setting(10_000, "Steps between evaluations, each of which saves a checkpoint", 1)
    interval_growth: float = interval_growth()
    episodes: int = setting(10, "Episodes in each of them", 1, 1_000_000)
    final_episodes: int = setting(100, "Episodes behind the run's score", 1, 1_000_000)
    seed: int = setting(1_000_003, "Seeds evaluations in training; the score uses the next", 0, MAX_SEED - 1)
    deterministic: bool = setting(True, "Take the likeliest action instead of sampling")
    max_steps: int = max_steps()


class MlxSettings(Ranking, Making, Settings):
    algo: Literal["ppo", "a2c", "dqn", "sac", "td3", "ddpg"] = setting("ppo", "The algorithm")
    train: Any
    policy: Policy = table(Policy)
    vec: Vec = table(Vec)
    env: OpenTable = table(OpenTable)
    eval: Evaluation = table(Evaluation)


class PpoSettings(MlxSettings):
    train: PpoTrain = table(PpoTrain)
    policy: GaussianPolicy = table(GaussianPolicy)


class A2cSettings(MlxSettings):
    train: A2cTrain = table(A2cTrain)
    policy: GaussianPolicy = table(GaussianPolicy)


class DqnSettings(MlxSettings):
    train: DqnTrain = table(DqnTrain)


class SacSettings(MlxSettings):
    train: SacTrain = table(SacTrain)
    policy: GaussianPolicy = table(GaussianPolicy)


class Td3Settings(MlxSettings):
    train: Td3Train = table(Td3Train)


class DdpgSettings(MlxSettings):
    train: DdpgTrain = table(DdpgTrain)


MODELS: dict[str, type[MlxSettings]] = {
    "ppo": PpoSettings,
    "a2c": A2cSettings,
    "dqn": DqnSettings,
    "sac": SacSettings,
    "td3": Td3Settings,
    "ddpg": DdpgSettings,
}
