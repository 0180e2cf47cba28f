"""Shell completion candidates. Every command loads this module, so imports are deferred."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from engines.util.files import user_path
from lab.cli.workspace_flag import current_workspace

if TYPE_CHECKING:
    from cyclopts.completion import CompletionContext

MAX_RUNS = 200


def runs(context: CompletionContext) -> dict[str, str]:
    from lab.store.catalog import Catalog

    candidates = {"latest": "the newest run", "best": "the highest score"}
    catalog = Catalog(current_workspace())
    for entry in reversed(catalog.entries):
        for word in filter(None, (entry.id, entry.name, entry.group, *(f"tag:{tag}" for tag in entry.tags))):
            if word.startswith(context.incomplete) and len(candidates) < MAX_RUNS:
                candidates.setdefault(word, f"{entry.state} {entry.baseline}")
    return candidates


def tasks(context: CompletionContext) -> list[str]:
    from lab.store.catalog import Catalog

    return Catalog(current_workspace()).tasks


def configs(context: CompletionContext) -> dict[str, str]:
    from lab.config.recipes import baselines, describe_baseline

    candidates = {name: describe_baseline(path) for name, path in baselines(current_workspace()).items()}
    return candidates | (paths(context.incomplete, (".toml", ".json")) if context.incomplete else {})


def paths(typed: str, suffixes: tuple[str, ...] | None = None) -> dict[str, str]:
    """The folders beside a half-typed path, and the files with one of these suffixes."""
    folder = typed[: typed.rfind(os.sep) + 1]
    return {
        folder + path.name + os.sep * path.is_dir(): ""
        for path in sorted(user_path(folder or ".").glob("[!.]*"))
        if path.is_dir() or suffixes is None or path.suffix.lower() in suffixes
    }


def keys(context: CompletionContext) -> dict[str, str]:
    """The keys of the config that is already on the line."""
    from lab.config.recipes import load_recipe
    from lab.config.resolve import resolve

    workspace = current_workspace()
    config = resolve(workspace, load_recipe(workspace, context["config"].raw or ""), any_host=True)
    return {f"{name}=": key.meaning for name, key in config.keys.items() if not key.derived}
