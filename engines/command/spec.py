"""The command engine's settings and rules."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from engines.checkpoints import Checkpoint
from engines.command.template import newest_file, placeholders
from engines.host import Host
from engines.scores import Objective
from engines.settings import MAX_SEED, OpenTable, Settings, setting, table
from engines.spec import Derived, Engine, Origin, Problem, Restoration, Values
from engines.util.dotted_keys import flatten
from engines.util.files import CODE_SUFFIXES, user_path

RUN_PLACEHOLDERS = ("run_dir", "checkpoint_dir", "resume_from", "lab_python")
EVAL_PLACEHOLDERS = ("checkpoint", "seed", "episodes")


class Train(OpenTable):
    total_timesteps: int | None = setting(None, "The last step, for the progress bar", 1, tunable=True)
    seed: int = setting(1, "Pass it on as {train.seed}", 0, MAX_SEED, tunable=True)
    device: str = setting("auto", "Pass it on as {train.device}", tunable=True)


class Evaluation(OpenTable):
    final_episodes: int = setting(10, "eval_command's {episodes}", 1)
    seed: int = setting(1_000_003, "eval_command's {seed} is the next", 0, MAX_SEED - 1)


class CommandSettings(Settings):
    command: list[str] = setting(..., "The program and its arguments; no shell is involved")
    cwd: str = setting(".", "Where it runs, from the config's folder")
    objective: str | None = setting(None, "The printed metric, or TensorBoard tag, that ranks runs")
    goal: Literal["max", "min"] = setting("max", "Whether more of it is better")
    objective_window: int = setting(1, "The score is the mean of this many last values", 1)
    eval_command: list[str] | None = setting(None, "Scores {checkpoint}, printing one row per episode")
    events: str | None = setting(None, "A glob of TensorBoard event files, or of their folders, from cwd")
    sources: list[str] = setting([], "Further files or patterns that hold the training and scoring code")
    train: Train = table(Train)
    env: dict[str, Any] = setting({}, "Free keys that define the task")
    vec: dict[str, Any] = setting({}, "Free keys")
    eval: Evaluation = table(Evaluation)


class CommandEngine(Engine[CommandSettings]):
    name = "command"
    job_module = "engines.command.job"

    @classmethod
    def model(cls, values: Values) -> type[CommandSettings]:
        return CommandSettings

    @property
    def objective(self) -> Objective | None:
        return Objective(self.settings.objective, self.settings.goal) if self.settings.objective else None

    @property
    def evaluates(self) -> bool:
        return bool(self.settings.eval_command)

    def task(self) -> dict[str, Any]:
        settings = self.settings
        task = settings.model_dump(include={"objective", "goal", "objective_window", "eval_command", "eval"})
        knob_keys = {name.rpartition(".")[0] for name in flatten(settings.knobs)}
        env = {name: value for name, value in flatten(settings.env, "env.").items() if name not in knob_keys}
        return {**task, "env": env}

    def derive(self, origin: Origin[CommandSettings]) -> dict[str, Derived]:
        folder = (origin.host.folder / user_path(self.settings.cwd)).resolve()
        derived = {"cwd": Derived(str(folder), "as an absolute path")}
        # A proposal may make training easier, never the evaluation.
        stated = flatten(self.settings.eval.model_dump())
        for name, value in flatten(origin.baseline.env, "env.").items():
            if self.evaluates and name in origin.tunable_keys and name not in stated:
                derived[f"eval.{name}"] = Derived(value, f"the baseline's {name}")
        return derived

    def problems(self, origin: Origin[CommandSettings]) -> Iterator[Problem]:
        settings = self.settings
        values = flatten(settings.model_dump())
        folder_exists = Path(settings.cwd).is_dir()
        if not folder_exists and not origin.host.anywhere:
            yield Problem("cwd", f"{settings.cwd} is not a folder; it is read from the config's own")
        for key, arguments, builtin in (
            ("command", settings.command, RUN_PLACEHOLDERS),
            ("eval_command", settings.eval_command, RUN_PLACEHOLDERS + EVAL_PLACEHOLDERS),
            ("events", [settings.events] if settings.events else None, RUN_PLACEHOLDERS),
        ):
            if arguments is None:
                continue
            for name in sorted(placeholders(arguments) - {*values, *builtin}):
                close = difflib.get_close_matches(name, [*values, *builtin], 1)
                remedy = f"did you mean {{{close[0]}}}?" if close else f"write {{{{{name}}}}} to keep it"
                yield Problem(key, f"{{{name}}} is not a key of this config; {remedy}")
            if key == "events":
                continue
            if not arguments:
                yield Problem(key, 'is empty; list the program and its arguments, as ["python", "train.py"]')
            elif (
                folder_exists
                and not origin.host.anywhere
                and not self._program_exists(arguments[0], origin.host)
            ):
                yield Problem(key, f"{arguments[0]} is not a program on PATH or in {settings.cwd}")
        if settings.eval_command and not settings.objective:
            yield Problem("objective", "eval_command needs one; name the metric that it prints")
        passed, baseline = placeholders(settings.command), flatten(origin.baseline.model_dump())
        for name, value in values.items():
            if (
                name.startswith(("train.", "env.", "vec."))
                and name not in passed
                and value != baseline.get(name)
            ):
                message = f"the command has no {{{name}}}, so only a script that reads config.json sees this"
                yield Problem(name, message, "warning")

    def _program_exists(self, program: str, host: Host) -> bool:
        if placeholders([program]) or "PATH" in self.settings.environ or program == "python":
            return True
        return replace(host, folder=Path(self.settings.cwd)).locate(program) is not None

    def checkpoints(self, folder: Path) -> tuple[Path | None, Path | None]:
        return None, newest_file(folder)

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        return Restoration(("whatever the script loads from {resume_from}",))

    def sources(self, host: Host) -> list[Path]:
        settings, folder = self.settings, Path(self.settings.cwd)
        found = [path for pattern in settings.sources for path in _matches(folder, pattern)]
        for command in filter(None, (settings.command, settings.eval_command)):
            # Arguments that name data or outputs are not code.
            found += [folder / word for word in command if word.endswith(CODE_SUFFIXES)]
            found += [folder / command[0]] if os.sep in command[0] else []
            for flag, module in pairwise(command):
                if flag == "-m":
                    base = module.replace(".", "/")
                    found += [folder / f"{base}.py", *_matches(folder, base)]
        return [Path(os.path.normpath(path)) for path in found if os.path.isfile(path)]  # noqa: PTH113


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    """The files that a pattern names, and the code in the folders that it names."""
    absolute = Path(os.path.normpath(folder / pattern))
    for match in Path(absolute.anchor).glob(str(absolute.relative_to(absolute.anchor))):
        if not match.is_dir():
            yield match
        for path in match.rglob("*"):
            hidden = any(part.startswith(".") for part in path.relative_to(match).parts)
            if path.suffix in CODE_SUFFIXES and not hidden:
                yield path
