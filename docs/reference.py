"""Writes reference.md, beside this file, from the installed engines' specs and the shipped baselines."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel

from engines import registry
from engines.host import Host
from engines.settings import Key, declaration
from lab.parsing import documents

PAGE = Path(__file__).with_suffix(".md")
BASELINES = Path(__file__).parents[1] / "configs"
OPENING = """\
# Config reference

Every key of every engine. `python docs/reference.py` writes this page from the engines' specs, and
[configs](configs.md) says how the keys are set. A default applies where the baseline is silent.
`lab schema CONFIG` gives the keys of any other environment.

Under Tune, `yes` marks a key that an override or proposal may change, and a range is what the search tries.
"""
HEADER = ["| Key | Default | Values | Tune | Means |", "|---|---|---|---|---|"]
KINDS = {int: "integer", float: "number", str: "text", list: "list", object: "any"}
Rows = dict[str, str]


@dataclass
class Variant:
    """An engine's keys for some of its environments or algorithms."""

    rows: Rows
    uses: list[str] = field(default_factory=list)


def render() -> str:
    engines = {name: _variants(name) for name in registry.names()}
    listed: dict[str, str] = {}
    common = _shared([variant for variants in engines.values() for variant in variants])
    sections = [OPENING, *_section("##", "Every engine", common, listed)]
    for name, variants in engines.items():
        shared = _shared(variants)
        sections += _section("##", name, _without(shared, common), listed)
        for variant in variants:
            if own := _without(variant.rows, shared):
                title = f"{name} {', '.join(variant.uses) or 'on other environments'}"
                sections += _section("###", title, own, listed)
    return "\n".join(sections)


def _variants(name: str) -> list[Variant]:
    engine, host = registry.load(name), Host(BASELINES, anywhere=True)
    variants: list[Variant] = []
    models = set()
    for path in sorted(BASELINES.glob("*.toml")):
        values = documents.read(path).values
        if (values.get("engine") or registry.engine_for_env(values["env_name"])) == name:
            models.add(model := engine.model(values))
            # What a baseline's own settings do to other defaults is for the engine's page to say.
            kind = {key: value for key, value in values.items() if "." not in key}
            rows = _rows(model, dict(engine.defaults(kind, host)))
            if not any(variant.rows == rows for variant in variants):
                variants.append(Variant(rows))
            uses = next(variant for variant in variants if variant.rows == rows).uses
            use = f"with {values['algo']}" if "algo" in values else f"on {values['env_name']}"
            uses += [use] * (use not in uses)
    unshipped = {engine.model(values): None for values in ({}, {"env_name": "Another-v0"})}
    return variants + [Variant(_rows(model, {})) for model in unshipped if model not in models]


def _rows(model: type[BaseModel], defaults: dict[str, Any]) -> Rows:
    declared = declaration(model)
    rows = {name: _row(key, defaults.get(name, key.default)) for name, key in declared.keys.items()}
    for table, meaning in _open_tables(model):
        rows[f"{table}.*"] = _line(f"`{table}.*`", "", KINDS[declared.open_tables[table]], "", meaning)
    for name in sorted(defaults.keys() - rows.keys()):
        rows[name] = _row(Key(name), defaults[name])
    return rows


def _open_tables(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    if model.model_config.get("extra") == "allow":
        yield prefix.rstrip("."), "Further keys are passed on"
    for name, declared in model.model_fields.items():
        if get_origin(declared.annotation) is dict:
            yield prefix + name, declared.description or ""
        elif isinstance(declared.annotation, type) and issubclass(declared.annotation, BaseModel):
            yield from _open_tables(declared.annotation, f"{prefix}{name}.")


def _row(key: Key, default: Any) -> str:
    shown = "required" if key.required else "derived" if key.derived else _spelled(default)
    kind = "" if key.choices or key.kind is bool else KINDS.get(key.kind, "any")
    values = f"{kind} {key.allowed.replace(' | ', ', ')}".strip() + ", or a list" * key.or_list
    tune = "yes" if key.tunable else ""
    if key.search:
        tried = [f"{value:g}" if isinstance(value, float) else str(value) for value in key.search]
        tune = (", " if key.choices or key.kind is bool else "..").join(tried) + " log" * key.log
    return _line(f"`{key.name}`", shown, values, tune, key.meaning)


def _spelled(value: Any) -> str:
    return (
        "unset" if value is None else f"`{value if isinstance(value, str) and value else json.dumps(value)}`"
    )


def _line(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _shared(variants: list[Variant]) -> Rows:
    first, *others = (variant.rows for variant in variants)
    return {name: row for name, row in first.items() if all(other.get(name) == row for other in others)}


def _without(rows: Rows, listed: Rows) -> Rows:
    return {name: row for name, row in rows.items() if name not in listed}


def _section(level: str, title: str, rows: Rows, listed: dict[str, str]) -> list[str]:
    """A row is written out once. `listed` remembers under which title, for later sections to point to."""
    elsewhere, new = defaultdict(list), []
    tables = list(dict.fromkeys(["", *(name.rpartition(".")[0] for name in rows)]))
    for name in sorted(rows, key=lambda name: tables.index(name.rpartition(".")[0])):
        home = listed.setdefault(rows[name], title)
        if home == title:
            new.append(rows[name])
        else:
            elsewhere[home].append(f"`{name}`")
    parts = [f"{level} {title}\n", *["\n".join([*HEADER, *new]) + "\n"] * bool(new)]
    for home, names in elsewhere.items():
        anchor = re.sub(r"[^\w -]", "", home.lower()).replace(" ", "-")
        parts.append(f"As under [{home}](#{anchor}): {', '.join(names)}.\n")
    return parts


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
