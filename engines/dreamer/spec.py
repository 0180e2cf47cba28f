"""The Dreamer engine's spec."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from engines.common import devices
from engines.dreamer.settings import SIZE_KEYS, SIZES, DreamerOnGymnasium, DreamerOnHockey, Model, Train
from engines.dreamer.suggestion import suggest
from engines.gym.spec import Facts
from engines.health import Alert, History, recent_mean
from engines.host import Host
from engines.offpolicy.spec import OffPolicyEngine
from engines.spec import Origin, Problem, SelfTest, Values

MIN_RANDOMNESS = 0.06
MIN_KL = 0.05


class DreamerEngine(OffPolicyEngine):
    name = "dreamer"
    job_module = "engines.dreamer.job"
    on_hockey, on_gymnasium = DreamerOnHockey, DreamerOnGymnasium
    suggestion_for = staticmethod(suggest)
    action_kinds = ("bounded", "discrete")
    shape_keys = tuple(
        f"model.{name}" for name in Model.model_fields if name not in ("size", "unimix", "min_std")
    )
    rules_in_words = (
        "`train.buffer_size` holds at least `train.sequence_length` steps for each of `env.num_envs`.",
        "`train.imagine_batch_size` is at most `train.batch_size` times `train.sequence_length`.",
        "`train.warmup_steps`, and a sequence from each copy, are less than `train.total_timesteps`.",
    )

    @classmethod
    def defaults(cls, values: Values, host: Host) -> Values:
        sizes = SIZES.get(str(values.get("model.size")), ())
        return {f"model.{name}": value for name, value in zip(SIZE_KEYS, sizes, strict=False)}

    @classmethod
    def self_tests(cls, host: Host) -> Iterator[SelfTest]:
        values = {"train.warmup_steps": 256, "train.report_interval": 32}
        return devices.self_tests("dreamer_pendulum", values, warmup_steps=288)

    @classmethod
    def bytes_per_step(cls, facts: Facts) -> int:
        return int(facts["input_size"] * (1 if facts["image"] else 4) + 4 * facts["action_size"] + 6)

    @property
    def headline(self) -> list[str]:
        return [*super().headline, "world/loss", "behavior/entropy"]

    def problems(self, origin: Origin[Any]) -> Iterator[Problem]:
        yield from super().problems(origin)
        train: Train = self.settings.train
        min_steps = train.sequence_length * self.settings.env.num_envs
        if train.buffer_size < min_steps:
            message = f"{train.buffer_size} cannot hold a sequence of every copy; use {min_steps} or more"
            yield Problem("train.buffer_size", message, nearest=min_steps)
        if train.imagine_batch_size > (steps := train.batch_size * train.sequence_length):
            message = f"each rollout starts from one of a batch's {steps} steps; use {steps} or fewer"
            yield Problem("train.imagine_batch_size", message, nearest=steps)
        if train.warmup_steps >= train.total_timesteps:
            message = f"{train.warmup_steps} random steps leave none of {train.total_timesteps} to learn from"
            yield Problem("train.warmup_steps", f"{message}; lower it", nearest=train.total_timesteps // 10)
        elif min_steps >= train.total_timesteps:
            message = f"learning starts after a sequence of every copy, which is {min_steps} steps"
            yield Problem("train.total_timesteps", f"{message}; raise it, or lower env.num_envs")

    def health(self, history: History) -> Iterator[Alert]:
        """The lab itself checks for memory growth, which is why the replay buffer is allocated up front."""
        yield from super().health(history)
        randomness, kl = recent_mean(history, "behavior/randomness"), recent_mean(history, "world/kl")
        if randomness is not None and randomness < MIN_RANDOMNESS:
            message = f"the actor keeps {randomness:.1%} of its randomness, so it has stopped exploring"
            yield Alert("entropy collapse", message, "raise train.entropy_scale")
        if kl is not None and kl < MIN_KL:
            message = f"KL is {kl:.2g} nats, so the latent learns nothing from what it sees"
            yield Alert("KL collapse", message, "raise train.free_nats or train.reconstruction_scale")
