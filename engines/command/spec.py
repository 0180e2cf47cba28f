"""The command engine's settings and rules."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from engines.checkpoints import CannotResume, Checkpoint
from engines.command.collecting import Saving
from engines.command.script import Script
from engines.command.template import EVAL_PLACEHOLDERS, RESUME_PLACEHOLDERS, RUN_PLACEHOLDERS, placeholders
from engines.host import Host
from engines.scores import Objective, Report
from engines.settings import MAX_SEED, OpenTable, Settings, setting, table
from engines.spec import Derived, Engine, Origin, Problem, Project, Restoration, Values, Wrapped
from engines.util.dotted_keys import flatten
from engines.util.files import CODE_SUFFIXES, user_path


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
    objective: str | None = setting(None, "The metric that ranks runs; unset is guessed from its name")
    goal: Literal["max", "min"] = setting("max", "Whether more of it is better")
    objective_window: int = setting(1, "The score is the mean of this many last values", 1)
    eval_command: list[str] | None = setting(None, "Scores {checkpoint}, printing one row per episode")
    events: str | None = setting(None, "A glob of TensorBoard event files, or of their folders, from cwd")
    checkpoints: str | None = setting(None, "A glob of the files or folders that it saves, from cwd")
    snapshot: bool = setting(False, "Work in a folder of its own, on the code as it was when queued")
    resumes: bool | None = setting(None, "Whether it can load a checkpoint; unset looks at its code")
    stop_on_nan: bool | None = setting(None, "Fail on a NaN loss; unset heeds JSON and TensorBoard only")
    task_keys: list[str] = setting([], "Further keys that define the task, such as train.env_id")
    sources: list[str] = setting([], "Further files or patterns that hold the training and scoring code")
    train: Train = table(Train)
    env: dict[str, Any] = setting({}, "Free keys that define the task")
    vec: dict[str, Any] = setting({}, "Free keys")
    eval: Evaluation = table(Evaluation)


class CommandEngine(Engine[CommandSettings]):
    name = "command"
    job_module = "engines.command.job"
    evaluates_in_training = False

    @classmethod
    def model(cls, values: Values) -> type[CommandSettings]:
        return CommandSettings

    @classmethod
    def wraps(cls, command: Sequence[str], folder: Path, sets: Values, varied: Collection[str]) -> Wrapped:
        from engines.command import wrapping

        return wrapping.wrap(command, folder, sets, varied)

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
        values = flatten(settings.model_dump())
        return {**task, "env": env, **{name: values.get(name) for name in settings.task_keys}}

    def score_reported(self, run_dir: Path) -> Report:
        from engines.command import scoring  # its patterns take longer to compile than a check should

        return scoring.score(run_dir, self.settings.model_dump())

    def derive(self, origin: Origin[CommandSettings]) -> dict[str, Derived]:
        folder = (origin.host.folder / user_path(self.settings.cwd)).resolve()
        derived = {"cwd": Derived(str(folder), "as an absolute path")}
        if self.settings.editable and not self.settings.snapshot and "snapshot" not in origin.set_keys:
            derived["snapshot"] = Derived(True, "editable needs one")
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
            ("checkpoints", [settings.checkpoints] if settings.checkpoints else None, RUN_PLACEHOLDERS),
        ):
            if arguments is None:
                continue
            for name in sorted(placeholders(arguments) - {*values, *builtin}):
                close = difflib.get_close_matches(name, [*values, *builtin], 1)
                remedy = f"did you mean {{{close[0]}}}?" if close else f"write {{{{{name}}}}} to keep it"
                yield Problem(key, f"{{{name}}} is not a key of this config; {remedy}")
            if key in ("events", "checkpoints"):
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
        yield from self._editable_problems()
        for name in sorted(set(settings.task_keys) - values.keys()):
            yield Problem("task_keys", f"{name} is not a key of this config; list keys such as train.env_id")
        passed, baseline = placeholders(settings.command), flatten(origin.baseline.model_dump())
        for name, value in values.items():
            if (
                name.startswith(("train.", "env.", "vec."))
                and name not in passed
                and value != baseline.get(name)
            ):
                message = f"the command has no {{{name}}}, so only a script that reads config.json sees this"
                yield Problem(name, message, "warning")

    @property
    def ignores_seed(self) -> str | None:
        script = self._script(self.settings.command)
        passed = "train.seed" in placeholders(self.settings.command) or script.reads_config
        if passed or not isinstance(script.default("seed"), int):
            return None
        return "the script seeds itself, and the command has no --seed {train.seed}"

    def _editable_problems(self) -> Iterator[Problem]:
        settings = self.settings
        if settings.editable and not settings.snapshot:
            yield Problem(
                "snapshot", "editable needs one, so that your own files stay untouched; leave it on"
            )
        scoring = Script(settings.eval_command or [], Path(settings.cwd)).entries if settings.editable else []
        for name in settings.editable or ():
            if Path(os.path.normpath(Path(settings.cwd, name))) in scoring:
                remedy = "move what may change into a file of its own, and list that"
                yield Problem("editable", f"{name} is the script of eval_command, which scores; {remedy}")

    def _program_exists(self, program: str, host: Host) -> bool:
        if placeholders([program]) or "PATH" in self.settings.environ or program == "python":
            return True
        return replace(host, folder=Path(self.settings.cwd)).locate(program) is not None

    def checkpoints(self, folder: Path) -> tuple[Path | None, Path | None]:
        saving = Saving.read(folder.parent)
        newest = saving.checkpoint(folder.parent)
        resumable = newest and saving.to_resume_from(newest)
        return (newest, resumable) if resumable else (None, newest)

    def saves_in_work_folder(self, run_dir: Path) -> list[Path]:
        return Saving.read(run_dir).removable(run_dir)

    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        if not self._can_resume():
            raise CannotResume(
                "the command has no way to load a checkpoint, so it would start afresh. Pass {resume_from} "
                "to the script, or have it read LAB_RESUME_FROM (set resumes = true if it does); "
                "`lab rerun` starts a run again"
            )
        return Restoration((f"whatever the script loads from {checkpoint.path.name}",))

    def _can_resume(self) -> bool:
        settings = self.settings
        if settings.resumes is not None or placeholders(settings.command).intersection(RESUME_PLACEHOLDERS):
            return settings.resumes is not False
        script = self._script(settings.command)
        # A config may run an installed program, whose code is out of sight.
        unseen = not script.entries and not settings.snapshot and "-c" not in settings.command
        return unseen or re.search(r"(?m)^[^#\n]*RESUME_(FROM|DIR)", script.text) is not None

    def check_playable(self, checkpoint: Checkpoint) -> None:
        """`eval_command` is given any file."""

    def _script(self, command: list[str]) -> Script:
        folder = Path(self.settings.cwd)
        return Script(
            command, folder, [path for pattern in self.settings.sources for path in _matches(folder, pattern)]
        )

    def project(self, host: Host) -> Project:
        settings = self.settings
        values = [value for value in flatten(settings.model_dump()).values() if isinstance(value, str)]
        script = self._script([*settings.command, *(settings.eval_command or ()), *values])
        program = Path(os.path.normpath(Path(settings.cwd, settings.command[0])))
        files = [*script.entries, *(path for path in self.sources(host) if path != program)]
        files += [Path(os.path.normpath(Path(settings.cwd, name))) for name in settings.editable or ()]
        return Project(
            files, Path(settings.cwd), settings.snapshot, script.text, script.levels_up, list(script.texts)
        )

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
