"""The PufferLib engine's spec."""

from __future__ import annotations

import math
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common import devices, env_probe, requirements
from engines.common.policy_files import config_of
from engines.gym import spec as gym
from engines.gym.constants import EPISODE_METRICS, INFO_PREFIX, SUCCESS
from engines.health import WINDOW, Alert, History, recent_mean
from engines.host import Host, usable_cores
from engines.puffer import rules, suggestion
from engines.puffer.constants import DRONE_PP, is_foreign
from engines.puffer.envs import DEFAULT, native_spec
from engines.puffer.envs.spec import NativeSpec
from engines.puffer.settings import (
    Evaluation,
    ForeignSettings,
    GymnasiumSettings,
    PufferSettings,
    Train,
)
from engines.scores import Objective
from engines.spec import (
    Derived,
    Engine,
    Finding,
    Origin,
    Problem,
    Project,
    Restoration,
    SelfTest,
    Suggestion,
    Values,
    is_training_only,
)
from engines.util.dotted_keys import flatten

DRONE_PP_DEFAULTS = {
    "objective": "perfect_deliv",
    "tie_breaker": "score",
    "metrics.success_rate": "perfect_deliv",
    "metrics.mean_reward": "score",
}
FOREIGN_DEFAULTS = {"objective": "score", "eval.deterministic": False, "eval.interval": 2_500_000}
# The lab decides these, whatever an environment's INI file says.
NOT_FROM_INI = ("device", "batch_size")
GYMNASIUM_ONLY = ("wrappers", "vec.normalize_obs", "vec.normalize_reward", "train.classic_ppo", "editable")
DEFAULTS, DESCRIBE = "engines.puffer.inspection:defaults", "engines.puffer.inspection:describe_env"
# Keys on which weights depend, with their values in a checkpoint that does not state them.
UNSTATED = {"policy.shared": True, "vec.normalize_obs": False}
TRY_TRAINER = "engines.puffer.inspection:try_trainer"
PACKAGES = ("pufferlib", "torch")


