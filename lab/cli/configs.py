"""Commands about configs: `check`, `configs` and `schema`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

from engines import registry
from engines.settings import Key
from engines.spec import Problem
from engines.util.files import to_json
from lab import formatting
from lab.cli import common
from lab.cli.common import ConfigName, EngineName, Json, Override, Sets
from lab.cli.workspace_flag import current_workspace
from lab.config import proposals
from lab.config.printing import as_toml
from lab.config.recipes import baselines, describe_baseline, load_recipe, parse_assignments
from lab.config.resolve import Config, resolve
from lab.errors import BAD_INPUT, DONE, LabError
from lab.lifecycle import resume
from lab.parsing import documents
from lab.scheduling import placement
from lab.store.catalog import Catalog


def check(
    config: ConfigName,
    /,
    *,
    engine: EngineName = None,
    objective: common.ObjectiveName = None,
    goal: common.Goal = None,
    knobs: common.Knobs = None,
    sets: Sets = None,
    override: Override = None,
    any_host: bool = False,
    as_json: Json = False,
) -> int:
    """List a config's problems without running it.

    For example:

        lab check cartpole --set train.ent_coef=0.01

    Parameters
    ----------
    any_host
        Skip what depends on this machine: cores, devices and installed environments.
    """
    workspace = current_workspace()
    checked: Config | None = None
    try:
        given = common.with_flags(parse_assignments(sets or []), engine, objective, goal)
        recipe = load_recipe(workspace, config, given, knobs=common.knob_table(knobs))
        recipe = recipe.overridden(proposals.read_override(workspace, recipe, override) if override else {})
        checked = (
            resolve(workspace, recipe, any_host) if any_host else placement.resolve_on(workspace, recipe)
        )
        problems = checked.problems
    except LabError as error:
        problems = [Problem("file", str(error))]
    if checked and checked.ok and not any_host and (source := resume.resume_source(checked.nested)):
        try:
            resume.plan_resume(Catalog(workspace), checked.engine, checked.task, source, finishing=False)
        except LabError as error:
            # A run that is queued first may still write it.
            may_appear_later = isinstance(error, resume.NothingToResume)
            problems.append(
                Problem("autopilot.resume_from", str(error), "warning" if may_appear_later else "error")
            )
    for problem in problems:
        about = f"{problem.key}: " * (problem.key != "file")
        common.say(f"{problem.level}: {about}{problem.message}", as_json=True)
    ok = checked is not None and checked.ok
    document = {"ok": ok, "config": checked.nested if checked else {}, "problems": [*map(asdict, problems)]}
    common.print_result(document, _describe_valid(checked) if checked and ok else "", as_json)
    return DONE if ok else BAD_INPUT


def _describe_valid(config: Config) -> str:
    lines = [
        *config.recipe.chosen,
        f"{config.recipe.name} can run: engine {config.engine.name}, task {config.task}",
    ]
    lines += [
        f"  {name} = {derived.value} ({derived.reason})"
        for name, derived in config.derived.items()
        if name in config.keys and config.keys[name].derived
    ]
    return "\n".join(lines)


def configs(
    name: str | None = None,
    /,
    *,
    engine: EngineName = None,
    objective: common.ObjectiveName = None,
    goal: common.Goal = None,
    knobs: common.Knobs = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """List the baselines, or print one to copy and edit.

    For example:

        lab configs
        lab configs CartPole-v1 > mine.toml

    Parameters
    ----------
    name
        The baseline to print, or an environment or `--` and a command, for the config that the lab would use.
    """
    workspace = current_workspace()
    if name:
        given = common.with_flags(parse_assignments(sets or []), engine, objective, goal)
        recipe = load_recipe(workspace, name, given, knobs=common.knob_table(knobs))
        if recipe.chosen:
            path, text = None, as_toml(recipe, resolve(workspace, recipe).require_ok())
        elif recipe.sets or knobs:
            raise LabError("these flags are for an environment or a command; a baseline is printed as it is")
        else:
            path, text = recipe.baseline.source, documents.read_text(Path(recipe.baseline.source))
        common.print_result({"name": name, "path": path, "text": text}, text.rstrip(), as_json)
        return
    listed = [
        {"name": name, "path": str(path), "description": describe_baseline(path)}
        for name, path in sorted(baselines(workspace).items())
    ]
    common.print_result(
        listed, formatting.table([[item["name"], item["description"]] for item in listed]), as_json
    )


def schema(config: str | None = None, /, *, override: bool = False, as_json: Json = False) -> None:
    """Print the JSON Schema of configs.

    For example:

        lab schema cartpole --override

    Parameters
    ----------
    config
        An engine, a baseline's name or a config's path. Without one, the schema covers every engine.
    override
        Describe only what an override or proposal for this config may change.
    """
    if config is None or config in registry.names():
        if override:
            raise LabError("--override describes the overrides of one config; name a baseline or a path")
        from pydantic.json_schema import models_json_schema

        models = [
            (registry.load(name).model({}), "validation")
            for name in ([config] if config else registry.names())
        ]
        references, definitions = models_json_schema(models)  # type: ignore[arg-type]
        document = (
            models[0][0].model_json_schema() if config else {"anyOf": [*references.values()], **definitions}
        )
    else:
        workspace = current_workspace()
        checked = resolve(workspace, load_recipe(workspace, config), any_host=True)
        document = _override_schema(checked) if override else checked.engine.settings.model_json_schema()
    print(to_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **document}, indent=2))


def _override_schema(config: Config) -> dict[str, Any]:
    root: dict[str, Any] = {"type": "object", "properties": {}}
    for key in config.require_ok().keys.values():
        if key.tunable:
            *tables, last = key.name.split(".")
            level = root
            for table in tables:
                level = level["properties"].setdefault(table, {"type": "object", "properties": {}})
            level["properties"][last] = _key_schema(key, config.baseline.get(key.name))
    return root


def _key_schema(key: Key, default: Any) -> dict[str, Any]:
    kind = {int: "integer", float: "number", bool: "boolean", str: "string"}.get(key.kind)
    others = ["array"] * key.or_list + ["null"] * key.nullable
    parts = {
        "description": key.meaning or None,
        "type": [kind, *others] if kind and others else kind,
        "enum": list(key.choices) or None,
        "minimum": key.low,
        "maximum": key.high,
    }
    return {name: part for name, part in parts.items() if part is not None} | {"default": default}
