"""How an engine declares its settings, and the flat description that the lab reads from them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

Device = Literal["auto", "cpu", "mps", "cuda"]
MAX_SEED = 2**31 - 1
# A number or a name, and never a path or a flag.
PLAIN_WORD = re.compile(r"-?[\d.]*\d([eE][-+]?\d+)?|\w[\w-]*")


def setting(
    default: Any,
    meaning: str,
    low: float | None = None,
    high: float | None = None,
    *,
    tunable: bool = False,
    search: tuple[Any, ...] | None = None,
    log: bool = False,
    derived: bool = False,
    auto: int | None = None,
) -> Any:
    """Declares one key. `search` is its default search space: part of its range, or of its choices.

    `auto` is the number that the word stands for.
    """
    extra: dict[str, Any] = {"tunable": tunable or search is not None}
    if auto is not None:
        extra["auto"] = auto
    if derived:
        extra["readOnly"] = True
    if search is not None:
        extra |= {"search": list(search), "log": log}
    return Field(default, description=meaning, ge=low, le=high, json_schema_extra=extra)


def hold_steps() -> Any:
    """`train.hold_steps`, which `Job.total_steps` reads."""
    return setting(0, "Schedules stay at their start for this many steps; `--for` sets it", 0)


def threads() -> Any:
    """`train.threads`, which `pick_threads` reads."""
    meaning = "For matrix products; 0, or auto, goes by the network's size and the run's cores"
    return setting(0, meaning, 0, 256, tunable=True, auto=0)


def kernels() -> Any:
    """`train.kernels`."""
    return setting(True, "On a CPU, run perceptrons as compiled kernels, which is faster")


def interval_growth() -> Any:
    """`eval.interval_growth`, which `Job.evaluation_due` reads."""
    return setting(0.0, "Evaluations are at least this share of the steps so far apart", 0, 10)


def layer_sizes(default: int) -> Any:
    """`hidden_size`, of type `int | list[int]`, which `hidden_sizes` reads."""
    extra: dict[str, Any] = {"low": 1, "high": 8192}  # Pydantic would hold a list to bounds of its own
    meaning = "Units per layer, or a list with those of each, which replaces num_layers"
    return Field(default, description=meaning, json_schema_extra=extra)


def hidden_sizes(network: Mapping[str, Any]) -> list[int]:
    size = network["hidden_size"]
    return size if isinstance(size, list) else [size] * network["num_layers"]


def table(model: type[BaseModel]) -> Any:
    return Field(default_factory=model)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class OpenTable(Table):
    """A table that also takes keys which the engine does not know, and passes them on."""

    model_config = ConfigDict(extra="allow")


class Autopilot(Table):
    resume_mode: Literal["fresh", "continue"] = setting(
        "fresh", "Start from scratch, or from the checkpoint in resume_from", tunable=True
    )
    resume_from: str | None = setting(None, "latest, best, a run or a checkpoint's path", tunable=True)
    save_strategy: Literal["best", "latest", "all"] = setting(
        "best", "Checkpoints that stay: the best and the last, the last alone, or all", tunable=True
    )


class Git(Table):
    commit: bool | None = setting(None, "Commit the run's records; unset follows lab.toml")


class Settings(Table):
    """What every engine's config has. Subclasses add `train` (total_timesteps, seed, device) and `eval`."""

    engine: str = setting(..., "The engine that trains")
    env_name: str = setting(..., "The environment")
    wandb: bool = setting(False, "Mirror config, metrics, summary and GIFs to Weights & Biases")
    wandb_project: str | None = setting(None, "Its project; unset is WANDB_PROJECT, else lab")
    wandb_entity: str | None = setting(None, "Its user or team; unset is your default")
    wandb_group: str | None = setting(None, "Its group; unset is WANDB_RUN_GROUP, else the run's campaign")
    tensorboard: bool = setting(False, "Write TensorBoard event files into the run's folder")
    editable: list[str] | None = setting(None, "Files that a campaign's agent may change, for training only")
    autopilot: Autopilot = table(Autopilot)
    git: Git = table(Git)
    knobs: dict[str, Any] = setting({}, "Keys opened to proposals, or ranges narrowed")
    environ: dict[str, str] = setting({}, "Environment variables to set and record; never secrets")


@dataclass(frozen=True)
class Key:
    """One setting under its dotted name. `kind` is `object` where any value will do."""

    name: str
    kind: type = object
    meaning: str = ""
    default: Any = None
    required: bool = False
    nullable: bool = False
    low: float | None = None
    high: float | None = None
    choices: tuple[Any, ...] = ()
    tunable: bool = False
    search: tuple[Any, ...] = ()
    log: bool = False
    derived: bool = False
    auto: int | None = None
    or_list: bool = False
    """Whether a list of such values will do too."""

    @property
    def allowed(self) -> str:
        """The valid values, in words."""
        if self.choices:
            return " | ".join(str(choice) for choice in self.choices)
        if self.kind is bool:
            return "true | false"
        if self.low is None and self.high is None:
            return ""
        low, high = (
            "" if bound is None else str(bound).removesuffix(".0") for bound in (self.low, self.high)
        )
        return f"{low}..{high}"


@dataclass(frozen=True)
class Declaration:
    """A model's keys, and its open tables with the kind of value that each takes."""

    keys: dict[str, Key]
    open_tables: dict[str, type]


def declaration(model: type[BaseModel], prefix: str = "") -> Declaration:
    keys: dict[str, Key] = {}
    open_tables: dict[str, type] = {}
    if model.model_config.get("extra") == "allow":
        open_tables[prefix.rstrip(".")] = object
    for name, field in model.model_fields.items():
        annotation = field.annotation
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            inner = declaration(annotation, f"{prefix}{name}.")
            keys |= inner.keys
            open_tables |= inner.open_tables
        elif get_origin(annotation) is dict:
            open_tables[prefix + name] = str if get_args(annotation)[1] is str else object
        else:
            keys[prefix + name] = _key(prefix + name, field)
    return Declaration(keys, open_tables)


def _key(name: str, field: FieldInfo) -> Key:
    annotation: Any = field.annotation
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    kind = next(option for option in options if option is not NoneType)
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    extra: Any = field.json_schema_extra or {}
    return Key(
        name,
        kind=type(choices[0]) if choices else get_origin(kind) or kind,
        meaning=field.description or "",
        default=None if field.is_required() else field.default,
        required=field.is_required(),
        nullable=NoneType in options,
        low=next((bound.ge for bound in field.metadata if hasattr(bound, "ge")), extra.get("low")),
        high=next((bound.le for bound in field.metadata if hasattr(bound, "le")), extra.get("high")),
        choices=choices,
        tunable=extra.get("tunable", False),
        search=tuple(extra.get("search", ())),
        log=extra.get("log", False),
        derived=extra.get("readOnly", False),
        auto=extra.get("auto"),
        or_list=any(get_origin(option) is list for option in options[1:]),
    )
