"""The keys of a Dreamer config. One step of the model spans `env.action_repeat` environment steps."""

from __future__ import annotations

from typing import Literal

from engines.offpolicy.settings import OffPolicyTrain, OnGymnasium, OnHockey
from engines.settings import Table, setting, table

SIZE_KEYS = "recurrent_size", "hidden_size", "world_layers", "behaviour_layers", "latent_size", "classes"
SIZES = {
    "laptop": (64, 96, 1, 2, 16, 8),
    "small": (256, 256, 2, 2, 32, 16),
    "medium": (512, 512, 2, 2, 32, 32),
    "large": (2048, 1024, 3, 3, 32, 64),
}


class Model(Table):
    size: Literal["laptop", "small", "medium", "large"] = setting(
        "laptop", f"Gives the defaults of {', '.join(SIZE_KEYS)}; medium and large want a GPU"
    )
    recurrent_size: int = setting(64, "Units of the GRU", 1, 16384)
    hidden_size: int = setting(96, "Units of every other layer", 2, 8192)
    world_layers: int = setting(1, "Layers of the encoder, decoder, reward head and continue head", 1, 8)
    behaviour_layers: int = setting(2, "Layers of the actor and the critic", 1, 8)
    latent: Literal["categorical", "gaussian"] = setting("categorical", "The kind of latent")
    latent_size: int = setting(16, "Categoricals in the latent, or dimensions of a Gaussian one", 1, 1024)
    classes: int = setting(8, "Classes of each categorical", 2, 256)
    unimix: float = setting(0.01, "Uniform share mixed into every categorical", 1e-6, 0.5)
    bins: int = setting(255, "Bins of the two-hot reward head and critic", 3, 1023)
    max_return: float = setting(1e5, "The bins span plus and minus this; larger values are clipped", 1, 1e6)
    min_std: float = setting(0.2, "Least standard deviation of a continuous action, before tanh", 0.01, 1)
    standardise: bool = setting(True, "Scale each input by its spread during the warm-up, after symlog")

    @property
    def widest_layer(self) -> int:
        latent_units = self.latent_size * (self.classes if self.latent == "categorical" else 1)
        return max(self.recurrent_size, self.hidden_size, latent_units)


class Train(OffPolicyTrain):
    batch_size: int = setting(16, "Sequences in an update", 1, 4096, tunable=True)
    sequence_length: int = setting(32, "Steps in a sequence", 2, 1024, tunable=True)
    replay_ratio: float = setting(32.0, "Steps replayed for each step played", 0.01, 4096, tunable=True)
    buffer_size: int = setting(1_000_000, "Steps that replay holds", 4, 100_000_000, tunable=True)
    warmup_steps: int = setting(5000, "Steps played at random before learning", 0, tunable=True)
    rewarding_share: float = setting(
        0.0, "Share of sequences drawn around large rewards, such as goals", 0, 1, search=(0.0, 0.5)
    )
    reward_smoothing: float = setting(
        0.0, "Spread each reward over its neighbours, by a Gaussian this many steps wide", 0, 16, tunable=True
    )
    lr_world: float = setting(
        3e-4, "Learning rate of the world model", 1e-7, 0.1, search=(1e-4, 5e-3), log=True
    )
    lr_actor: float = setting(8e-5, "Learning rate of the actor", 1e-7, 0.1, search=(3e-5, 2e-3), log=True)
    lr_critic: float = setting(1e-4, "Learning rate of the critic", 1e-7, 0.1, search=(3e-5, 3e-3), log=True)
    final_lr_scale: float = setting(
        1.0, "Over the second half, the rates fall to this share", 0, 1, tunable=True
    )
    max_grad_norm: float = setting(100.0, "Each part's gradient is clipped to this norm", 1e-3, tunable=True)
    free_nats: float = setting(1.0, "KL below this costs nothing", 0, 100, tunable=True)
    representation_scale: float = setting(
        0.1, "Weight of the KL on the posterior; on the prior it is 1", 0, 10, tunable=True
    )
    reconstruction_scale: float = setting(
        1.0,
        "Weight of reconstruction; more makes the latent more exact",
        0,
        1e4,
        search=(0.3, 30.0),
        log=True,
    )
    reward_scale: float = setting(1.0, "Weight of the reward and continue losses", 0, 1e4, tunable=True)
    imagination_horizon: int = setting(15, "Steps of an imagined rollout", 1, 256, search=(5, 20))
    imagine_batch_size: int = setting(
        256, "Rollouts in an update, each from a replayed step", 1, tunable=True
    )
    actor_gradient: Literal["reinforce", "dynamics"] = setting(
        "reinforce", "From advantages, or by backpropagation through the world model", tunable=True
    )
    entropy_scale: float = setting(3e-3, "Weight of the actor's entropy", 0, 1, search=(1e-4, 3e-2), log=True)
    return_lambda: float = setting(0.95, "Lambda of the returns", 0, 1, tunable=True)
    tau: float = setting(0.02, "Rate at which the slow critic follows", 1e-5, 1, tunable=True)
    mixed_precision: bool = setting(True, "On CUDA, run the networks in bfloat16")


class DreamerOnHockey(OnHockey):
    train: Train = table(Train)
    model: Model = table(Model)


class DreamerOnGymnasium(OnGymnasium):
    train: Train = table(Train)
    model: Model = table(Model)
