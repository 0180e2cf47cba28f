"""The part of a spec that the off-policy engines share."""

from __future__ import annotations

import json
import shlex
import sys
import zipfile
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common import devices, requirements
from engines.common.policy_files import config_of
from engines.gym import spec as gym
from engines.gym import suggestions
from engines.health import Alert, History
from engines.hockey import spec as hockey
from engines.hockey.player_names import HOCKEY
from engines.host import Host, usable_cores
from engines.offpolicy.constants import HOLDS, REPLAY, STATE
from engines.offpolicy.settings import OffPolicySettings
from engines.scores import Objective
from engines.spec import (
    Derived,
    Engine,
    Finding,
    Origin,
    Problem,
    Project,
    Restoration,
    Suggestion,
    Values,
    is_training_only,
)
from engines.util.dotted_keys import flatten

# Changing one of these invalidates a stored replay buffer.
EXPERIENCE_KEYS = (
    "env_name",
    "wrappers",
    "env.action_repeat",
    "env.pbrs_scale",
    "env.pbrs_velocity",
    "env.closeness_scale",
)
# What a checkpoint that does not state them was trained with.
UNSTATED: dict[str, Any] = {"wrappers": [], "vec.normalize_obs": False}


class OffPolicyEngine(Engine[OffPolicySettings]):
    on_hockey: ClassVar[type[OffPolicySettings]]
    """A subclass of `OnHockey` with the engine's own tables; likewise `on_gymnasium`."""
    on_gymnasium: ClassVar[type[OffPolicySettings]]
    shape_keys: ClassVar[tuple[str, ...]]
    """The keys that decide the shapes of its networks."""
    replay_keys: ClassVar[tuple[str, ...]] = ()
    """Further keys of this engine whose change invalidates a stored replay buffer."""
    action_kinds: ClassVar[tuple[str, ...]]
    suggestion_for: ClassVar[staticmethod[[Values], Suggestion]]
    looks_ahead: ClassVar[bool] = False
    """Whether its job module has `load_judge`."""
    fits_a_time = True

    @classmethod
    def model(cls, values: Values) -> type[OffPolicySettings]:
        return cls.on_hockey if values.get("env_name", HOCKEY) == HOCKEY else cls.on_gymnasium

    @classmethod
    def defaults(cls, values: Values, host: Host) -> Values:
        return hockey.defaults(values) if values.get("env_name") == HOCKEY else {}

    @classmethod
    def suggest(cls, facts: Values) -> Suggestion:
        suggestion = cls.suggestion_for(facts)
        values = {
            **suggestion.values,
            "train.buffer_size": suggestions.replay_size(cls.bytes_per_step(facts)),
        }
        usable = facts["action_kind"] in cls.action_kinds and not requirements.missing("torch")
        return replace(suggestion, values=values, rank=suggestion.rank * usable)

    @classmethod
    def diagnose(cls, host: Host) -> Iterator[Finding]:
        return requirements.diagnose("torch")

    @property
    def plays_hockey(self) -> bool:
        return self.settings.env_name == HOCKEY

    @property
    def watch_module(self) -> str | None:
        return hockey.JOBS if self.plays_hockey else gym.WATCH_MODULE

    @property
    def objective(self) -> Objective:
        return hockey.objective(self.settings) if self.plays_hockey else gym.objective(self.settings)

    @property
    def headline(self) -> list[str]:
        if self.plays_hockey:
            return [self.objective.metric, *hockey.headline(self.settings), "stats/win_rate"]
        return [self.objective.metric, f"stats/{self.objective.metric}"]

    @property
    def exports(self) -> bool:
        return not (self.plays_hockey and self.settings.env.lookahead)

    @property
    def _env_arguments(self) -> dict[str, Any]:
        return dict(self.settings.env.model_extra or {})

    def task(self) -> dict[str, Any]:
        if self.plays_hockey:
            return hockey.task(self.settings)
        return {
            "env": self._env_arguments,
            "eval": self.settings.eval.model_dump(include={"final_episodes", "seed"}),
            **gym.task(self.settings.model_dump()),
            **gym.ranking(self.settings),
        }

    def derive(self, origin: Origin[OffPolicySettings]) -> dict[str, Derived]:
        if self.plays_hockey:
            return hockey.derive(self.settings, origin.host)
        return gym.derive(self.settings.model_dump(), origin.host)

    def for_evaluation(self, sets: Values) -> Values:
        return super().for_evaluation(hockey.for_evaluation(sets) if self.plays_hockey else sets)

    def ignores_in_evaluation(self, key: str) -> bool:
        return is_training_only(key, hockey.TRAINING_ONLY if self.plays_hockey else ())

    def problems(self, origin: Origin[OffPolicySettings]) -> Iterator[Problem]:
        host = origin.host
        if not host.anywhere:
            if absent := requirements.missing("torch", *(hockey.PACKAGES if self.plays_hockey else ())):
                yield requirements.problem(absent)
            yield from devices.problems(self.settings.train.device, sys.executable, self.settings.environ)
        if self.plays_hockey:
            yield from hockey.problems(self.settings, origin, self.looks_ahead)
            return
        for name in self._env_arguments:
            if f"env.{name}" in origin.tunable_keys:
                yield Problem(f"env.{name}", "scores depend on it, so it cannot be a knob; use --set")
        name, facts = self.settings.env_name, self._probe_env(host)
        yield from gym.problems(name, facts)
        yield from gym.action_problems(name, facts, self.name, self.action_kinds)
        yield from gym.objective_problems(self.objective.metric)
        yield from gym.image_problems(name, facts)
        if "input_size" in facts:
            yield from gym.replay_problems(self.settings.train.buffer_size, self.bytes_per_step(facts))

    @classmethod
    @abstractmethod
    def bytes_per_step(cls, facts: gym.Facts) -> int:
        """What a step takes in replay."""

    def _probe_env(self, host: Host) -> dict[str, Any]:
        return {} if host.anywhere or self.plays_hockey else gym.probe(self.settings.model_dump())

    def health(self, history: History) -> Iterator[Alert]:
        return gym.alerts(history)

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        path, config = checkpoint.path, config_of(checkpoint)
        if config and config["engine"] != self.name:
            raise CheckpointError(f"{path} is a checkpoint of the {config['engine']} engine; name another")
        if config is None or not zipfile.is_zipfile(path):
            raise CheckpointError(f"{path} is damaged or not a {self.name} checkpoint; name another")
        before, now = UNSTATED | flatten(config), UNSTATED | flatten(self.settings.model_dump())
        self.require_shapes(path, self.shapes(before))
        loses = {}
        if not checkpoint.companion(STATE).exists():
            loses = dict.fromkeys(HOLDS[1:], "the policy file is all that there is")
        elif not checkpoint.companion(REPLAY).exists():
            loses["replay"] = "only a run's last checkpoint keeps it"
        elif changed := [
            name for name in self._experience_keys(before | now) if before.get(name) != now.get(name)
        ]:
            loses["replay"] = f"{changed[0]} was {before.get(changed[0])}"
        if not finishing:
            loses |= dict.fromkeys(("step", "schedule"), "a warm start begins its own")
        if "pool" not in checkpoint.holds:
            loses.pop("pool", None)
        elif now.get("env.opponent") != "self":
            loses["pool"] = "env.opponent is no longer self"
        return Restoration(tuple(part for part in checkpoint.holds if part not in loses), loses)

    def shapes(self, values: Values) -> dict[str, Any]:
        """The settings that weights must fit."""
        return {
            name: values.get(name) for name in (*self.shape_keys, *hockey.SHAPE_KEYS, "vec.normalize_obs")
        }

    def require_shapes(self, path: Path, saved: Values) -> None:
        now = self.shapes(UNSTATED | flatten(self.settings.model_dump()))
        if differing := [name for name, was in saved.items() if was != now[name]]:
            faults = (f"{name} {saved[name]}, not {now[name]}" for name in differing)
            flags = (f"--set={name}={json.dumps(saved[name], separators=(',', ':'))}" for name in differing)
            remedy = shlex.join(flag.replace('"', "") for flag in flags)
            raise CheckpointError(f"{path} has {', and '.join(faults)}; add {remedy}")

    def _experience_keys(self, values: Values) -> list[str]:
        keys = [*EXPERIENCE_KEYS, *self.replay_keys]
        if not self.plays_hockey:
            return keys + [name for name in values if name.startswith("env.") and name != "env.num_envs"]
        return [*keys, "train.gamma"] if values["env.pbrs_scale"] else keys

    def topologies(self) -> list[list[dict[str, Any]]]:
        return [[{"train.threads": count} for count in (1, 2, 4, 8) if count <= usable_cores()]]

    def project(self, host: Host) -> Project:
        return gym.project(self, host)

    def sources(self, host: Host) -> list[Path]:
        root = Path(__file__).parents[1]
        shared = [
            path for folder in ("envs", "hockey", "offpolicy") for path in (root / folder).rglob("*.py")
        ]
        return [*super().sources(host), *shared, *gym.sources(self._probe_env(host))]
