"""The parts of a run's record. `run.json` keeps the fields of all of them side by side.

A record that does not fit these types counts as damaged. So what an engine reports freely is `Any`.
"""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from msgspec import Struct, field

from engines.health import Alert
from engines.scores import Objective
from lab.store.workspace import LOCAL


class Request(Struct, frozen=True):
    """What was asked for."""

    engine: str = ""
    env_name: str = ""
    baseline: str = ""
    parent: str | None = None
    changes: dict[str, tuple[Any, Any]] = {}
    """The old and the new value of each key that differs from the parent run, or else the baseline."""
    typed_before: str | None = None
    """For a typed command, the script's last run, which `changes` are then from."""
    objective: Objective | None = None
    headline: list[str] = []
    total_steps: int | None = None
    seconds: float | None = field(default=None, name="given_seconds")
    """The time that `--for` gave it. `total_steps` is then None until its job has settled them."""
    resume_from: str | None = None
    finishing: bool = False
    """It completes the run in `resume_from` on that run's schedule. A warm start begins a new schedule."""
    campaign: str | None = None
    next_step: str = ""
    """For the last field of its labbook entry."""
    arguments: dict[str, Any] = {}
    guessed: dict[str, Any] = {}
    """The settings that were guessed at its end, which moved it from `unguessed_task` to its task."""
    unguessed_task: str | None = None

    @property
    def unsized(self) -> bool:
        return self.seconds is not None and self.total_steps is None


class SlurmRequest(TypedDict, total=False):
    cluster: str | None
    user: int
    workspace: str
    options: list[str]
    setup: str
    save_seconds: int


class Launch(Struct):
    """Where and how it runs."""

    launcher: str = LOCAL
    slurm: SlurmRequest = field(default_factory=SlurmRequest)
    token: str = ""
    """Every process of the run has this in its environment."""
    host: str = ""
    workspace: str = ""
    folder: str = ""
    """The working directory of its jobs."""
    private_folder: str = ""
    """Where the environment variables that it was queued with are saved, on `private_host`."""
    private_host: str = ""
    python: str = ""
    job_module: str = ""
    gpu_pool: list[str] = []
    gpu: str | None = None
    pid: int | None = None
    job_pid: int | None = None


class Attempt(Struct):
    """A run that its cluster interrupts goes on in a further attempt."""

    number: int = field(default=1, name="attempt")
    furthest_step: int = 0
    """The highest step that earlier attempts reached."""
    without_progress: int = field(default=0, name="fruitless")
    """Consecutive earlier attempts that made no progress."""
    trained: bool = False
    """Only the scoring is left to do."""


class Usage(TypedDict, total=False):
    """Means over the run, and the peak of its memory."""

    sps: float
    cpu: float
    gpu: float
    machine_cpu: float
    memory: int | float


@dataclass(frozen=True)
class RecordedAlert(Alert):
    message: Any
    remedy: Any


class Progress(Struct):
    """What the runner updates every second."""

    phase: str | None = None
    steps: int = 0
    metrics: dict[str, Any] = {}
    usage: Usage = field(default_factory=Usage)
    alerts: list[RecordedAlert] = []


class GitState(TypedDict):
    commit: str
    dirty: bool
    repository: NotRequired[str]


class Provenance(Struct):
    """The package versions, git state and code that it used."""

    versions: dict[str, str] = {}
    git: GitState | None = None
    code: str | None = None
    """A digest."""
    code_manifest: str | None = None


class ParentScore(TypedDict):
    score: float | None
    shared_seeds: bool


class Resume(TypedDict):
    """The checkpoint that a run starts from, and which parts of its state are restored."""

    source: NotRequired[str]
    run: str | None
    checkpoint: str
    step: Any
    score: str
    restores: list[str]
    loses: dict[str, Any]
    passed_over: NotRequired[list[str]]
    parent: NotRequired[ParentScore]


class Evaluation(TypedDict):
    """A run's final score. Its engine may add further keys."""

    source: str
    metrics: dict[str, Any]
    intervals: dict[str, Any]
    episodes: NotRequired[Any]
    seed: NotRequired[Any]
    cut_off: NotRequired[Any]
    """Episodes that outlasted `eval.max_steps`."""
    guessed: NotRequired[Any]
    also: NotRequired[Any]
    """The same checkpoint, scored on other backends of its environment."""
