"""The engine contract. A spec is light: importing one must not load a training library."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from engines import checkpoints
from engines.checkpoints import Checkpoint
from engines.health import Alert, History
from engines.host import Host
from engines.scores import Objective, Report
from engines.settings import Settings
from engines.util.dotted_keys import flatten

S = TypeVar("S", bound=Settings)
Values = Mapping[str, Any]


def is_training_only(key: str, more: Iterable[str] = ()) -> bool:
    """For the lab's own engines. `more` has further patterns."""
    patterns = "train.*", "eval.episodes", "eval.interval*", "eval.seed", *more
    decides_speed = key in ("train.device", "train.threads", "train.kernels")
    return not decides_speed and any(fnmatchcase(key, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Problem:
    """Something wrong with a config. `nearest` is a valid value for `key`, where one is known."""

    key: str
    message: str
    level: Literal["error", "warning"] = "error"
    nearest: Any = field(default=None, hash=False)


@dataclass(frozen=True)
class Derived:
    """A value that the engine computes, and how. `chosen` marks the valid value nearest to a requested one.

    A `pinned` value is computed once, and reused when the run is later scored or resumed.
    """

    value: Any
    reason: str
    chosen: bool = False
    pinned: bool = False


@dataclass(frozen=True)
class Origin(Generic[S]):
    """Where a config came from, for rules that care what was asked for."""

    host: Host
    baseline: S
    set_keys: frozenset[str] = frozenset()
    tunable_keys: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Restoration:
    """What a resumed run gets back, and for each part that it does not, why."""

    restores: tuple[str, ...]
    loses: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    """One line of `lab doctor`. One with a remedy is something that does not work."""

    subject: str
    detail: str
    remedy: str = ""


@dataclass(frozen=True)
class SelfTest:
    """A training for `lab doctor --train` to time for a few seconds, and then stop."""

    device: str
    """What its job should name in `job.publish(device=...)`."""
    baseline: str
    """A shipped baseline's name, or a config's path."""
    values: Values
    """What to change in it: the device, and enough steps that it neither ends nor evaluates meanwhile."""
    warmup_steps: int = 0
    """Timing starts at the first row of metrics after this step. By then updates must be under way."""
    needs: tuple[str, ...] = ()
    """Modules without which it is skipped."""


@dataclass(frozen=True)
class Suggestion:
    """Settings for an environment that has no config: a shipped baseline, and what to change in it."""

    baseline: str
    values: Values
    reason: str
    rank: int
    """The highest wins. At 0, the engine trains only if it is asked for."""


@dataclass(frozen=True)
class Wrapped:
    """The config of a command that came with none, and what the user is told of it."""

    name: str
    values: Values
    remarks: tuple[str, ...]


@dataclass(frozen=True)
class Project:
    """Where a run's code is: these `files`, and whatever code the working `folder` and theirs hold."""

    files: list[Path]
    folder: Path | None = None
    snapshot: bool = False
    mentions: str = ""
    """The text of the script, in which to look for the names of other files that it reads."""
    levels_up: int = 0
    imported: Sequence[Path] = ()
    """The modules that the script imports. They count even where their folders do not."""
    installed: Sequence[Path] = ()
    """Code that runs from where it is even with a snapshot, such as the engine's own."""


class Engine(ABC, Generic[S]):
    """An engine's view of one valid config. Register the class in the `lab.engines` entry point group."""

    name: ClassVar[str]
    job_module: ClassVar[str]
    """The module whose `train(job)` and `evaluate(job)` functions run in a child process.

    With `load_policy(checkpoint, config)` there too, the engine's policies can play in other jobs.
    """
    rules_in_words: ClassVar[tuple[str, ...]] = ()
    """What `problems` or the trainer enforces, for whoever writes proposals."""
    fits_a_time: ClassVar[bool] = False
    """Whether its `train` job takes its length from `Job.total_steps`, which `--for` needs."""
    evaluates_in_training: ClassVar[bool] = True
    """Whether its `train` job plays evaluation episodes, for which an edited run needs the unedited code."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @classmethod
    @abstractmethod
    def model(cls, values: Values) -> type[S]:
        """The settings that apply to a config, given its dotted keys before any check."""

    @classmethod
    def claims(cls, env_name: str) -> bool:
        """Whether a config that names no engine means this one."""
        return False

    @classmethod
    def defaults(cls, values: Values, host: Host) -> Values:
        """Defaults that the baseline overrides and the model cannot know, such as an external env's."""
        return {}

    @classmethod
    def suggest(cls, facts: Values) -> Suggestion | None:
        """For a Gymnasium environment, given what `engines.gym.inspection.measure` found."""
        return None

    @classmethod
    def wraps(
        cls, command: Sequence[str], folder: Path, sets: Values, varied: Collection[str]
    ) -> Wrapped | None:
        """For the words after `--`. `varied` names the keys that will be changed, those of `sets` too."""
        return None

    @classmethod
    def adopts(cls, checkpoint: Checkpoint) -> Values | None:
        """A config under which to score a file that another trainer wrote, if this engine can read it."""
        return None

    @classmethod
    def baseline_for(cls, policy: str) -> str | None:
        """The baseline under which to score a policy that has no checkpoint, such as a scripted one."""
        return None

    @classmethod
    def diagnose(cls, host: Host) -> Iterable[Finding]:
        return ()

    @classmethod
    def self_tests(cls, host: Host) -> Iterable[SelfTest]:
        """One for each device that the engine may use on this machine."""
        return ()

    def derive(self, origin: Origin[S]) -> dict[str, Derived]:
        return {}

    def problems(self, origin: Origin[S]) -> Iterable[Problem]:
        """The cross-field rules. Derived values are in place by now."""
        return ()

    @property
    @abstractmethod
    def objective(self) -> Objective | None: ...

    @property
    def headline(self) -> list[str]:
        """The metrics to show first."""
        return [self.objective.metric] if self.objective else []

    @abstractmethod
    def task(self) -> dict[str, Any]:
        """What makes scores comparable, beside engine and environment name. No proposal can change it."""

    def health(self, history: History) -> Iterable[Alert]:
        return ()

    @property
    def python(self) -> str:
        return sys.executable

    @property
    def evaluates(self) -> bool:
        """Whether there is an `evaluate` job. Without one, `train` returns a self-reported evaluation."""
        return True

    def score_reported(self, run_dir: Path) -> Report | None:
        """For an engine that does not evaluate, and can score a run from its metrics."""
        return None

    @property
    def watch_module(self) -> str | None:
        """The module whose `watch(job)` prints scenes of a checkpoint at play, if there is one."""
        return None

    @property
    def exports(self) -> bool:
        """Whether a policy that `lab.load_policy` loads can also be written as ONNX."""
        return True

    def checkpoints(self, folder: Path) -> tuple[Path | None, Path | None]:
        """A run's best and last checkpoint."""
        return checkpoints.best_and_last(folder)

    def saves_in_work_folder(self, run_dir: Path) -> list[Path]:
        """What `lab gc` removes of a run besides its `checkpoints/`."""
        return []

    @abstractmethod
    def restoration(self, checkpoint: Checkpoint, finishing: bool) -> Restoration:
        """What resuming brings back; raises CheckpointError where the checkpoint cannot fit.

        `finishing` completes an interrupted run. Otherwise this is a new run with a warm start.
        """

    def for_evaluation(self, sets: Values) -> Values:
        """Translates `--set` values for `lab eval` and `lab watch`, and adds any overrides that they need."""
        # Evaluation has its own value for some keys, which would otherwise silently win.
        known = flatten(self.settings.model_dump())
        return {f"eval.{name}" if f"eval.{name}" in known else name: value for name, value in sets.items()}

    def ignores_in_evaluation(self, key: str) -> bool:
        """Whether setting this key changes nothing in `lab eval` and `lab watch`, which then say so."""
        return False

    @property
    def ignores_seed(self) -> str | None:
        """Why runs on other seeds would surely repeat one result, if they would."""
        return None

    def check_playable(self, checkpoint: Checkpoint) -> None:
        """Raises CheckpointError where the checkpoint cannot be scored or watched under this config."""
        self.restoration(checkpoint, finishing=False)

    def topologies(self) -> list[list[dict[str, Any]]]:
        """For `lab probe`: rounds of alternative values for the tunable keys that decide speed."""
        return []

    def project(self, host: Host) -> Project:
        return Project(self.sources(host))

    def sources(self, host: Host) -> list[Path]:
        """The code that trains and scores."""
        root, own = Path(__file__).parent, Path(sys.modules[type(self).__module__].__file__ or "").parent
        folders = (root, root / "common", root / "util", own)
        return [path for folder in folders for path in folder.glob("*.py")]