class PufferEngine(Engine[PufferSettings]):
    name = "puffer"
    job_module = "engines.puffer.job"
    fits_a_time = True
    rules_in_words = (
        "Workers are no more than physical cores. Except on Gymnasium, `vec.num_envs` is a multiple of them.",
        "`train.total_timesteps` is at least one batch, and `train.bptt_horizon` at least 2.",
        "Without `vec.normalize_reward`, the trainer clips each step's reward to [-1, 1].",
    )

    @classmethod
    def claims(cls, env_name: str) -> bool:
        return is_foreign(env_name)

    @classmethod
    def model(cls, values: Values) -> type[PufferSettings]:
        env_name = str(values.get("env_name", DEFAULT))
        if native := native_spec(env_name):
            return native.settings
        return ForeignSettings if is_foreign(env_name) else GymnasiumSettings

    @classmethod
    def defaults(cls, values: Values, host: Host) -> Values:
        env_name = str(values.get("env_name"))
        if native := native_spec(env_name):
            return native.defaults_for(values)
        found: dict[str, Any] = {**FOREIGN_DEFAULTS} if is_foreign(env_name) else {}
        found |= DRONE_PP_DEFAULTS if env_name == DRONE_PP else {}
        if host.python:
            found["python"] = host.python
        if is_foreign(env_name) and not host.anywhere:
            environ = {name: str(value) for name, value in _table(values, "environ").items()}
            python = host.locate(str(values.get("python") or host.python or sys.executable))
            tables = env_probe.ask(python, DEFAULTS, env_name, {}, environ).get("tables") if python else None
            found |= _from_ini(tables, values) if tables else {}
        return found

    @classmethod
    def suggest(cls, facts: Values) -> Suggestion:
        suggested = suggestion.suggest(facts)
        return replace(suggested, rank=0) if requirements.missing(*PACKAGES) else suggested

    @classmethod
    def diagnose(cls, host: Host) -> Iterator[Finding]:
        yield from requirements.diagnose(*PACKAGES, "numba", "heavyball")
        own = None if requirements.missing(*PACKAGES, "numba") else sys.executable
        for python, env_name in ((own, DEFAULT), (host.python, "CartPole-v1")):
            if python:
                found = env_probe.ask(host.locate(python) or python, TRY_TRAINER, env_name, {}, {})
                error = found.get("error")
                remedy = f"install PufferLib 3.0 and its training dependencies in {python}" if error else ""
                yield Finding(env_name, error or f"loads under {python}", remedy)

    @classmethod
    def self_tests(cls, host: Host) -> Iterator[SelfTest]:
        never_saving = {"train.checkpoint_interval": 1_000_000}
        return devices.self_tests("drone_quick", never_saving, needs=(*PACKAGES, "numba"))

    @property
    def python(self) -> str:
        return self.settings.python or sys.executable

    @property
    def objective(self) -> Objective:
        return Objective(self.settings.objective, self.settings.goal, self.settings.tie_breaker)

    @property
    def headline(self) -> list[str]:
        own = self._native.headline(self.settings) if self._native else []
        names = [
            self.settings.objective,
            *own,
            self.settings.tie_breaker,
            "entropy",
            "clipfrac",
            "value_loss",
        ]
        return [name for name in names if name]

    @property
    def watch_module(self) -> str | None:
        if self._native:
            return self._native.watch_module
        return None if is_foreign(self.settings.env_name) else gym.WATCH_MODULE

    @cached_property
    def _native(self) -> NativeSpec | None:
        return native_spec(self.settings.env_name)

    @property
    def _packages(self) -> tuple[str, ...]:
        return (*PACKAGES, *(self._native.packages if self._native else ()))

    @cached_property
    def _env_options(self) -> dict[str, Any]:
        return dict(self.settings.env.model_dump(exclude_none=True))

    def task(self) -> dict[str, Any]:
        settings = self.settings
        if self._native and (own := self._native.task(settings)):
            return own
        env = self._env_options | settings.eval.env
        if not is_foreign(settings.env_name):
            # These change how training sees the environment, not what a score means.
            env = {name: value for name, value in env.items() if name not in ("num_envs", "reward_scale")}
        scoring = settings.eval.model_dump(include={"final_episodes", "seed", "deterministic"})
        if is_foreign(settings.env_name) or ":" in settings.env_name:
            scoring["max_steps"] = settings.eval.max_steps  # it may cut such an evaluation short
        metric = settings.metrics.get(settings.objective, settings.objective)
        return {
            "env": env,
            "eval": scoring,
            "objective": [metric, settings.goal],
            **gym.task(settings.model_dump()),
        }

    def derive(self, origin: Origin[PufferSettings]) -> dict[str, Derived]:
        settings, derived = self.settings, {}
        if settings.python and (python := origin.host.locate(settings.python)):
            derived["python"] = Derived(python, "as an absolute path")
        if isinstance(settings, GymnasiumSettings):
            derived |= gym.derive(settings.model_dump(), origin.host)
        if agents := self._agents(origin.host):
            derived |= rules.batch_sizes(settings.train, agents, origin)
        if self._native:
            derived |= self._native.derive(settings, origin.host)
        if not isinstance(settings.eval, Evaluation):
            return derived
        # A proposal may make training easier, never the evaluation.
        for name, value in origin.baseline.env.model_dump(exclude_none=True).items():
            sized_by_us = name == "num_envs" and not is_foreign(settings.env_name)
            if f"env.{name}" in origin.tunable_keys and name not in settings.eval.env and not sized_by_us:
                derived[f"eval.env.{name}"] = Derived(value, f"the baseline's env.{name}")
        return derived

    def _agents(self, host: Host) -> Derived | None:
        name, env, copies = self.settings.env_name, self._env_options, self.settings.vec.num_envs
        keys = self._native.agent_keys if self._native else ("num_envs", "num_drones") * (name == DRONE_PP)
        if keys and set(keys) <= set(env):
            per_copy = math.prod(env[key] for key in keys)
            source = " x ".join(f"env.{key} {env[key]}" for key in keys)
        elif not is_foreign(name) and (":" not in name or "input_size" in self._probe_env(host)):
            per_copy = env.get("num_envs", 1)
            source = f"env.num_envs {per_copy}"
        else:
            per_copy = self._probe_env(host).get("agents")
            source = f"{per_copy} agents"
        return Derived(per_copy * copies, f"{source} x vec.num_envs {copies}") if per_copy else None

    def _probe_env(self, host: Host) -> dict[str, Any]:
        python = host.locate(self.python)
        if host.anywhere or python is None:
            return {}
        name, options = self.settings.env_name, self._env_options
        if is_foreign(name) and "error" in (
            stock := env_probe.ask(python, DEFAULTS, name, {}, self.settings.environ)
        ):
            return stock
        config = self.settings.model_dump() | {"env": options}
        config["module_folder"] = gym.module_folder(config, host.folder)
        if ":" in name or self.settings.python or is_foreign(name):
            # It may be a PufferEnv, which is also given the keys that the engine would read itself.
            return gym.probe(config | {"engine": ""}, DESCRIBE, python)
        return gym.probe(config)

    def problems(self, origin: Origin[PufferSettings]) -> Iterator[Problem]:
        settings, baseline = self.settings, origin.baseline
        vectorised = not isinstance(settings, GymnasiumSettings) or "agents" in self._probe_env(origin.host)
        if vectorised:  # by PufferLib; the lab steps a Gymnasium environment's copies itself
            yield from rules.vectoriser_problems(settings.vec)
        yield from rules.batch_problems(settings.train)
        yield from rules.ineffective_settings(settings.train, baseline.train)
        count = self._env_options.get("num_envs") or 0
        if count > 256 and count != baseline.env.num_envs and not self._native:
            yield Problem("env.num_envs", f"{count} is outside 1..256; use 256", nearest=256)
        if self._native:
            yield from self._unknown_metric_problems(self._native.metrics)
            yield from self._native.problems(settings, origin)
        elif not is_foreign(settings.env_name) and (
            ":" not in settings.env_name or "actions" in self._probe_env(origin.host)
        ):
            yield from self._unknown_metric_problems((*EPISODE_METRICS, SUCCESS, f"{INFO_PREFIX}*"))
        if not origin.host.anywhere:
            yield from rules.host_problems(settings.train, settings.vec, takes_turns=not vectorised)
            yield from self._environment_problems(origin.host)
            python = origin.host.locate(self.python)
            yield from devices.problems(settings.train.device, python, settings.environ)

    def _unknown_metric_problems(self, logged: tuple[str, ...]) -> Iterator[Problem]:
        for key in ("objective", "tie_breaker"):
            name = getattr(self.settings, key)
            if name and not any(fnmatchcase(self.settings.metrics.get(name, name), each) for each in logged):
                yield Problem(
                    key, f"{self.settings.env_name} does not report {name}; use one of {', '.join(logged)}"
                )

    def _environment_problems(self, host: Host) -> Iterator[Problem]:
        name = self.settings.env_name
        if host.locate(self.python) is None:
            yield Problem("python", f"{self.python} is not a program; give an interpreter's full path")
        elif not self.settings.python and (absent := requirements.missing(*self._packages)):
            yield requirements.problem(absent)
        elif not self._native or self.settings.python:
            facts, values = self._probe_env(host), flatten(self.settings.model_dump())
            if is_foreign(name):
                facts = facts | {"explained": False}
            yield from gym.problems(name, facts, _install_hint(name))
            yield from gym.action_problems(name, facts, self.name, gym.ACTION_KINDS)
            yield from gym.image_problems(name, facts)
            for key in filter(values.get, GYMNASIUM_ONLY if "agents" in facts else ()):
                yield Problem(key, f"is for Gymnasium environments, and {name} is a PufferEnv; leave it out")

    def health(self, history: History) -> Iterator[Alert]:
        yield from gym.alerts(history)
        train, rates = self.settings.train, history.get("learning_rate", ())
        clipped, entropy = recent_mean(history, "clipfrac"), recent_mean(history, "entropy")
        # Late in an annealed run, small updates are expected.
        annealed = bool(rates) and rates[-1] < train.learning_rate / 2
        if clipped is not None and clipped < 1e-3 and not annealed:
            single_step = train.update_epochs == 1 and train.minibatch_size == train.batch_size
            remedy = "raise train.update_epochs" + ("" if single_step else " or train.learning_rate")
            yield Alert("clip fraction", f"clipfrac is {clipped:.1g}, so updates are timid", remedy)
        if entropy is not None and not annealed:
            first = history["entropy"][0]
            # Discrete entropy ends at 0; a Gaussian's goes on falling.
            if 0 <= entropy < 0.02 * first or entropy < -3 * abs(first) - 1:
                message = f"entropy fell from {first:.2g} to {entropy:.2g} over the last {WINDOW} rows"
                yield Alert("entropy collapse", message, "raise train.ent_coef")

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        path, before, now = checkpoint.path, config_of(checkpoint), self.settings.model_dump()
        if before and before["engine"] != self.name:
            raise CheckpointError(f"{path} is a checkpoint of the {before['engine']} engine; name another")
        if not zipfile.is_zipfile(path):
            raise CheckpointError(f"{path} is damaged or not a PyTorch file; name another checkpoint")
        saved, current = UNSTATED | flatten(before) if before else {}, flatten(now)
        for name in (
            "policy.hidden_size",
            "policy.num_layers",
            *UNSTATED,
            *(self._native.shape_keys if self._native else ()),
        ):
            was, wanted = saved.get(name), current.get(name)
            if None not in (was, wanted) and was != wanted:
                raise CheckpointError(f"{path} has {name} {was}, not {wanted}; set it to {was}")
        if before is None or checkpoint.config is None:
            why = "the file holds weights only"
            return Restoration(("weights",), dict.fromkeys(("optimiser", "step", "schedule"), why))
        loses: dict[str, str] = {}
        if not checkpoint.companion(".state.pt").exists():
            loses = {
                part: "its state file is missing"
                for part in ("optimiser", "pool")
                if part in checkpoint.holds
            }
        elif (before["train"]["optimizer"] == "muon") != (self.settings.train.optimizer == "muon"):
            loses["optimiser"] = f"it was {before['train']['optimizer']}"
        if "pool" in checkpoint.holds and current.get("env.opponent") != "self":
            loses["pool"] = "env.opponent is no longer self"
        if not finishing:
            loses |= dict.fromkeys(("step", "schedule"), "a warm start begins its own")
        return Restoration(tuple(part for part in checkpoint.holds if part not in loses), loses)

    def for_evaluation(self, sets: Values) -> Values:
        return super().for_evaluation(self._native.for_evaluation(sets) if self._native else sets)

    def ignores_in_evaluation(self, key: str) -> bool:
        return is_training_only(key, self._native.training_only if self._native else ())

    def topologies(self) -> list[list[dict[str, Any]]]:
        per_copy, copies = self._env_options.get("num_envs"), self.settings.vec.num_envs
        counts = sorted(
            {usable_cores(), *(count for count in (1, 2, 4, 8, 16, 32, 64) if count <= usable_cores())}
        )
        threads = [{"train.threads": count} for count in counts if count <= 8]
        # The same environments are shared out among the workers, so the batch stays as it is.
        total, splits = (per_copy or 1) * copies, []
        for count in counts:
            workers = max(divisor for divisor in rules.divisors(total) if divisor <= count)
            fewest = next(
                (n for n in rules.divisors(total) if n % workers == 0 and total // n <= 256), copies
            )
            split = {"vec.num_envs": fewest, "env.num_envs": total // fewest} if per_copy else {}
            splits.append({"vec.num_workers": workers, **split})
        return [
            splits,
            threads,
            [{"env.num_envs": 2 * per_copy} if per_copy else {"vec.num_envs": 2 * copies}],
        ]

    def project(self, host: Host) -> Project:
        return gym.project(self, host)

    def sources(self, host: Host) -> list[Path]:
        root = Path(__file__).parents[1]
        shared = (
            path for folder in ("envs", "hockey", "puffer/envs") for path in (root / folder).rglob("*.py")
        )
        ours = [*super().sources(host), *shared]
        return [*ours, *gym.sources({} if self._native else self._probe_env(host))]


def _table(values: Values, table: str) -> dict[str, Any]:
    return {name.partition(".")[2]: value for name, value in values.items() if name.startswith(f"{table}.")}


def _from_ini(tables: dict[str, dict[str, Any]], values: Values) -> dict[str, Any]:
    known = set(Train.model_fields) - set(NOT_FROM_INI)
    found = {f"train.{name}": value for name, value in tables["train"].items() if name in known}
    for table in ("env", "policy", "rnn"):
        found |= {f"{table}.{name}": value for name, value in tables[table].items()}
    found["vec.num_envs"] = tables["vec"].get("num_envs", 1)
    copies = values.get("vec.num_envs", found["vec.num_envs"])
    if isinstance(copies, int) and copies > 0:
        spare_cores = max(1, usable_cores() - 1)
        found["vec.num_workers"] = max(count for count in rules.divisors(copies) if count <= spare_cores)
    return found


def _install_hint(env_name: str) -> str:
    if is_foreign(env_name):
        return (
            "build a PufferLib 3.0 that has it (Ocean, or your fork) in an environment of its own, and set "
            'python = "/path/to/its/bin/python" in the config or in lab.toml'
        )
    return "check [env], or set `python` to an interpreter that has the environment and PufferLib"
