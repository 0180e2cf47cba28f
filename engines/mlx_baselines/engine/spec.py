"""The MLX engine's spec."""

from __future__ import annotations

import importlib.util
import json
import shutil
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common import env_probe
from engines.gym import spec as gym
from engines.health import Alert, History
from engines.host import Host, usable_cores
from engines.mlx_baselines.engine import rules, suggestion
from engines.mlx_baselines.engine.constants import ALWAYS_SAVED, NORMALISER, REPLAY
from engines.mlx_baselines.engine.settings import MODELS, MlxSettings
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
from engines.util.gpus import present_devices

INSPECTION = "engines.mlx_baselines.engine.inspection"
PLATFORMS = "MLX has wheels for Apple silicon on macOS 14, and for Linux with glibc 2.35, or newer"
INSTALL = "pip install mlx" if sys.platform == "darwin" else "pip install 'mlx[cpu]'"
HEADLINES = {
    "ppo": ["entropy", "approx_kl", "value_loss"],
    "a2c": ["entropy", "explained_variance", "value_loss"],
    "dqn": ["exploration_rate", "loss"],
    "sac": ["ent_coef", "critic_loss", "actor_loss"],
    "td3": ["critic_loss", "actor_loss"],
    "ddpg": ["critic_loss", "actor_loss"],
}
# Changing one of these makes saved weights incompatible.
SHAPE_KEYS = (
    "policy.name",
    "policy.hidden_size",
    "policy.num_layers",
    "policy.activation",
    "train.use_sde",
    "vec.normalize_obs",
)


