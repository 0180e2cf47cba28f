"""What decides how much of a machine a run uses: its program, and the settings that size it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from engines.util.dotted_keys import flatten
from engines.util.files import read_object, user_path
from lab.store import saved_environment
from lab.store.run import Run
from lab.system.processes import host_name

NOT_SETTINGS = ("autopilot.", "environ.", "eval.", "git.", "knobs.")


def _words(*words: str) -> re.Pattern[str]:
    """Matches a key whose last part has one of these words. A user's script has no other description."""
    return re.compile(rf"(?<![a-z])({'|'.join(words)})(?![a-z])[^.]*$", re.IGNORECASE)


PROCESSES = _words("workers", "actors", "n?procs", "processes", "jobs", "cpus", "cores")
COPIES = _words("envs")
SIZES = _words(
    *("size", "dims?", "hidden", "layers", "units", "width", "depth", "channels", "arch", "batch", "buffer"),
    *("capacity", "mem(ory)?", "[mg]b", "horizon", "length", "n(um)?[_-]steps?", "agents", "stack"),
)
CHOICES = _words("env", "task", "game", "model", "arch", "net(work)?", "algo(rithm)?", "device", "cuda")
THREADS = re.compile(r"(?<![a-z])threads$", re.IGNORECASE)
# PyTorch prefers the first to the second.
USER_VARIABLES = ("MKL_NUM_THREADS", "OMP_NUM_THREADS")
PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.-]*)\}")


class Workload(Struct, frozen=True):
    program: str
    """A digest of its host, engine, environment, script and device."""
    sizes: dict[str, float]
    threads: int | None
    """As the user set them, in the config or the environment."""
    saves_at: str | None = None
    """Where its script saves, if that is no place of the run's own."""
    exclusive: bool = False
    """Every run of its config saves there, whatever its settings."""

    @classmethod
    def of(cls, run: Run) -> Workload:
        return cls.of_config(read_object(run.dir / "config.json") or {}, saved_environment.load(run) or {})

    @classmethod
    def of_config(cls, config: Mapping[str, Any], environment: Mapping[str, str]) -> Workload:
        values = flatten(config)
        settings = {
            name: value
            for name, value in values.items()
            if "." in name and not name.startswith(NOT_SETTINGS) and value is not None
        }
        sizes = {
            name: size
            for name, value in settings.items()
            if any(words.search(name) for words in (PROCESSES, COPIES, SIZES)) and (size := _size(value))
        }
        choices = {
            name: value
            for name, value in settings.items()
            if CHOICES.search(name) and isinstance(value, str | bool) and name not in sizes
        }
        # A typed command gains flags as they are varied, so only its other words tell which program it is.
        command = values["command"] if isinstance(values.get("command"), list) else []
        words = [word for word in map(str, command) if not word.startswith("-") and "{" not in word]
        program = [host_name(), *map(values.get, ("engine", "env_name", "cwd")), words, choices]
        digest = hashlib.sha256(json.dumps(program, sort_keys=True, default=str).encode()).hexdigest()[:16]
        threads, saves_at = next(_threads(settings, values, environment), None), _saves_at(values)
        exclusive = saves_at is not None and not PLACEHOLDER.search(values["checkpoints"])
        return cls(digest, sizes, threads, saves_at, exclusive)

    def collides_with(self, other: Workload) -> bool:
        """Side by side, neither could tell whose model is there."""
        return self.saves_at is not None and self.saves_at == other.saves_at

    def compares(self, other: Workload) -> bool:
        """A size that only one of them names is a script's default in the other, and so unknown."""
        return self.program == other.program and self.sizes.keys() == other.sizes.keys()

    def larger_than(self, other: Workload, *kinds: re.Pattern[str]) -> float:
        """The largest factor by which a size of these kinds, or of any, exceeds the other's; at least 1."""
        names = [name for name in self.sizes if not kinds or any(kind.search(name) for kind in kinds)]
        return max([1.0, *(self.sizes[name] / other.sizes[name] for name in names)])


def _saves_at(values: Mapping[str, Any]) -> str | None:
    template = values.get("checkpoints")
    if not isinstance(template, str) or not template or re.search(r"\{(run|checkpoint)_dir\}", template):
        return None
    pattern = os.path.normpath(user_path(PLACEHOLDER.sub(lambda key: str(values.get(key[1])), template)))
    if values.get("snapshot") and not pattern.startswith((os.sep, os.pardir)):
        return None
    return os.path.normpath(Path(str(values.get("cwd")), pattern))


def _size(value: Any) -> float:
    """Layers may be a list, or text such as `64,64`. What is no count gives 0."""
    if isinstance(value, list):
        return sum(map(_size, value))
    if isinstance(value, str) and re.fullmatch(r"[\d,\s\[\]()]+", value):
        return _size([float(count) for count in re.findall(r"\d+", value)])
    return float(value) if type(value) in (int, float) and 1 <= value < 1e18 else 0.0


def _threads(
    settings: Mapping[str, Any], values: Mapping[str, Any], environment: Mapping[str, str]
) -> Iterator[int]:
    given = [value for name, value in settings.items() if THREADS.search(name)]
    given += [values.get(f"environ.{name}", environment.get(name)) for name in USER_VARIABLES]
    # OpenMP takes a list, with a count for each level of nesting.
    counts = (str(value).partition(",")[0].strip() for value in given)
    return (int(count) for count in counts if count.isdecimal() and int(count) > 0)
