"""The TD3 engine's spec."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common import devices
from engines.common.policy_files import config_of
from engines.gym.spec import Facts
from engines.health import Alert, History, recent_mean
from engines.hockey import spec as hockey
from engines.hockey.player_names import HOCKEY, needs_no_checkpoint
from engines.host import Host
from engines.offpolicy.spec import OffPolicyEngine
from engines.scores import percent
from engines.settings import hidden_sizes
from engines.spec import Derived, Finding, Origin, Problem, Restoration, SelfTest, Values
from engines.td3.foreign_layout import CRITIC_ACTIVATION, settings_of
from engines.td3.settings import Critic, Td3OnGymnasium, Td3OnHockey
from engines.td3.suggestion import suggest
from engines.util.dotted_keys import flatten, nest
from engines.util.files import user_path

GOAL_REWARD = 10


class Td3Engine(OffPolicyEngine):
    name = "td3"
    job_module = "engines.td3.job"
    on_hockey, on_gymnasium = Td3OnHockey, Td3OnGymnasium
    suggestion_for = staticmethod(suggest)
    action_kinds = ("bounded",)
    shape_keys = (
        "actor.hidden_size",
        *(f"critic.{name}" for name in Critic.model_fields if name not in ("input_gain", "num_layers")),
    )
    replay_keys = ("train.gamma", "train.n_step")
    looks_ahead = True
    rules_in_words = (
        "`train.buffer_size` holds at least `train.batch_size` and `env.num_envs` steps.",
        "`train.warmup_steps` is less than `train.total_timesteps`.",
    )

    @classmethod
    def defaults(cls, values: Values, host: Host) -> Values:
        own = {"train.q_clip_mode": "hard"} if values.get("env_name") == HOCKEY else {}
        return {**super().defaults(values, host), **own}

    @classmethod
    def adopts(cls, checkpoint: Checkpoint) -> Values | None:
        # A pickle spells out its keys, so they can be seen without loading it.
        with checkpoint.path.open("rb") as file:
            known = b"output_layer.weight" in file.read(1 << 22)
        return {"engine": cls.name, "env_name": HOCKEY} if known else None

    @classmethod
    def baseline_for(cls, policy: str) -> str | None:
        return "td3_hockey" if needs_no_checkpoint(policy) else None

    @classmethod
    def diagnose(cls, host: Host) -> Iterator[Finding]:
        yield from super().diagnose(host)
        yield hockey.diagnose()

    @classmethod
    def self_tests(cls, host: Host) -> Iterator[SelfTest]:
        values = {"train.warmup_steps": 256, "train.report_interval": 256}
        return devices.self_tests("td3_pendulum", values, warmup_steps=512)

    @classmethod
    def bytes_per_step(cls, facts: Facts) -> int:
        return int(4 * (2 * facts["input_size"] + facts["action_size"] + 2))

    @property
    def headline(self) -> list[str]:
        return [*super().headline, "q/mean", "critic/loss"]

    def derive(self, origin: Origin[Any]) -> dict[str, Derived]:
        """The networks take the shapes of those in another trainer's file, unless `--set` says otherwise."""
        derived, resuming = super().derive(origin), self.settings.autopilot
        if self.plays_hockey and resuming.resume_mode == "continue" and resuming.resume_from:
            with suppress(CheckpointError):  # `restoration` reports it
                if self._is_foreign(checkpoint := Checkpoint.read(user_path(resuming.resume_from))):
                    found, values = settings_of(checkpoint.path), flatten(self.settings.model_dump())
                    if "critic.bins" in found:
                        found["critic.activation"] = CRITIC_ACTIVATION
                    derived |= {
                        name: Derived(value, f"to fit {checkpoint.path.name}", pinned=True)
                        for name, value in found.items()
                        if name not in origin.set_keys and value != values[name]
                    }
        return derived

    def problems(self, origin: Origin[Any]) -> Iterator[Problem]:
        yield from super().problems(origin)
        settings: Any = self.settings
        train, critic = settings.train, settings.critic
        if train.buffer_size < (minimum := max(train.batch_size, settings.env.num_envs)):
            message = (
                f"{train.buffer_size} cannot hold a batch and a step of every copy; use {minimum} or more"
            )
            yield Problem("train.buffer_size", message, nearest=minimum)
        if train.warmup_steps >= train.total_timesteps:
            message = f"{train.warmup_steps} random steps leave none of {train.total_timesteps} to learn from"
            yield Problem("train.warmup_steps", f"{message}; lower it", nearest=train.total_timesteps // 10)
        for name in ("actor", "critic"):
            sizes = getattr(settings, name).hidden_size
            if isinstance(sizes, list) and f"{name}.num_layers" in origin.set_keys:
                yield Problem(
                    f"{name}.num_layers", f"is ignored, since {name}.hidden_size lists them", "warning"
                )
        if critic.bins > 1 and critic.value_min >= critic.value_max:
            yield Problem(
                "critic.value_max", f"must exceed critic.value_min ({critic.value_min:g}); raise it"
            )
        if critic.sees_both_actions and not self.plays_hockey:
            yield Problem("critic.sees_both_actions", "only hockey has two players; use false", nearest=False)
        if self._probe_env(origin.host).get("image"):
            message = (
                "td3 flattens images, which learns slowly and fills replay; puffer and dreamer convolve them"
            )
            yield Problem("env_name", message, "warning")

    def health(self, history: History) -> Iterator[Alert]:
        yield from super().health(history)
        settings: Any = self.settings
        value, saturated = recent_mean(history, "q/mean"), recent_mean(history, "actor/saturated")
        if self.plays_hockey and value is not None and abs(value) > 1.5 * GOAL_REWARD:
            message = f"Q averages {value:.3g}, where a goal pays {GOAL_REWARD}"
            yield Alert(
                "Q blow-up", message, "lower train.lr_critic or train.gamma, or set train.twin_target=min"
            )
        elif settings.train.q_clip_mode != "off" and abs(value or 0) > 0.9 * settings.train.q_clip:
            yield Alert("Q clipped", f"Q averages {value:.3g}, at its limit", "raise train.q_clip")
        if saturated is not None and saturated > 0.95:
            message = f"{percent(saturated)} of actions are at their bounds, where the actor cannot learn"
            yield Alert("saturated actor", message, "raise train.saturation_penalty, or lower train.lr_actor")
        if (draws := recent_mean(history, "stats/draw_rate")) is not None and draws > 0.9:
            yield Alert(
                "passive play",
                f"{percent(draws)} of games are drawn",
                "raise env.pbrs_scale or train.passivity_penalty",
            )

    def check_playable(self, checkpoint: Checkpoint) -> None:
        if not self._is_foreign(checkpoint):
            super().check_playable(checkpoint)

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        if not self._is_foreign(checkpoint):
            return super().restoration(checkpoint, finishing)
        self.require_shapes(checkpoint.path, found := settings_of(checkpoint.path))
        parts = ("weights", "critics") if "critic.bins" in found else ("weights",)
        lost = [part for part in ("critics", "optimiser", "replay", "step") if part not in parts]
        return Restoration(parts, dict.fromkeys(lost, "the file is from another trainer"))

    def shapes(self, values: Values) -> dict[str, Any]:
        """Sizes are compared layer by layer, however they were written."""
        tables = nest(values)
        return super().shapes(values) | {
            f"{name}.hidden_size": hidden_sizes(tables[name]) for name in ("actor", "critic")
        }

    def _is_foreign(self, checkpoint: Checkpoint) -> bool:
        return self.plays_hockey and not config_of(checkpoint) and bool(self.adopts(checkpoint))
