"""The PufferLib engine's settings. They differ by kind of environment in `env`, `policy` and `eval`."""

from __future__ import annotations

from typing import Any, Literal

from engines.gym.settings import Making, Normalising
from engines.puffer.constants import MAX_STEPS, MIN_STEPS
from engines.settings import (
    MAX_SEED,
    Device,
    OpenTable,
    Settings,
    Table,
    hold_steps,
    interval_growth,
    kernels,
    setting,
    table,
    threads,
)

CompileMode = Literal["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]


class Train(Table):
    total_timesteps: int = setting(1_000_000, "Agent steps to train for", MIN_STEPS, MAX_STEPS, tunable=True)
    seed: int = setting(42, "Seeds weights, actions and environments", 0, MAX_SEED, tunable=True)
    device: Device = setting("auto", "Where the policy runs", tunable=True)
    learning_rate: float = setting(3e-3, "Optimiser step size", 1e-6, 1, search=(1e-4, 3e-2), log=True)
    ent_coef: float = setting(1e-3, "Weight of the entropy bonus", 0, 1, search=(1e-4, 0.2), log=True)
    gamma: float = setting(0.99, "Discount per step", 0, 0.999999, search=(0.95, 0.999))
    gae_lambda: float = setting(0.9, "Bias against variance in advantages", 0, 1, search=(0.7, 0.98))
    clip_coef: float = setting(0.2, "How far the policy may move in one batch", 0, 1, search=(0.1, 0.4))
    update_epochs: int = setting(4, "Passes over each batch", 1, 32, search=(1, 6))
    vf_coef: float = setting(1.0, "Weight of the value loss", 0, 10, search=(0.25, 4), log=True)
    vf_clip_coef: float = setting(1.0, "How far a value may move in one batch", 0, 10, tunable=True)
    max_grad_norm: float = setting(1.0, "Gradients are scaled down to this norm", 0, 100, tunable=True)
    bptt_horizon: int = setting(32, "Steps per agent in a batch", 1, 512, tunable=True)
    optimizer: Literal["muon", "adam", "adamw"] = setting("adam", "The optimiser", tunable=True)
    anneal_lr: bool = setting(True, "Lower the learning rate to 0 along a cosine", tunable=True)
    anneal_start: float = setting(0.0, "The share of the run before it starts to fall", 0, 0.99, tunable=True)
    hold_steps: int = hold_steps()
    adam_beta1: float = setting(0.9, "Momentum decay", 0, 0.999999, tunable=True)
    adam_beta2: float = setting(0.999, "Second-moment decay", 0, 0.9999999, tunable=True)
    adam_eps: float = setting(1e-8, "Guards the optimiser's division", 1e-14, 1e-2, tunable=True)
    checkpoint_interval: int = setting(200, "Batches between checkpoints", 1, 1_000_000, tunable=True)
    precision: Literal["float32", "bfloat16"] = setting("float32", "Of the forward pass", tunable=True)
    torch_deterministic: bool = setting(True, "Use repeatable kernels only", tunable=True)
    cpu_offload: bool = setting(False, "Keep the batch's observations off the GPU", tunable=True)
    compile: bool = setting(False, "Run the policy through torch.compile", tunable=True)
    compile_mode: CompileMode = setting("default", "torch.compile's mode", tunable=True)
    compile_fullgraph: bool = setting(True, "Refuse graph breaks when compiling", tunable=True)
    batch_size: int | None = setting(None, "Steps per batch: agents x bptt_horizon", 1, derived=True)
    minibatch_size: int | None = setting(
        None, "Steps per gradient step; the batch unless set smaller", 1, derived=True
    )
    max_minibatch_size: int | None = setting(
        None, "Larger minibatches are accumulated in parts of this", 1, derived=True
    )
    threads: int = threads()
    kernels: bool = kernels()
    weight_decay: float = setting(0.01, "Decoupled weight decay, for adamw", 0, 1)
    vtrace_rho_clip: float = setting(1.0, "V-trace limit on a step's importance", 0)
    vtrace_c_clip: float = setting(1.0, "V-trace limit on the trace", 0)
    prio_alpha: float = setting(0.0, "How much minibatches favour large advantages", 0, 1)
    prio_beta0: float = setting(1.0, "First correction for that favour", 0, 1)


class Vec(Table):
    num_envs: int = setting(1, "Copies of the environment", 1, 256, tunable=True)
    num_workers: int = setting(1, "Processes that step them", 1, 256, tunable=True)
    backend: Literal["auto", "Serial", "Multiprocessing"] = setting("auto", "auto is Serial for one worker")
    batch_size: int | None = setting(None, "Copies per forward pass; unset is half with even workers", 1)
    overwork: bool = setting(False, "Allow more workers than physical cores")


class Evaluation(Table):
    interval: int = setting(250_000, "Steps between evaluations", 1)
    interval_growth: float = interval_growth()
    episodes: int = setting(32, "Episodes in each of them", 1, 1_000_000)
    final_episodes: int = setting(100, "Episodes behind the run's score", 1, 1_000_000)
    seed: int = setting(1_000_003, "Seeds evaluations in training; the score uses the next", 0, MAX_SEED - 1)
    deterministic: bool = setting(True, "Take the likeliest action instead of sampling")
    max_steps: int = setting(
        100_000,
        "An episode that lasts longer is cut off, and counted; for a PufferEnv, the whole evaluation",
        1,
    )
    env: dict[str, Any] = setting({}, "Replaces keys of [env] when evaluating")


class Mlp(Table):
    hidden_size: int = setting(64, "Units per layer", 1, 8192)
    num_layers: int = setting(2, "Hidden layers", 1, 16)
    initial_std: float = setting(0.5, "Spread of continuous actions at the start", 1e-3, 10)


class PufferSettings(Settings):
    objective: str = setting("mean_reward", "The metric that ranks runs")
    goal: Literal["max", "min"] = setting("max", "Whether more of it is better")
    tie_breaker: str | None = setting(None, "Decides between equal objectives; higher wins")
    python: str | None = setting(None, "An interpreter with your own PufferLib 3.0")
    train: Train = table(Train)
    vec: Vec = table(Vec)
    eval: Evaluation = table(Evaluation)
    metrics: dict[str, str] = setting({}, "Further names for what the environment logs")
    env: Any
    policy: Any


class OpenEnv(OpenTable):
    """Every key is an argument of the environment. Those left unset are not passed."""

    num_envs: int | None = setting(None, "Instances in each copy of the environment", 1, tunable=True)


class GymnasiumTrain(Train):
    classic_ppo: bool = setting(
        False, "Work advantages out once a batch, and draw minibatches of single steps", tunable=True
    )


class GymnasiumVec(Normalising, Vec):
    pass


class GymnasiumPolicy(Mlp):
    shared: bool = setting(True, "Actions and values come from the same hidden layers")


class GymnasiumSettings(Making, PufferSettings):
    train: GymnasiumTrain = table(GymnasiumTrain)
    vec: GymnasiumVec = table(GymnasiumVec)
    env: OpenEnv = table(OpenEnv)
    policy: GymnasiumPolicy = table(GymnasiumPolicy)


class ForeignEnv(OpenEnv):
    num_drones: int | None = setting(None, "Drones in each arena", 1, 256, tunable=True)


class ForeignSettings(PufferSettings):
    env: ForeignEnv = table(ForeignEnv)
    policy: dict[str, Any] = setting({}, "Arguments of the environment's own policy")
    rnn: dict[str, Any] = setting({}, "Arguments of its recurrent wrapper")