class MlxEngine(Engine[MlxSettings]):
    name = "mlx"
    job_module = "engines.mlx_baselines.engine.job"
    fits_a_time = True
    rules_in_words = (
        "PPO and A2C: a rollout is `train.n_steps` x `vec.num_envs` steps. `train.total_timesteps` is at "
        "least that, and PPO's `train.batch_size` at most that and best a divisor of it.",
        "DQN, SAC, TD3 and DDPG: `train.learning_starts` is below `train.total_timesteps`, "
        "`train.buffer_size` holds a batch, and `train.gradient_steps` is not 0.",
    )

    @classmethod
    def model(cls, values: Values) -> type[MlxSettings]:
        return MODELS.get(str(values.get("algo")).strip().lower(), MODELS["ppo"])

    @classmethod
    def suggest(cls, facts: Values) -> Suggestion:
        return suggestion.suggest(facts) if _installed() else replace(suggestion.suggest(facts), rank=0)

    @classmethod
    def diagnose(cls, host: Host) -> Iterator[Finding]:
        if not _installed():
            # It is optional, so its absence is no failure.
            yield Finding("", f"not installed. {PLATFORMS}; there, {INSTALL}")
            return
        found = _probe_backend()
        if "error" in found:
            yield Finding("", found["error"], INSTALL)
            return
        yield Finding("", f"a matrix product works with mlx {found['version']} on the {found['device']}")
        yield Finding("BLAS", found["blas"], found["remedy"])
        if found["device"] == "cpu":
            yield Finding("compiler", shutil.which("g++") or "no g++, so updates run unfused, and slower")

    @classmethod
    def self_tests(cls, host: Host) -> Iterator[SelfTest]:
        # Rows come every 500th of a run, so a longer one would give fewer to time.
        values = {"train.total_timesteps": 1_000_000, "eval.interval": 1_000_000}
        yield SelfTest("cpu", "mlx_ppo_cartpole", values | {"train.device": "cpu"}, needs=("mlx",))
        # Only MLX can tell whether it was built for this GPU. If so, that is its default device.
        may_have_gpu = _installed() and len(present_devices()) > 1
        if may_have_gpu and _probe_backend().get("device") == "gpu":
            yield SelfTest("gpu", "mlx_ppo_cartpole", values | {"train.device": "auto"})

    @property
    def objective(self) -> Objective:
        return gym.objective(self.settings)

    @property
    def headline(self) -> list[str]:
        return [self.objective.metric, *HEADLINES[self.settings.algo]]

    def task(self) -> dict[str, Any]:
        scoring = self.settings.eval.model_dump(include={"final_episodes", "seed", "deterministic"})
        return {
            "env": self.settings.env.model_dump(),
            "eval": scoring,
            **gym.task(self.settings.model_dump()),
            **gym.ranking(self.settings),
        }

    @property
    def watch_module(self) -> str:
        return gym.WATCH_MODULE

    def derive(self, origin: Origin[MlxSettings]) -> dict[str, Derived]:
        return gym.derive(self.settings.model_dump(), origin.host)

    def problems(self, origin: Origin[MlxSettings]) -> Iterator[Problem]:
        settings = self.settings
        yield from rules.training_problems(settings)
        for name in sorted(name for name in origin.tunable_keys if name.startswith("env.")):
            yield Problem(name, "scores depend on it, so it cannot be a knob; use --set")
        yield from gym.objective_problems(self.objective.metric)
        device = settings.train.device
        if device == "cuda" or not (origin.host.anywhere or device in ("auto", *present_devices())):
            yield Problem("train.device", f"MLX has no {device} device here; use auto", nearest="auto")
        if origin.host.anywhere:
            return
        if _installed():
            yield from rules.environment_problems(settings, self._probe_env())
        else:
            yield Problem("engine", f"MLX is not installed. {PLATFORMS}; there, {INSTALL}")

    def _probe_env(self) -> dict[str, Any]:
        return gym.probe(self.settings.model_dump(), f"{INSPECTION}:describe_env")

    def health(self, history: History) -> Iterator[Alert]:
        yield from gym.alerts(history)
        yield from rules.alerts(self.settings, history)

    def ignores_in_evaluation(self, key: str) -> bool:
        return is_training_only(key)

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        path, settings = checkpoint.path, self.settings
        if checkpoint.config and checkpoint.config["engine"] != self.name:
            raise CheckpointError(
                f"{path} is a checkpoint of the {checkpoint.config['engine']} engine; name another"
            )
        algo, carries_normaliser = _read_header(path)
        if algo != settings.algo:
            raise CheckpointError(f"{path} was trained by {algo}, not {settings.algo}; name another")
        if carries_normaliser and not settings.vec.normalize_obs:
            raise CheckpointError(f"{path} has vec.normalize_obs True, not False; set it to True")
        if settings.vec.normalize_obs and not (
            carries_normaliser or checkpoint.companion(NORMALISER).exists()
        ):
            raise CheckpointError(
                f"{path} has no {NORMALISER} beside it; bring that, or turn vec.normalize_obs off"
            )
        if checkpoint.config is None:
            return Restoration(
                ("weights",), dict.fromkeys(ALWAYS_SAVED[1:], "the policy file is all that there is")
            )
        before, now = flatten({"wrappers": [], **checkpoint.config}), flatten(settings.model_dump())
        if "train.use_sde" in now:
            before.setdefault("train.use_sde", False)  # earlier releases had no such key
        changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
        for name in changed:
            if name in SHAPE_KEYS:
                raise CheckpointError(
                    f"{path} has {name} {before[name]}, not {now[name]}; set it to {before[name]}"
                )
        loses = {}
        for name in changed:
            if name == "policy.optimizer":
                loses["optimiser"] = f"it was {before[name] or 'the default'}"
            elif name in ("env_name", "wrappers", "vec.num_envs") or name.startswith("env."):
                loses["replay"] = f"{name} was {before.get(name)}"
        if not (settings.vec.normalize_obs or settings.vec.normalize_reward):
            loses["normaliser"] = "nothing is normalised now"
        for part, suffix in (("normaliser", NORMALISER), ("replay", REPLAY)):
            if not checkpoint.companion(suffix).exists():
                loses[part] = "its file is gone"
        if not finishing:
            loses |= dict.fromkeys(("step", "schedule"), "a warm start begins its own")
        loses = {part: why for part, why in loses.items() if part in checkpoint.holds}
        return Restoration(tuple(part for part in checkpoint.holds if part not in loses), loses)

    def topologies(self) -> list[list[dict[str, Any]]]:
        return [[{"train.threads": count} for count in (1, 2, 4, 8) if count <= usable_cores()]]

    def project(self, host: Host) -> Project:
        return gym.project(self, host)

    def sources(self, host: Host) -> list[Path]:
        facts = {} if host.anywhere or not _installed() else self._probe_env()
        return sorted({*super().sources(host), *Path(__file__).parents[1].rglob("*.py"), *gym.sources(facts)})


def _installed() -> bool:
    return importlib.util.find_spec("mlx") is not None


def _probe_backend() -> dict[str, Any]:
    return env_probe.ask(sys.executable, f"{INSPECTION}:backend", "", {}, {})


def _read_header(path: Path) -> tuple[str, bool]:
    """A model's algorithm, and whether it carries its normaliser."""
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read("data.json"))
            return str(document["kind"]).lower(), "normaliser" in document["values"]
    except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError):
        raise CheckpointError(f"{path} is damaged or not an MLX model; name another checkpoint") from None
