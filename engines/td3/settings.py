"""The TD3 engine's settings. The defaults are the algorithm of Fujimoto et al., with gradient clipping."""

from __future__ import annotations

from typing import Literal

from engines.offpolicy.settings import OffPolicyTrain, OnGymnasium, OnHockey
from engines.settings import Table, kernels, layer_sizes, setting, table


class Train(OffPolicyTrain):
    lr_actor: float = setting(3e-4, "The actor's step size", 1e-7, 1, search=(1e-4, 3e-3), log=True)
    lr_critic: float = setting(3e-4, "The critics' step size", 1e-7, 1, search=(1e-4, 1e-2), log=True)
    final_lr_scale: float = setting(1.0, "Both fall to this share over the second half", 0, 1, tunable=True)
    tau: float = setting(0.005, "How fast the targets follow", 1e-6, 1, search=(0.002, 0.1), log=True)
    policy_freq: int = setting(2, "Critic updates per actor and target update", 1, 100, search=(1, 4))
    batch_size: int = setting(256, "Steps in each update", 1, 1_000_000, tunable=True)
    buffer_size: int = setting(1_000_000, "Steps that replay holds", 1, 1_000_000_000, tunable=True)
    warmup_steps: int = setting(2_000, "Random steps before learning starts", 0, tunable=True)
    steps_per_update: float = setting(1.0, "Steps played for each update", 0.01, 100_000, tunable=True)
    n_step: int = setting(1, "Rewards summed before bootstrapping", 1, 64, search=(1, 12))
    exploration_noise: float = setting(
        0.1, "Spread of the Gaussian noise on actions", 0, 2, search=(0.05, 0.4)
    )
    exploration_spread: float = setting(0.0, "Copies add from none to this much more", 0, 2, tunable=True)
    warmup_hold: int = setting(1, "Copies hold each random action of the warm-up for 1 to this many steps", 1)
    random_actions: float = setting(
        0.0, "Share of actions that are uniformly random", 0, 1, search=(0.0, 0.3)
    )
    target_noise: float = setting(0.2, "Smoothing noise on the target's action", 0, 2, tunable=True)
    target_noise_clip: float = setting(0.5, "The most of that noise", 0, 2, tunable=True)
    twin_target: Literal["min", "mean"] = setting("min", "How the two target values combine", tunable=True)
    max_grad_norm: float = setting(1.0, "Gradients are scaled down to this norm; 0 is off", 0, tunable=True)
    q_clip_mode: Literal["off", "hard", "soft"] = setting(
        "off", "Clamp targets, or squash them with tanh; hard in hockey", tunable=True
    )
    q_clip: float = setting(25.0, "The size that they are held to", 1e-3, tunable=True)
    passivity_penalty: float = setting(0.0, "Weight of the penalty on Q values near 0", 0, 100, tunable=True)
    saturation_penalty: float = setting(
        0.0, "Weight of the penalty on the actor's output before tanh", 0, 100, tunable=True
    )
    average_actor: bool = setting(False, "Evaluate and save the target actor, a moving average", tunable=True)
    kernels: bool = kernels()
    stacked_critics: bool = setting(True, "Without kernels: both critics in one product", tunable=True)
    fused_adam: bool = setting(True, "Without kernels: Adam's step in one call", tunable=True)


class Actor(Table):
    hidden_size: int | list[int] = layer_sizes(256)
    num_layers: int = setting(2, "Hidden layers", 1, 16)


class Critic(Actor):
    activation: Literal["relu", "silu", "hardswish", "tanh"] = setting("relu", "Between its layers")
    input_gain: float = setting(1.0, "Widens the first layer's initial weights", 0.01, 100)
    bins: int = setting(1, "1 predicts a value; more, a distribution over values", 1, 1024)
    value_min: float = setting(-11.0, "The lowest value that the bins cover")
    value_max: float = setting(13.0, "The highest")
    sees_both_actions: bool = setting(False, "It is also told the other player's action")


class Td3OnHockey(OnHockey):
    train: Train = table(Train)
    actor: Actor = table(Actor)
    critic: Critic = table(Critic)


class Td3OnGymnasium(OnGymnasium):
    train: Train = table(Train)
    actor: Actor = table(Actor)
    critic: Critic = table(Critic)
