"""A recipe is what someone asked for: a baseline, an override and `--set` values."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engines.util.dotted_keys import flatten
from engines.util.files import read_object, user_path, write_json
from lab.config import commands
from lab.errors import LabError, suggestion
from lab.parsing import documents
from lab.parsing.documents import Document
from lab.store.run import RECIPE
from lab.store.workspace import Workspace

if TYPE_CHECKING:
    from lab.store.catalog import Catalog


@dataclass(frozen=True)
class BaselineOrigin:
    """What tells one baseline from another, however it has been edited. An environment has no file."""

    name: str
    file: Path | None

    def matches(self, other: BaselineOrigin) -> bool:
        return self.name == other.name and (self.file == other.file or None in (self.file, other.file))

    def is_called(self, written: str) -> bool:
        """By its name, or by the end of its file's path."""
        parts = Path(_nfc(written)).parts
        by_path = self.file and parts and Path(_nfc(str(self.file))).parts[-len(parts) :] == parts
        return bool(by_path) or _nfc(written) == self.name


@dataclass(frozen=True)
class Recipe:
    name: str
    folder: Path
    baseline: Document
    override: Document = field(default_factory=Document)
    sets: dict[str, Any] = field(default_factory=dict)
    chosen: tuple[str, ...] = ()
    """For an environment or a command that came with no config, what the lab saw and chose."""

    def origin(self) -> BaselineOrigin:
        file = Path(os.path.realpath(self.folder / Path(self.baseline.source).name))
        # A run's config stands for its baseline, which has no other file if it was a typed command.
        if file.name == "config.json" and (file.parent / RECIPE).is_file():
            saved = Recipe.saved_in(file.parent)
            if saved.folder != self.folder:
                return saved.origin()
        return BaselineOrigin(self.name, file if os.path.isfile(file) else None)  # noqa: PTH113

    def setting(self, values: Mapping[str, Any]) -> Recipe:
        return replace(self, sets={**self.sets, **values})

    def overridden(self, override: Document | Mapping[str, Any]) -> Recipe:
        document = override if isinstance(override, Document) else Document("override", dict(override))
        return replace(self, override=document)

    def with_knobs(self, knobs: Mapping[str, Mapping[str, Any]]) -> Recipe:
        """Each replaces the baseline's knob for its key."""
        replaced = {f"knobs.{name}" for name in knobs}
        kept = {
            name: v for name, v in self.baseline.values.items() if name.rpartition(".")[0] not in replaced
        }
        return replace(self, baseline=replace(self.baseline, values=kept | flatten(knobs, "knobs.")))

    def save(self, folder: Path) -> None:
        parts = {"baseline": self.baseline.values, "override": self.override.values, "sets": self.sets}
        # A config inside the workspace moves with it.
        inside = self.folder.is_relative_to(folder.parents[1])
        where = os.path.relpath(self.folder, folder) if inside else str(self.folder)
        write_json(
            folder / RECIPE,
            {"name": self.name, "folder": where, "file": Path(self.baseline.source).name, **parts},
        )

    @classmethod
    def saved_in(cls, folder: Path) -> Recipe:
        """The recipe of a run. One from before the lab has only its config, which serves as its baseline."""
        stored = read_object(folder / RECIPE)
        if stored is None:
            config = documents.read(folder / "config.json")
            config.values.pop("load_model_path", None)
            return cls(folder.name, folder, config)
        home = Path(os.path.normpath(folder / stored["folder"]))
        baseline = Document(str(home / stored["file"]), stored["baseline"])
        return cls(stored["name"], home, baseline, Document("override", stored["override"]), stored["sets"])


def _shipped_folder() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "baselines" if (package / "baselines").is_dir() else package.parent / "configs"


def starters() -> list[str]:
    """The shipped baselines to try first, in order. Each needs less installed than the one before."""
    return (_shipped_folder() / "starters.txt").read_text().split()


def baselines(workspace: Workspace) -> dict[str, Path]:
    """Baselines by name. The workspace's shadow the shipped ones."""
    return {
        _nfc(path.stem): path
        for folder in (_shipped_folder(), workspace.configs)
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() in (".json", ".toml")
    }


