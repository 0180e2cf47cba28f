"""The part of a spec that every engine has for a Gymnasium environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from engines.common import env_probe
from engines.gym.constants import (
    CUT_OFF,
    EPISODE_METRICS,
    INFO_PREFIX,
    PLACEHOLDER_BOUND,
    SUCCESS,
    env_arguments,
)
from engines.health import Alert, History
from engines.host import Host
from engines.scores import Objective, percent
from engines.spec import Derived, Engine, Problem, Project
from engines.util.files import user_path

Facts = Mapping[str, Any]
DESCRIBE, MEASURE = "engines.gym.inspection:describe", "engines.gym.inspection:measure"
WATCH_MODULE = "engines.gym.watch"
ACTION_KINDS = ("bounded", "unbounded", "discrete", "multi-discrete")
GIGABYTE = 10**9


def probe(config: Mapping[str, Any], job: str = DESCRIBE, python: str = sys.executable) -> dict[str, Any]:
    making = {"wrappers": config.get("wrappers", []), "module_folder": config.get("module_folder")}
    return env_probe.ask(python, job, config["env_name"], env_arguments(config), config["environ"], **making)


def module_folder(config: Mapping[str, Any], config_folder: Path) -> str | None:
    """None for a config that names no module, so that it is the same wherever it lies."""
    if ":" not in config["env_name"] and not config.get("wrappers"):
        return None
    folder = config_folder / user_path(config.get("module_folder") or ".")
    if _edits_working_folder(config, config_folder):
        return str(Path.cwd())
    # A snapshot mirrors real folders, so it needs the path without links and `..`.
    return str(folder.resolve() if config.get("editable") else folder)


def _edits_working_folder(config: Mapping[str, Any], config_folder: Path) -> bool:
    """Modules are found there too, as they must be for a shipped baseline."""
    names = [] if config.get("module_folder") else config.get("editable") or []
    return any(os.path.isfile(name) and not os.path.isfile(config_folder / name) for name in names)  # noqa: PTH113


def derive(config: Mapping[str, Any], host: Host) -> dict[str, Derived]:
    folder = module_folder(config, host.folder)
    pinned = _edits_working_folder(config, host.folder)
    return {"module_folder": Derived(folder, "as an absolute path", pinned=pinned)} if folder else {}


def task(config: Mapping[str, Any]) -> dict[str, Any]:
    """What wrappers add to the engine's own description of its task."""
    return {"wrappers": config["wrappers"]} if config.get("wrappers") else {}


def objective(settings: Any) -> Objective:
    """For settings that have `Ranking`."""
    return Objective(settings.objective or "mean_reward", settings.goal or "max")


def ranking(settings: Any) -> dict[str, Any]:
    """What that adds to a task."""
    chosen = objective(settings)
    return {} if chosen == Objective("mean_reward") else {"objective": [chosen.metric, chosen.goal]}


def sources(facts: Facts) -> list[Path]:
    return [*Path(__file__).parent.glob("*.py"), *map(Path, facts.get("sources", []))]


def project(engine: Engine[Any], host: Host) -> Project:
    """With `editable`, the user's modules go into a snapshot. The engine itself never does."""
    settings, files = engine.settings, engine.sources(host)
    if not (settings.editable and getattr(settings, "module_folder", None)):
        return Project(files)
    folder, ours = Path(settings.module_folder), Path(__file__).resolve().parents[1]
    users = [path for path in map(Path.resolve, files) if not path.is_relative_to(ours)]
    inside = [path for path in users if path.is_relative_to(folder)]
    # Of ours, not those that only a probe names, which would come and go with the user's code.
    installed = [*engine.sources(replace(host, anywhere=True)), *sorted({*users} - {*inside})]
    editable = [Path(os.path.normpath(folder / name)) for name in settings.editable]
    text = "\n".join(path.read_text(errors="replace") for path in inside if path.suffix == ".py")
    return Project(editable, folder, True, text, imported=inside, installed=installed)