def load_recipe(
    workspace: Workspace,
    config: str,
    sets: Mapping[str, Any] | None = None,
    varied: Collection[str] = (),
    knobs: Mapping[str, Mapping[str, Any]] | None = None,
) -> Recipe:
    """`config` is a command, a path, a baseline's name or an environment, in that order.

    `sets` are `--set` values, and `varied` the further keys that will differ from run to run.
    """
    return _load(workspace, config, dict(sets or {}), [*varied, *(knobs or ())]).with_knobs(knobs or {})


def _load(workspace: Workspace, config: str, sets: dict[str, Any], varied: list[str]) -> Recipe:
    path = user_path(config)
    if words := commands.words_of(config):
        return _for_command(words, sets, [*sets, *varied])
    if path.suffix == ".py" and _nfc(config) not in baselines(workspace):
        raise LabError(
            f"{config} is no config; for a script, write `-- python {config}` last on the line, "
            f"and for an environment in it, {config}:CLASS"
        )
    if path.suffix == ".py" or not os.path.isfile(path):  # noqa: PTH113 (Path raises on a long name)
        known = baselines(workspace)
        name = _nfc(config).removesuffix(".toml").removesuffix(".json")
        if name not in known:
            return _for_environment(config, sets, suggestion(name, known, ""))
        path = known[name]
    return Recipe(_nfc(path.stem), path.absolute().parent, documents.read(path.absolute()), sets=sets)


def _for_command(words: list[str], sets: dict[str, Any], varied: list[str]) -> Recipe:
    from engines import registry

    try:
        engine, wrapped = registry.wrapping(words, Path.cwd(), sets, varied)
    except LookupError as error:
        raise LabError(str(error)) from None
    baseline = Document(wrapped.name, {"engine": engine, **wrapped.values})
    return Recipe(wrapped.name, Path.cwd(), baseline, sets=sets, chosen=wrapped.remarks)


def _for_environment(text: str, sets: dict[str, Any], close_baseline: str) -> Recipe:
    from lab.config import environments  # it loads pydantic, which listing baselines does not need

    module, _, name = text.rpartition(".")
    if name[:1].isupper() and ":" not in text and all(map(str.isidentifier, text.split("."))) and module:
        close_baseline = f"did you mean {module}:{name}?"
    remedy = close_baseline or "`lab configs` lists the baselines"
    unknown = LabError(f"{text} is neither a file nor a baseline, nor an environment; {remedy}")
    surely = environments.is_surely_environment(text)
    if not surely and (close_baseline or not text.isidentifier()):
        raise unknown
    try:
        choice = environments.choose(text, sets)
    except environments.UnknownEnvironment:
        if surely:
            raise
        raise unknown from None
    start = documents.read(_shipped_folder() / f"{choice.suggestion.baseline}.toml").values
    values = {**start, "env_name": choice.env_name, **choice.suggestion.values}
    return Recipe(choice.env_name, Path.cwd(), Document(text, values), sets=sets, chosen=choice.lines)


def _nfc(name: str) -> str:
    """macOS may store accents in file names decomposed (NFD), while typed names are composed."""
    return unicodedata.normalize("NFC", name)


def parse_assignments(assignments: Iterable[str], flag: str = "--set") -> dict[str, str]:
    parsed = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise LabError(f"{flag} {assignment}: write KEY=VALUE, as in {flag} train.seed=1")
        parsed[name.strip()] = value
    return parsed


def describe_baseline(path: Path) -> str:
    """Its opening comment, else its environment."""
    try:
        first_line = documents.read_text(path).partition("\n")[0]
        if first_line.startswith("#"):
            return first_line.lstrip("# ")
        return str(documents.read(path).values.get("env_name", ""))
    except LabError as error:
        return str(error)


def offered(catalog: Catalog) -> list[tuple[str, str]]:
    """Baselines and their descriptions: those used lately first, then the workspace's own."""
    known, first = baselines(catalog.workspace), starters()[0]
    used = {entry.baseline: place for place, entry in enumerate(catalog.entries)}

    def precedence(name: str) -> tuple[int, bool, bool, str]:
        return (
            -used.get(name, -1),
            known[name].parent != catalog.workspace.configs,
            name != first,
            name,
        )

    return [(name, describe_baseline(known[name])) for name in sorted(known, key=precedence)]