def problems(name: str, facts: Facts, remedy: str = "check [env]") -> Iterator[Problem]:
    for argument, close in facts.get("unknown", {}).items():
        advice = f"did you mean env.{close[0]}?" if close else "remove it"
        advice = "wrappers go above the first table" if argument == "wrappers" else advice
        yield Problem(f"env.{argument}", f"{name} takes no such argument; {advice}")
    if "error" in facts and "unknown" not in facts:
        advice = "" if facts.get("explained") else f"; {remedy}"
        yield Problem("env_name", f"cannot make {name}: {facts['error'].rstrip('.?' * bool(advice))}{advice}")
    for wrapper in facts.get("stateful_wrappers", ()):
        message = (
            f"{wrapper} remembers earlier episodes, and the policy is scored and saved without that "
            "memory, so with fresh statistics; if it normalises, use vec.normalize_obs and "
            "vec.normalize_reward instead"
        )
        yield Problem("wrappers", message, "warning")


def objective_problems(metric: str) -> Iterator[Problem]:
    if metric not in (known := (*EPISODE_METRICS, SUCCESS, CUT_OFF)) and not metric.startswith(INFO_PREFIX):
        remedy = f"write {INFO_PREFIX}{metric} for a number in `info`, or name one of {', '.join(known)}"
        yield Problem("objective", f"an episode has no {metric}; {remedy}")


def action_problems(name: str, facts: Facts, engine: str, kinds: tuple[str, ...]) -> Iterator[Problem]:
    """`kinds` are those of `Actions` that the engine takes."""
    kind = facts.get("action_kind")
    bounds = (
        f"a bound of {PLACEHOLDER_BOUND:g} or more counts as none. Give the action space its true bounds, or "
        "if these are, add gymnasium.wrappers:RescaleAction(-1, 1) to `wrappers`"
    )
    if kind and kind not in kinds:
        remedy = bounds if facts["placeholder_bounds"] else "use another engine"
        message = (
            f"{name} has {kind} actions ({facts['actions']}), and {engine} needs {' or '.join(kinds)} ones"
        )
        yield Problem("env_name", f"{message}; {remedy}")
    elif facts.get("placeholder_bounds"):
        yield Problem(
            "env_name", f"actions in {facts['actions']} start about 1 in size, since {bounds}", "warning"
        )


def image_problems(name: str, facts: Facts) -> Iterator[Problem]:
    if facts.get("images_among_others"):
        message = (
            f"{name} has an image among other observations, which is flattened; pick it out with a wrapper"
        )
        yield Problem("env_name", message, "warning")


def replay_problems(size: int, bytes_per_step: int) -> Iterator[Problem]:
    """Half of the memory is left, since saving a replay copies it."""
    needed, memory = size * bytes_per_step, psutil.virtual_memory().total
    if needed > memory / 2:
        fitting = steps_that_fit(bytes_per_step)
        message = (
            f"{size:,} steps of {bytes_per_step:,} bytes need {needed / GIGABYTE:.1f} GB, and as much "
            f"again to save. This machine has {memory / GIGABYTE:.1f} GB of memory; {fitting} steps fit"
        )
        yield Problem("train.buffer_size", message, "error" if needed > memory else "warning", fitting)


def steps_that_fit(bytes_per_step: int, share: float = 0.5) -> int:
    """In that share of the memory, rounded down to two digits."""
    count = int(psutil.virtual_memory().total * share / bytes_per_step)
    return int(count - count % 10 ** max(0, len(str(count)) - 2))


def alerts(history: History) -> Iterator[Alert]:
    if (shares := history.get(f"eval/{CUT_OFF}")) and shares[-1]:
        share = percent(shares[-1])
        message = f"{share} of an evaluation's episodes were cut off, and scored as far as they got"
        yield Alert("endless episodes", message, "give the environment a time limit, or raise eval.max_steps")
